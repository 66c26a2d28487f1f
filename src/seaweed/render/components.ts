import { type ClaimTemplate, ConfigMaps, Deployments, StatefulSets } from '../kinds.js';
import { labelsOf } from '../labels.js';
import { configInput, configSecretInput, secretInput } from '../spec/inputs.js';
import { FILER_PORT, GRPC_OFFSET, ICEBERG_PORT, MASTER_PORT, S3_PORT } from '../spec/ports.js';
import {
  type Filer,
  type Gateway,
  hasEmbeddedS3,
  type Persistence,
  type Stateful,
  type ValidSeaweed,
} from '../spec/schema.js';
import type { Child } from './child.js';
import { addressFlags, flags, mastersOf } from './command.js';
import { monitorsOf, peerServiceOf, serviceOf } from './network.js';
import { type Mount, podTemplateOf, type Server } from './pod.js';

const IDENTITIES = '/etc/sw';

export const RETAIN_CLAIMS = { whenDeleted: 'Retain', whenScaled: 'Retain' };

export function statefulSetOf(seaweed: ValidSeaweed, server: Server, replicas: number, claims: ClaimTemplate[]): Child {
  const { name, labels } = server;
  const whenScaled = seaweed.spec.enablePVReclaim ? 'Delete' : 'Retain';
  return {
    kind: StatefulSets,
    name,
    labels,
    fields: { replicas, persistentVolumeClaimRetentionPolicy: { ...RETAIN_CLAIMS, whenScaled } },
    immutable: {
      serviceName: `${name}-peer`,
      selector: { matchLabels: labels },
      podManagementPolicy: 'Parallel',
      updateStrategy: { type: 'RollingUpdate', rollingUpdate: { partition: 0 } },
    },
    claims,
    template: podTemplateOf(seaweed, server),
  };
}

export function deploymentOf(seaweed: ValidSeaweed, server: Server, replicas: number): Child {
  const { name, labels } = server;
  const immutable = { selector: { matchLabels: labels } };
  return { kind: Deployments, name, labels, fields: { replicas }, immutable, template: podTemplateOf(seaweed, server) };
}

export const dataPathOf = ({ persistence }: Pick<Stateful, 'persistence'>): string | undefined =>
  persistence?.enabled ? persistence.mountPath || '/data' : undefined;

export function claimOf(name: string, persistence: Persistence): ClaimTemplate {
  const { annotations, labels, accessModes, resources, storageClassName, selector, volumeName } = persistence;
  return {
    metadata: { name, annotations, labels },
    spec: {
      accessModes: accessModes?.length ? accessModes : ['ReadWriteOnce'],
      resources: { ...resources, requests: { storage: '4Gi', ...resources?.requests } },
      ...{ storageClassName, selector, volumeName },
      volumeMode: persistence.volumeMode,
      dataSource: persistence.dataSource,
    },
  };
}

function configMounts(
  seaweed: ValidSeaweed,
  component: string,
  name: string,
  { config, configSecret }: Stateful,
): Mount[] {
  const mount = { name: `${component}-config`, mountPath: '/etc/seaweedfs', readOnly: true };
  if (config?.trim()) {
    return [{ ...mount, source: { configMap: { name } }, reads: configInput(seaweed, component, config) }];
  }
  if (!configSecret?.name || !configSecret.key) return [];
  const items = [{ key: configSecret.key, path: `${component}.toml` }];
  const source = { secret: { secretName: configSecret.name, items, optional: configSecret.optional } };
  return [{ ...mount, source, reads: configSecretInput(seaweed, configSecret) }];
}

function identityMounts(seaweed: ValidSeaweed, name: string, secret: Gateway['configSecret']): Mount[] {
  if (!secret) return [];
  const reads = secretInput(seaweed, { name: secret.name, key: secret.key });
  return [{ name, mountPath: IDENTITIES, readOnly: true, source: { secret: { secretName: secret.name } }, reads }];
}

const identitiesIn = (secret: Gateway['configSecret']): string | undefined =>
  secret && `${IDENTITIES}/${secret.key ?? ''}`;

