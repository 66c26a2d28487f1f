import { z } from 'zod';
import { type AppliedSecurity, securityConfig, tls } from '../security/settings.js';
import { between, flag, oneOf, quantity, text, textWhere } from './fields.js';

const PRESERVED = { 'x-kubernetes-preserve-unknown-fields': true };
const DNS_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
export const MAX_REPLICAS = 1000;
const MAX_DISKS = 100;
export const MAX_CONFIG_LENGTH = 64 * 1024;

const texts = z.array(z.string()).optional();
const stringMap = z.record(z.string(), z.string()).optional();
/** A Kubernetes type that is passed through unchanged, for the API server to validate. */
const opaque = z.looseObject({}).meta(PRESERVED);
const opaques = z.array(opaque).optional();

/** Text for a command line. It is quoted there, so a variable in it would silently stay unexpanded. */
const literal = z
  .string()
  .refine((value) => !/\p{Cc}/u.test(value), 'must not hold control characters')
  .refine((value) => !value.includes('$('), 'must not hold $(…), which only extraArgs expands');

const port = between(1, 65_535).optional();
const count = between(0).optional();
const positive = between(1).optional();
const isHost = (value: string): boolean => DNS_NAME.test(value.replace(/^\*\./, ''));

const quantities = z.record(z.string(), quantity).optional();

const secretKey = z.object({ name: text, key: literal.optional(), optional: flag }).optional();
const liveness = {
  initialDelaySeconds: count,
  timeoutSeconds: positive,
  periodSeconds: positive,
  failureThreshold: positive,
};

const service = z.object({
  type: oneOf('ClusterIP', 'NodePort', 'LoadBalancer'),
  annotations: stringMap,
  loadBalancerIP: text,
  clusterIP: text,
});

const ingress = z.object({
  enabled: flag,
  className: text,
  host: textWhere(isHost, 'a DNS name in lower case'),
  path: textWhere((value) => value.startsWith('/'), 'an absolute path'),
  annotations: stringMap,
  tls: z.array(z.object({ hosts: texts, secretName: text })).optional(),
});

const persistence = z.object({
  enabled: flag,
  existingClaim: text,
  mountPath: literal.refine((value) => value === '' || value.startsWith('/'), 'must be an absolute path').optional(),
  subPath: text,
  accessModes: texts,
  resources: z.object({ requests: quantities, limits: quantities }).optional(),
  storageClassName: text,
  selector: opaque.optional(),
  volumeName: text,
  volumeMode: text,
  dataSource: opaque.optional(),
  annotations: stringMap,
  labels: stringMap,
});

/** What the top level sets for every component, and each may set for itself. */
const inheritable = {
  version: text,
  imagePullPolicy: oneOf('Always', 'IfNotPresent', 'Never'),
  imagePullSecrets: opaques,
  schedulerName: text,
  hostNetwork: flag,
  affinity: opaque.optional(),
  tolerations: opaques,
  nodeSelector: stringMap,
  annotations: stringMap,
  labels: stringMap,
  loggingArgs: z.array(literal).optional(),
  statefulSetUpdateStrategy: text,
};

const common = z.object({
  ...inheritable,
  requests: quantities,
  limits: quantities,
  claims: opaques,
  priorityClassName: text,
  serviceAccountName: text,
  terminationGracePeriodSeconds: count,
  podSecurityContext: opaque.optional(),
  containerSecurityContext: opaque.optional(),
  env: z.array(z.looseObject({ name: z.string(), value: text }).meta(PRESERVED)).optional(),
  volumes: z.array(z.looseObject({ name: z.string() }).meta(PRESERVED)).optional(),
  volumeMounts: z.array(z.looseObject({ name: z.string(), mountPath: z.string() }).meta(PRESERVED)).optional(),
  extraArgs: texts,
  sidecars: opaques,
  initContainers: opaques,
  readinessProbe: z.object({ ...liveness, successThreshold: positive }).optional(),
  livenessProbe: z.object(liveness).optional(),
  metricsPort: port,
  service: service.optional(),
});

const stateful = common.extend({
  replicas: between(1, MAX_REPLICAS),
  config: textWhere((value) => value.length <= MAX_CONFIG_LENGTH, `at most ${MAX_CONFIG_LENGTH / 1024} KiB`),
  configSecret: secretKey,
  ipBind: literal.optional(),
  persistence: persistence.optional(),
  ingress: ingress.optional(),
});

/** The SeaweedFS operator's CRD refuses 0 too, although its samples use it. */
const replicasOf = (advice: string): z.ZodNumber =>
  between(0, MAX_REPLICAS).refine((value) => value !== 0, `must be at least 1. ${advice}`);

const master = stateful.extend({
  replicas: replicasOf('A Seaweed cannot use the masters of another: add racks to that one with spec.volumeTopology'),
  volumePreallocate: flag,
  volumeSizeLimitMB: positive,
  garbageThreshold: textWhere((value) => /^(\d+\.?\d*|\.\d+)(e-?\d+)?$/i.test(value), 'a number, such as "0.3"'),
  pulseSeconds: count,
  defaultReplication: textWhere((value) => /^\d{1,3}$/.test(value), 'up to three digits, such as "001"'),
  concurrentStart: flag,
});

