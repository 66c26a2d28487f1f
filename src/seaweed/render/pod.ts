import { digestOf } from '../../index.js';
import type { LiveContainer } from '../kinds.js';
import { INPUT_PREFIX, type Labels } from '../labels.js';
import { podSecurityOf } from '../security/pods.js';
import type { Input } from '../spec/inputs.js';
import { type Common, type ValidSeaweed, withoutUndefined } from '../spec/schema.js';
import type { Fields, PodTemplate, PodVolume } from './child.js';
import { commandOf } from './command.js';
import { lifecycleOf } from './lifecycle.js';

type Timing = readonly [delay: number, timeout: number, period: number, successes: number, failures: number];

/** The SeaweedFS operator's. A pod that Troupe starts has these liveness probes, and the rest from `lifecycleOf`. */
const PROBES = {
  master: { path: '/cluster/status', readiness: [5, 15, 15, 2, 100], liveness: [15, 15, 15, 1, 6] },
  volume: { path: '/healthz', readiness: [15, 5, 90, 1, 100], liveness: [20, 5, 90, 1, 6] },
  filer: { path: '/', readiness: [10, 3, 15, 1, 100], liveness: [20, 3, 30, 1, 6] },
  s3: { path: '/status', readiness: [10, 3, 15, 1, 100], liveness: [20, 3, 30, 1, 6] },
  admin: { readiness: [10, 3, 15, 1, 6], liveness: [20, 3, 30, 1, 6] },
  worker: { readiness: [10, 3, 15, 1, 6], liveness: [20, 3, 30, 1, 6] },
  sftp: { readiness: [5, 3, 10, 1, 6], liveness: [20, 3, 30, 1, 6] },
} satisfies Record<string, { path?: string; readiness: Timing; liveness: Timing }>;

const OWN_ENV = Object.entries({
  POD_IP: 'status.podIP',
  POD_NAME: 'metadata.name',
  NAMESPACE: 'metadata.namespace',
}).map(([name, fieldPath]) => ({ name, valueFrom: { fieldRef: { fieldPath } } }));

export interface Mount {
  readonly name: string;
  readonly mountPath: string;
  readonly subPath?: string | undefined;
  readonly readOnly?: boolean;
  /** Unset for a mount that a claim template provides. */
  readonly source?: Omit<PodVolume, 'name'> | undefined;
  /** Set if the pods have to restart when its contents change. */
  readonly reads?: Input;
}

/** The settings that differ between the pods of different components. */
export interface Server {
  /** The workload's name. */
  readonly name: string;
  readonly component: keyof typeof PROBES;
  readonly settings: Common;
  readonly labels: Labels;
  /** Lines of shell that run before weed. */
  readonly prologue?: readonly string[];
  readonly flags: readonly string[];
  /** By name. Those that are not set, or 0, are not declared. */
  readonly ports: Readonly<Record<string, number | false | undefined>>;
  /** Where metrics are scraped, if not at `/metrics` on their own port. */
  readonly scrapedAt?: { readonly port: number; readonly path: string };
  /** What the probes do, for a component that has no fixed path. One that is not listed is left out. */
  readonly probeActions?: { readonly readiness?: Fields; readonly liveness?: Fields };
  readonly mounts: readonly Mount[];
}

export const isGateway = ({ component }: Server): boolean => component === 's3' || component === 'sftp';

export function portsOf({ component, ports }: Server): { name: string; port: number }[] {
  const nameOf = (name: string): string => (name === component ? name : `${component}-${name}`);
  return Object.entries(ports).flatMap(([name, port]) => (port ? [{ name: nameOf(name), port }] : []));
}

export const httpGet = (path: string, port: number): Fields => ({ httpGet: { path, port, scheme: 'HTTP' } });

export function imageOf({ spec }: ValidSeaweed, own: Common): string {
  const version = own.version || spec.version;
  if (!version || spec.image.includes('@')) return spec.image;
  return `${spec.image.replace(/:[^:/]*$/, '')}:${version}`;
}

/** The scheduling and identity fields that a component's pods share with its Jobs. */
export function sharedPodSpecOf({ spec }: ValidSeaweed, own: Common): Fields {
  return {
    imagePullSecrets: own.imagePullSecrets ?? spec.imagePullSecrets,
    schedulerName: own.schedulerName || spec.schedulerName || undefined,
    tolerations: own.tolerations?.length ? own.tolerations : spec.tolerations,
    nodeSelector: { ...spec.nodeSelector, ...own.nodeSelector },
    serviceAccountName: own.serviceAccountName,
    securityContext: own.podSecurityContext,
  };
}

