import { z } from 'zod';
import {
  builtInKind,
  conditions,
  customKind,
  type Kind,
  type KindName,
  metadataOf,
  type ObjectOf,
  Pods as AnyPods,
} from '../index.js';
import { storedSpec } from './spec/schema.js';

const integer = z.number().meta({ type: 'integer' }).optional();
const text = z.string().optional();
const counts = z.object({ replicas: integer, readyReplicas: integer }).optional();
const status = z
  .object({
    observedGeneration: integer,
    ...{ master: counts, volume: counts, filer: counts, s3: counts, admin: counts, worker: counts, sftp: counts },
    conditions,
  })
  .meta({ 'x-kubernetes-preserve-unknown-fields': true })
  .optional();

const ready = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;

const definition = customKind({
  group: 'seaweed.seaweedfs.com',
  versions: ['v1'],
  kind: 'Seaweed',
  plural: 'seaweeds',
  namespaced: true,
  optional: true,
  description: 'A SeaweedFS cluster: masters, volume servers, filers, gateways, an admin and its workers.',
  columns: [
    { name: 'Ready', type: 'string', jsonPath: ready('status') },
    { name: 'Reason', type: 'string', jsonPath: ready('reason') },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
    { name: 'Message', type: 'string', jsonPath: ready('message'), priority: 1 },
  ],
  body: { spec: storedSpec.optional(), status },
});

/** The read schema accepts any spec, so that an invalid Seaweed can still be listed and given a condition. */
export const Seaweeds = { ...definition, ...builtInKind(definition, { spec: z.unknown().optional(), status }) };
export type Seaweed = ObjectOf<typeof Seaweeds>;

function named(apiVersion: string, kind: string, plural = `${kind.toLowerCase()}s`): KindName {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, plural, namespaced: true };
}

const stringMap = z.record(z.string(), z.string()).optional();
const storage = z.object({ storage: z.union([z.string(), z.number()]).optional() }).optional();
const claimSpec = z.looseObject({ storageClassName: text, resources: z.object({ requests: storage }).optional() });
const claimTemplate = z.object({
  metadata: z.object({ name: z.string(), labels: stringMap, annotations: stringMap }),
  spec: claimSpec,
});
const volume = z.object({
  name: z.string(),
  hostPath: z.object({ path: z.string() }).optional(),
  configMap: z.object({ name: text }).optional(),
  secret: z.object({ secretName: text }).optional(),
  persistentVolumeClaim: z.object({ claimName: text }).optional(),
});
const container = z.object({
  name: z.string(),
  image: text,
  command: z.array(z.string()).optional(),
  env: z.array(z.object({ name: z.string(), value: text })).optional(),
  volumeMounts: z.array(z.object({ name: z.string(), mountPath: z.string(), subPath: text })).optional(),
});
const podSpec = z.object({
  nodeName: text,
  containers: z.array(container).optional(),
  volumes: z.array(volume).optional(),
});
const outcomes = z.array(
  z.object({ type: z.string(), status: z.string(), message: text, lastTransitionTime: z.string().nullish() }),
);

const updateStrategy = z.object({
  type: text,
  rollingUpdate: z.object({ partition: integer, maxUnavailable: z.unknown().optional() }).optional(),
});

/** The fields that Troupe reads from children. Each kind has only some of them. */
const child = {
  data: stringMap,
  spec: z
    .object({
      replicas: integer,
      // A Service's selector is a plain map.
      selector: z.looseObject({ matchLabels: stringMap }).optional(),
      template: z.object({ spec: podSpec }).optional(),
      updateStrategy: updateStrategy.optional(),
      paused: z.boolean().optional(),
      volumeClaimTemplates: z.array(claimTemplate).optional(),
      persistentVolumeClaimRetentionPolicy: z.object({ whenDeleted: text }).optional(),
    })
    .optional(),
  status: z
    .object({
      ...{ observedGeneration: integer, replicas: integer, readyReplicas: integer, updatedReplicas: integer },
      ...{ desiredNumberScheduled: integer, numberReady: integer, updatedNumberScheduled: integer },
      ready: integer,
      updateRevision: text,
      completionTime: text,
      conditions: outcomes.optional(),
    })
    .optional(),
};

export const StatefulSets = builtInKind(named('apps/v1', 'StatefulSet'), child);
export type Live = ObjectOf<typeof StatefulSets>;
export type ChildKind = Kind<Live>;
export type LiveVolume = z.infer<typeof volume>;
export type LiveContainer = z.infer<typeof container>;
export type LivePodSpec = z.infer<typeof podSpec>;
export type ClaimTemplate = z.infer<typeof claimTemplate>;

export const Deployments: ChildKind = builtInKind(named('apps/v1', 'Deployment'), child);
export const DaemonSets: ChildKind = builtInKind(named('apps/v1', 'DaemonSet'), child);
export const Services: ChildKind = builtInKind(named('v1', 'Service'), child);
export const ConfigMaps: ChildKind = builtInKind(named('v1', 'ConfigMap'), child);
export const Ingresses: ChildKind = builtInKind(named('networking.k8s.io/v1', 'Ingress', 'ingresses'), child);
export const Jobs: ChildKind = builtInKind(named('batch/v1', 'Job'), child);
export const CronJobs: ChildKind = builtInKind(named('batch/v1', 'CronJob'), child);
export const ServiceMonitors: ChildKind = builtInKind(named('monitoring.coreos.com/v1', 'ServiceMonitor'), child);

export const WORKLOADS = [StatefulSets, Deployments, DaemonSets];
/** The kinds of children that every cluster serves. */
export const CHILD_KINDS = [...WORKLOADS, Services, ConfigMaps, Ingresses, Jobs, CronJobs];

export const Claims = builtInKind(named('v1', 'PersistentVolumeClaim'), {
  spec: claimSpec,
  status: z.object({ phase: text, capacity: storage }).optional(),
});
export type Claim = ObjectOf<typeof Claims>;

export const StorageClasses = builtInKind(
  { ...named('storage.k8s.io/v1', 'StorageClass', 'storageclasses'), namespaced: false },
  { allowVolumeExpansion: z.boolean().optional(), provisioner: text },
);
export type StorageClass = ObjectOf<typeof StorageClasses>;

const state = z.object({
  waiting: z.object({}).optional(),
  terminated: z.object({ message: text, exitCode: integer }).optional(),
});
const ownPods = builtInKind(named('v1', 'Pod'), {
  spec: podSpec,
  status: z
    .object({
      phase: text,
      conditions: outcomes.optional(),
      containerStatuses: z.array(z.object({ name: text, state: state.optional() })).optional(),
    })
    .optional(),
});
export type Pod = ObjectOf<typeof ownPods> & ObjectOf<typeof AnyPods>;
export const Pods: Kind<Pod> = { ...ownPods, schema: z.intersection(ownPods.schema, AnyPods.schema) };

export const Secrets = builtInKind(named('v1', 'Secret'), { data: stringMap });

export const Leases = builtInKind(named('coordination.k8s.io/v1', 'Lease'), {
  spec: z.object({ holderIdentity: text, leaseDurationSeconds: integer, renewTime: z.string().nullish() }).optional(),
});
export type Lease = ObjectOf<typeof Leases>;

export const Namespaces = metadataOf({ ...named('v1', 'Namespace'), namespaced: false });