const filer = stateful.extend({
  replicas: replicasOf('For a Seaweed without filers, leave out spec.filer'),
  maxMB: positive,
  s3: z.object({ enabled: flag, configSecret: secretKey }).optional(),
  iam: flag,
  iceberg: z.object({ enabled: flag, port }).optional(),
  s3Ingress: ingress.optional(),
  grpcIngress: ingress.optional(),
});

const s3 = common.extend({
  replicas: between(1, MAX_REPLICAS).optional(),
  port,
  configSecret: secretKey,
  domainName: literal.optional(),
  iam: flag,
  ingress: ingress.optional(),
});

const secretName = z.object({ name: literal.optional() }).optional();

const admin = common.extend({ credentialsSecret: secretName, ingress: ingress.optional() });

const worker = common.omit({ service: true }).extend({
  replicas: between(1, MAX_REPLICAS).optional(),
  jobType: literal.optional(),
  maxDetect: positive,
  maxExecute: positive,
  persistence: persistence.optional(),
});

const sftp = common.extend({
  replicas: between(1, MAX_REPLICAS).optional(),
  port,
  userStoreSecret: secretKey,
  hostKeysSecret: secretName,
  authMethods: literal.optional(),
  maxAuthTries: positive,
  ingress: ingress.optional(),
});

const servers = common.extend({
  replicas: between(0, MAX_REPLICAS),
  storageClassName: text,
  storageSelector: opaque.optional(),
  storageAnnotations: stringMap,
  storageLabels: stringMap,
  ipBind: literal.optional(),
  rack: literal.optional(),
  dataCenter: literal.optional(),
  maxVolumeCounts: between(-(2 ** 31)).optional(),
  compactionMBps: count,
  fileSizeLimitMB: count,
  fixJpgOrientation: flag,
  idleTimeout: count,
  minFreeSpacePercent: between(0, 100).optional(),
});

const volume = servers.extend({
  kind: oneOf('StatefulSet', 'DaemonSet'),
  hostPath: z
    .array(z.object({ path: z.string(), maxVolumeCount: count, type: text }))
    .refine((disks) => disks.length <= MAX_DISKS, `must have at most ${MAX_DISKS} disks`)
    .optional(),
  ingress: ingress.optional(),
});

const group = servers.extend({ rack: literal, dataCenter: literal });

export const spec = z.object({
  ...inheritable,
  image: text,
  master: master.optional(),
  volume: volume.optional(),
  volumeTopology: z.record(z.string(), group).optional(),
  filer: filer.optional(),
  s3: s3.optional(),
  admin: admin.optional(),
  worker: worker.optional(),
  sftp: sftp.optional(),
  volumeServerDiskCount: between(0, MAX_DISKS).optional(),
  hostSuffix: textWhere((value) => DNS_NAME.test(value), 'a DNS name in lower case'),
  metricsAddress: literal.optional(),
  enablePVReclaim: flag,
  pvReclaimPolicy: text,
  // Troupe does not implement this. It is stored whole, and a condition names it.
  backup: opaque.optional(),
  tls: tls.optional(),
  securityConfig: securityConfig.optional(),
});

/** What the CRD declares. Stored Seaweeds may hold anything in these fields, and a schema would prune it. */
export const storedSpec = spec.extend({
  admin: opaque.optional(),
  worker: opaque.optional(),
  sftp: opaque.optional(),
  tls: opaque.optional(),
  securityConfig: opaque.optional(),
});

export type Spec = z.infer<typeof spec>;
export type Common = z.infer<typeof common>;
export type Stateful = z.infer<typeof stateful>;
type Master = z.infer<typeof master>;
export type Filer = z.infer<typeof filer>;
export type Volume = z.infer<typeof volume>;
export type Gateway = z.infer<typeof s3>;
export type Admin = z.infer<typeof admin>;
export type Worker = z.infer<typeof worker>;
export type Sftp = z.infer<typeof sftp>;
export type IngressSpec = z.infer<typeof ingress>;
export type Persistence = z.infer<typeof persistence>;

export interface Inputs {
  /** The data of the Secrets that exist, by name. */
  readonly secrets: ReadonlyMap<string, Readonly<Record<string, string>>>;
  /** Their UIDs, by name. */
  readonly uids?: ReadonlyMap<string, string>;
  /** The names of the Secrets that Troupe may not read. */
  readonly forbidden: readonly string[];
  /** The text that is in the ConfigMaps of `config` now, by component. */
  readonly configs: Readonly<Record<string, string | undefined>>;
}

/** A Seaweed whose spec has passed validation, and so can be rendered. */
export interface ValidSeaweed {
  readonly name: string;
  readonly namespace: string;
  readonly spec: Spec & { readonly image: string; readonly master: Master };
  /** The Secrets and ConfigMaps that its pods read, once they are observed. */
  readonly inputs?: Inputs;
  /** What the pods have now, on their way to what the spec asks for. By default they have just that. */
  readonly security?: AppliedSecurity;
}

/** The members of `object` that are set, so that spreading it over defaults does not erase them. */
export function withoutUndefined<T extends object>(object: T): Partial<T> {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as Partial<T>;
}

export const hasEmbeddedS3 = (settings: Filer | undefined): boolean =>
  settings?.s3 !== undefined && settings.s3.enabled !== false;
