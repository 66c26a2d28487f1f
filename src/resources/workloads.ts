import { z } from 'zod';
import { flag, list, part, text } from './fields.js';
import { builtInKind, clusterScoped, kindNamed, metadataOf, type ObjectOf } from './kind.js';
import { storedObject } from './meta.js';
import { labelSelector } from './selectors.js';

// What Troupe reads on a member to find out why a workload is not healthy, and who scales it.

const time = z.string().nullish();
const probe = part({ exec: part({}) });
const container = z.object({
  name: z.string(),
  image: text,
  restartPolicy: text,
  startupProbe: probe,
  readinessProbe: probe,
  livenessProbe: probe,
});

const containerState = part({
  waiting: part({ reason: text, message: text }),
  running: part({ startedAt: time }),
  terminated: part({ exitCode: z.number(), reason: text, message: text, startedAt: time, finishedAt: time }),
});

const containerStatus = z.object({
  name: z.string(),
  ready: flag,
  started: flag,
  restartCount: z.number().optional(),
  state: containerState,
  lastState: containerState,
});

export const Pods = builtInKind(kindNamed('', 'Pod'), {
  spec: part({ restartPolicy: text, initContainers: list(container), containers: list(container) }),
  status: part({
    phase: text,
    reason: text,
    message: text,
    conditions: list(z.object({ type: z.string(), status: z.string(), reason: text, message: text })),
    initContainerStatuses: list(containerStatus),
    containerStatuses: list(containerStatus),
  }),
});

export const ObjectEvents = builtInKind(kindNamed('', 'Event'), {
  involvedObject: part({ fieldPath: text }),
  type: text,
  reason: text,
  message: text,
  firstTimestamp: time,
  lastTimestamp: time,
  eventTime: time,
  series: part({ lastObservedTime: time }),
});

/** Any kind that runs pods. */
export const workloadSchema = storedObject.extend({
  spec: part({
    selector: labelSelector.optional(),
    ordinals: part({ start: z.number().optional() }),
    updateStrategy: part({ type: text, rollingUpdate: part({ partition: z.number().optional() }) }),
  }),
  status: part({
    observedGeneration: z.number().optional(),
    currentRevision: text,
    updateRevision: text,
    failed: z.number().optional(),
  }),
});

export const ReplicaSets = metadataOf(kindNamed('apps', 'ReplicaSet'));
export const ControllerRevisions = builtInKind(kindNamed('apps', 'ControllerRevision'), { revision: z.number() });

export const Claims = builtInKind(kindNamed('', 'PersistentVolumeClaim'), {
  spec: part({ storageClassName: text, volumeName: text }),
});

export const StorageClasses = builtInKind(
  clusterScoped({ ...kindNamed('storage.k8s.io', 'StorageClass'), plural: 'storageclasses' }),
  { volumeBindingMode: text },
);

export const Autoscalers = builtInKind(kindNamed('autoscaling', 'HorizontalPodAutoscaler'), {
  spec: z.object({ scaleTargetRef: z.object({ kind: text, name: z.string() }) }),
});

export type Pod = ObjectOf<typeof Pods>;
export type Container = z.infer<typeof container>;
export type ContainerStatus = z.infer<typeof containerStatus>;
export type ObjectEvent = ObjectOf<typeof ObjectEvents>;
export type Workload = z.infer<typeof workloadSchema>;