/** What masters and filers have in common: a configuration file, a disk if they ask for one, and two Services. */
function statefulChildren(
  seaweed: ValidSeaweed,
  settings: Stateful,
  own: Omit<Server, 'name' | 'labels' | 'settings'>,
): Child[] {
  const { component } = own;
  const { replicas, config, persistence } = settings;
  const name = `${seaweed.name}-${component}`;
  const labels = labelsOf(seaweed.name, component);
  const [mountPath, claimName] = [dataPathOf(settings), persistence?.existingClaim];
  const data = mountPath && {
    name: claimName && component === 'filer' ? claimName : name,
    mountPath,
    subPath: persistence?.subPath || undefined,
    source: claimName ? { persistentVolumeClaim: { claimName } } : undefined,
  };
  const mounts = [...configMounts(seaweed, component, name, settings), ...own.mounts, ...(data ? [data] : [])];
  const server = { ...own, name, settings, labels, mounts };
  const claims = persistence?.enabled && !claimName ? [claimOf(name, persistence)] : [];
  return [
    peerServiceOf(server),
    // While one of several filers restarts, the others take its clients.
    serviceOf(name, server, { includesUnready: component !== 'filer' || replicas === 1 }),
    // An empty filer.toml would keep the filer from using its built-in store.
    ...(config?.trim() ? [{ kind: ConfigMaps, name, labels, fields: { [`${component}.toml`]: config } }] : []),
    statefulSetOf(seaweed, server, replicas, claims),
    ...monitorsOf(server),
  ];
}

export function masterChildren(seaweed: ValidSeaweed): Child[] {
  const { master, metricsAddress } = seaweed.spec;
  const { volumeSizeLimitMB, garbageThreshold, defaultReplication, metricsPort } = master;
  return statefulChildren(seaweed, master, {
    component: 'master',
    flags: [
      ...(master.volumePreallocate ? ['-volumePreallocate'] : []),
      ...flags({ volumeSizeLimitMB, garbageThreshold, defaultReplication, metricsPort }),
      ...flags({ 'metrics.address': metricsAddress, mdir: dataPathOf(master) }),
      ...addressFlags(seaweed, `${seaweed.name}-master`, master.ipBind),
      ...flags({ peers: mastersOf(seaweed) }),
    ],
    ports: { http: MASTER_PORT, grpc: MASTER_PORT + GRPC_OFFSET, metrics: metricsPort },
    mounts: [],
  });
}

export function filerChildren(seaweed: ValidSeaweed, filer: Filer): Child[] {
  const { metricsPort, maxMB } = filer;
  const hasS3 = hasEmbeddedS3(filer);
  const identities = hasS3 ? filer.s3?.configSecret : undefined;
  // The catalog is a part of the S3 gateway, which serves it unless its port is 0.
  const iceberg =
    hasS3 && filer.iceberg ? (filer.iceberg.enabled === false ? 0 : (filer.iceberg.port ?? ICEBERG_PORT)) : undefined;
  const s3Flags = flags({ 's3.config': identitiesIn(identities), 's3.iam': filer.iam === false ? false : undefined });
  const grpc = FILER_PORT + GRPC_OFFSET;
  return statefulChildren(seaweed, filer, {
    component: 'filer',
    flags: [
      ...flags({ port: FILER_PORT }),
      ...addressFlags(seaweed, `${seaweed.name}-filer`, filer.ipBind),
      ...flags({ master: mastersOf(seaweed) }),
      ...(hasS3 ? ['-s3', ...s3Flags] : []),
      ...flags({ metricsPort, maxMB, 's3.port.iceberg': iceberg }),
    ],
    ports: { http: FILER_PORT, grpc, s3: hasS3 && S3_PORT, metrics: metricsPort, iceberg },
    mounts: identityMounts(seaweed, 'config-users', identities),
  });
}

export function gatewayChildren(seaweed: ValidSeaweed, s3: Gateway): Child[] {
  const { port = S3_PORT, replicas = 1, configSecret, domainName, metricsPort } = s3;
  const name = `${seaweed.name}-s3`;
  const labels = labelsOf(seaweed.name, 's3');
  const server: Server = {
    name,
    component: 's3',
    settings: s3,
    labels,
    flags: [
      ...flags({ port, filer: `${seaweed.name}-filer:${FILER_PORT}`, config: identitiesIn(configSecret), domainName }),
      ...flags({ iam: s3.iam === false ? false : undefined, metricsPort }),
    ],
    ports: { http: port, metrics: metricsPort },
    mounts: identityMounts(seaweed, 's3-config', configSecret),
  };
  return [serviceOf(name, server), deploymentOf(seaweed, server, replicas), ...monitorsOf(server)];
}
