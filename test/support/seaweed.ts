import { childrenOf } from '../../src/seaweed/render/children.js';
import { poolsOf } from '../../src/seaweed/spec/pools.js';
import { validateSpec } from '../../src/seaweed/spec/validate.js';

/** The smallest valid spec, with these changes. Those to `master` and `volume` are merged in. */
export const specWith = ({ master, volume, ...rest } = {}) => ({
  image: 'chrislusf/seaweedfs:4.18',
  master: { replicas: 1, ...master },
  volume: { replicas: 1, requests: { storage: '1Gi' }, ...volume },
  ...rest,
});

export function seaweedOf(changes) {
  const result = validateSpec({ name: 's', namespace: 'ns' }, specWith(changes));
  if (result.is !== 'valid') throw new Error(result.message);
  return result.seaweed;
}

/** The children of a new Seaweed `ns/s`, by "KIND NAME". */
export function rendered(changes) {
  const seaweed = seaweedOf(changes);
  const pools = poolsOf(seaweed.name, seaweed.spec).map((pool) => ({ ...pool, size: pool.settings.replicas }));
  return Object.fromEntries(childrenOf(seaweed, pools).map((child) => [`${child.kind.kind} ${child.name}`, child]));
}

export const containerOf = (child) => {
  const template = child.template?.spec.template ?? child.template ?? child.immutable.template;
  return template.spec.containers[0];
};
export const scriptOf = (child) => containerOf(child).command[2];

/** What the kubelet does to a command before it runs it. */
export const expanded = (text, env) =>
  text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name) => (whole === '$$' ? '$' : (env[name] ?? whole)));

const secret = { name: 'identities', key: 'users.json' };
const tuning = {
  ...{ maxVolumeCounts: 7, compactionMBps: 20, fileSizeLimitMB: 64, fixJpgOrientation: true, idleTimeout: 15 },
  ...{ minFreeSpacePercent: 2, rack: 'r1', dataCenter: 'dc1', ipBind: '127.0.0.1', metricsPort: 9325 },
};

/** Sets every field that can become a flag. Between them, the two have both kinds of gateway and of volume server. */
export const FULL_SPECS = [
  {
    hostSuffix: 'example.com',
    metricsAddress: '127.0.0.1:9091',
    volumeServerDiskCount: 2,
    master: {
      ...{ replicas: 3, volumePreallocate: true, volumeSizeLimitMB: 512, garbageThreshold: '0.4', pulseSeconds: 3 },
      ...{ defaultReplication: '001', metricsPort: 9324, persistence: { enabled: true } },
    },
    volume: tuning,
    filer: { replicas: 1, maxMB: 8, iam: false, s3: { configSecret: secret }, iceberg: {}, metricsPort: 9326 },
  },
  {
    volume: { ...tuning, kind: 'DaemonSet', hostPath: [{ path: '/a', maxVolumeCount: 3 }, { path: '/b' }] },
    filer: { replicas: 1 },
    s3: { port: 9000, configSecret: secret, domainName: 's3.example.com', iam: false, metricsPort: 9327 },
  },
];
