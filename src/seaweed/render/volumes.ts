import { type ClaimTemplate, DaemonSets } from '../kinds.js';
import { labelsOf, POD_NAME } from '../labels.js';
import { hasHostPaths, isDaemonSet, type Pool } from '../spec/pools.js';
import { GRPC_OFFSET, VOLUME_PORT } from '../spec/ports.js';
import type { ValidSeaweed, Volume } from '../spec/schema.js';
import { type Child, ordinals } from './child.js';
import { addressFlags, bindFlag, flags, mastersOf } from './command.js';
import { statefulSetOf } from './components.js';
import { monitorsOf, peerServiceOf, serviceOf } from './network.js';
import { type Mount, podTemplateOf, type Server } from './pod.js';

function disksOf({ spec }: ValidSeaweed, settings: Volume): Mount[] {
  const sources = hasHostPaths(settings)
    ? (settings.hostPath ?? []).map(({ path, type = 'DirectoryOrCreate' }) => ({ hostPath: { path, type } }))
    : ordinals(spec.volumeServerDiskCount || 1).map((i) => ({ persistentVolumeClaim: { claimName: `mount${i}` } }));
  return sources.map((source, i) => ({ name: `mount${i}`, mountPath: `/data${i}/`, source }));
}

function claimOf({ name }: Mount, settings: Volume): ClaimTemplate {
  return {
    metadata: { name, annotations: settings.storageAnnotations, labels: settings.storageLabels },
    spec: {
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: settings.requests?.storage ?? 0 } },
      storageClassName: settings.storageClassName,
      selector: settings.storageSelector,
    },
  };
}

/** With 0, weed derives the number of volumes from the free space. */
function capacityOf({ maxVolumeCounts = 0, hostPath = [] }: Volume): string {
  const overall = Math.max(maxVolumeCounts, 0);
  const differs = hostPath.some((disk) => disk.maxVolumeCount !== undefined);
  return (differs ? hostPath.map((disk) => disk.maxVolumeCount ?? overall) : [overall]).join(',');
}

function identityFlags(seaweed: ValidSeaweed, pool: Pool): string[] {
  const { ipBind } = pool.settings;
  const { hostSuffix } = seaweed.spec;
  if (isDaemonSet(pool)) return ['-ip=$(POD_IP)', ...bindFlag(ipBind)];
  // The suffix has been checked to be a DNS name.
  return [...addressFlags(seaweed, pool.name, ipBind), ...(hostSuffix ? [`-publicUrl=$(POD_NAME).${hostSuffix}`] : [])];
}

function serverOf(seaweed: ValidSeaweed, pool: Pool): Server {
  const { settings } = pool;
  const { metricsPort, rack, dataCenter, compactionMBps, fileSizeLimitMB, idleTimeout, minFreeSpacePercent } = settings;
  const mounts = disksOf(seaweed, settings);
  const imagePullPolicy = settings.imagePullPolicy || seaweed.spec.imagePullPolicy || 'IfNotPresent';
  return {
    name: pool.name,
    component: 'volume',
    settings: pool.group === undefined ? settings : { ...settings, imagePullPolicy },
    labels: labelsOf(seaweed.name, 'volume', pool.group),
    flags: [
      ...flags({ port: VOLUME_PORT, max: capacityOf(settings) }),
      ...identityFlags(seaweed, pool),
      ...flags({ mserver: mastersOf(seaweed), dir: mounts.map((_, i) => `/data${i}`).join(',') }),
      ...flags({ metricsPort, rack, dataCenter, compactionMBps, fileSizeLimitMB }),
      ...flags({ 'images.fix.orientation': settings.fixJpgOrientation, idleTimeout, minFreeSpacePercent }),
    ],
    ports: { http: VOLUME_PORT, grpc: VOLUME_PORT + GRPC_OFFSET, metrics: pool.listedMetricsPort },
    mounts,
  };
}

/** A pool with its current target size, which exceeds its `replicas` until the extra servers are drained. */
export interface SizedPool extends Pool {
  readonly size: number;
  /** The spec no longer describes it, so its pods stay as they are until they go. */
  readonly isRetired?: boolean;
}

export const serversOf = (pool: SizedPool): string[] =>
  isDaemonSet(pool) ? [] : ordinals(pool.size).map((i) => `${pool.name}-${i}`);

function workloadOf(seaweed: ValidSeaweed, pool: SizedPool, server: Server): Child {
  const { name, labels, mounts } = server;
  if (isDaemonSet(pool)) {
    const immutable = { selector: { matchLabels: labels }, updateStrategy: { type: 'RollingUpdate' } };
    return { kind: DaemonSets, name, labels, fields: {}, immutable, template: podTemplateOf(seaweed, server) };
  }
  const claims = hasHostPaths(pool.settings) ? [] : mounts.map((disk) => claimOf(disk, pool.settings));
  const set = statefulSetOf(seaweed, server, pool.size, claims);
  return pool.isRetired ? { ...set, template: undefined, claims: [] } : set;
}

export function poolChildren(seaweed: ValidSeaweed, pool: SizedPool): Child[] {
  const server = serverOf(seaweed, pool);
  const shared = pool.group === undefined ? server.labels : {};
  return [
    peerServiceOf(server),
    ...serversOf(pool).map((pod) => serviceOf(pod, server, { selector: { ...shared, [POD_NAME]: pod } })),
    workloadOf(seaweed, pool, server),
    ...monitorsOf(server),
  ];
}
