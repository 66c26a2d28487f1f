import { type Spec, type Volume, withoutUndefined } from './schema.js';

/** The volume servers of one workload: those of `spec.volume`, or those of a topology group. */
export interface Pool {
  /** The workload's name. */
  readonly name: string;
  readonly group: string | undefined;
  /** With everything inherited from `spec.volume`. */
  readonly settings: Volume;
  /** A group serves metrics on an inherited port too, but the port is declared and scraped only if it sets its own. */
  readonly listedMetricsPort: number | undefined;
}

export const INHERITED = [
  ...['maxVolumeCounts', 'compactionMBps', 'fileSizeLimitMB', 'fixJpgOrientation', 'idleTimeout'],
  ...['minFreeSpacePercent', 'ipBind', 'storageClassName', 'storageSelector', 'storageAnnotations', 'storageLabels'],
  ...['requests', 'limits', 'env', 'podSecurityContext', 'containerSecurityContext', 'service', 'loggingArgs'],
  ...['metricsPort', 'version'],
];

const isEmpty = (value: unknown): boolean => typeof value === 'object' && Object.keys(value ?? {}).length === 0;

export const hasGroups = (spec: Spec): boolean => Object.keys(spec.volumeTopology ?? {}).length > 0;
export const isDaemonSet = (pool: Pool): boolean => pool.settings.kind === 'DaemonSet';
export const hasHostPaths = (settings: Volume | undefined): boolean => Boolean(settings?.hostPath?.length);

export function plainPool(seaweed: string, settings: Volume): Pool {
  return { name: `${seaweed}-volume`, group: undefined, settings, listedMetricsPort: settings.metricsPort };
}

export function groupPool(seaweed: string, { volume }: Spec, group: string, own: Volume): Pool {
  const unset = (field: string): boolean => Reflect.get(own, field) === undefined || isEmpty(Reflect.get(own, field));
  const inherited = Object.entries(volume ?? {}).filter(([field]) => INHERITED.includes(field) && unset(field));
  const settings = {
    ...own,
    ...withoutUndefined(Object.fromEntries(inherited)),
    labels: { ...volume?.labels, ...own.labels },
    annotations: { ...volume?.annotations, ...own.annotations },
  };
  return { name: `${seaweed}-volume-${group}`, group, settings, listedMetricsPort: own.metricsPort };
}

/** The pools that a spec asks for. Topology groups take the place of the plain pool. */
export function poolsOf(seaweed: string, spec: Spec): Pool[] {
  const { volume, volumeTopology = {} } = spec;
  const groups = Object.entries(volumeTopology).map(([group, own]) => groupPool(seaweed, spec, group, own));
  if (groups.length > 0) return groups;
  return volume && (volume.replicas > 0 || volume.kind === 'DaemonSet') ? [plainPool(seaweed, volume)] : [];
}