function probeOf(
  { component, ports, settings, probeActions }: Server,
  which: 'readiness' | 'liveness',
  path?: string,
): Fields | undefined {
  const probes = PROBES[component];
  const action = 'path' in probes && ports.http ? httpGet(path ?? probes.path, ports.http) : probeActions?.[which];
  if (!action) return undefined;
  const [initialDelaySeconds, timeoutSeconds, periodSeconds, successThreshold, failureThreshold] = probes[which];
  return {
    ...action,
    ...{ initialDelaySeconds, timeoutSeconds, periodSeconds, successThreshold, failureThreshold },
    ...withoutUndefined(settings[`${which}Probe`] ?? {}),
  };
}

function containerOf(seaweed: ValidSeaweed, server: Server): LiveContainer & Fields {
  const { component, settings: own } = server;
  const { volumeMounts: theirs = [] } = own;
  const security = podSecurityOf(seaweed, component);
  const ours = server.mounts
    .filter((mount) => !theirs.some(({ mountPath }) => mountPath === mount.mountPath))
    .map(({ name, mountPath, subPath, readOnly }) => ({ name, mountPath, subPath, readOnly }));
  const forContainer = (resources: Fields = {}): Fields => withoutUndefined({ ...resources, storage: undefined });
  return {
    name: component,
    image: imageOf(seaweed, own),
    imagePullPolicy: own.imagePullPolicy || seaweed.spec.imagePullPolicy || undefined,
    command: commandOf(seaweed, own, [...security.flags, component, ...server.flags], server.prologue),
    // What a prologue prints before it fails then shows in the pod's status.
    ...(server.prologue && { terminationMessagePolicy: 'FallbackToLogsOnError' }),
    env: [...(own.env ?? []), ...OWN_ENV],
    ports: portsOf(server).map(({ name, port }) => ({ name, containerPort: port })),
    resources: { requests: forContainer(own.requests), limits: forContainer(own.limits) },
    volumeMounts: [...ours, ...theirs],
    securityContext: own.containerSecurityContext,
    readinessProbe: probeOf(server, 'readiness', security.probePath),
    livenessProbe: probeOf(server, 'liveness', security.probePath),
  };
}

/** The template that the SeaweedFS operator would write. A change to this function restarts every pod. */
function operatorTemplateOf(seaweed: ValidSeaweed, plain: Server): PodTemplate {
  const { spec } = seaweed;
  const security = podSecurityOf(seaweed, plain.component);
  const server = { ...plain, mounts: [...plain.mounts, ...security.mounts] };
  const own = server.settings;
  const hostNetwork = own.hostNetwork ?? spec.hostNetwork;
  const volumes = server.mounts.flatMap(({ name, source }) => (source ? [{ name, ...source }] : []));
  return {
    metadata: {
      labels: { ...spec.labels, ...own.labels, ...server.labels },
      annotations: { ...spec.annotations, ...own.annotations, ...security.annotations },
    },
    spec: {
      ...sharedPodSpecOf(seaweed, own),
      affinity: own.affinity ?? spec.affinity,
      hostNetwork,
      // Without this, a pod on the host's network could not resolve the names of the masters.
      dnsPolicy: hostNetwork ? 'ClusterFirstWithHostNet' : undefined,
      priorityClassName: own.priorityClassName,
      terminationGracePeriodSeconds: own.terminationGracePeriodSeconds,
      restartPolicy: 'Always',
      enableServiceLinks: isGateway(server) ? undefined : false,
      initContainers: own.initContainers,
      containers: [containerOf(seaweed, server), ...((own.sidecars ?? []) as LiveContainer[])],
      volumes: [...(own.volumes ?? []), ...volumes],
    },
  };
}

export function podTemplateOf(seaweed: ValidSeaweed, server: Server): PodTemplate {
  const template = operatorTemplateOf(seaweed, server);
  const { metadata, spec } = template;
  const inputs = server.mounts.flatMap(({ name, reads }) => (reads ? [[name, reads] as const] : []));
  const digests = Object.fromEntries(inputs.map(([name, { digest }]) => [INPUT_PREFIX + name, digest]));
  const containers = spec.containers?.map((container, i) =>
    i === 0 ? { ...container, ...lifecycleOf(server.component, server.settings, container) } : container,
  );
  return {
    metadata: { ...metadata, annotations: { ...(metadata.annotations as Labels), ...withoutUndefined(digests) } },
    spec: { ...spec, containers },
    revision: { hash: digestOf(template), inputs: Object.fromEntries(inputs) },
  };
}
