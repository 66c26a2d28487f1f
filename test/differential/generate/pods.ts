import { anyOf, anyOfOrTwice, maybe, oneOf, someOf, SPREAD, type Tree } from './choices.js';

const handler = (): Tree =>
  oneOf(
    { httpGet: { path: maybe('/healthz', '/ready'), port: oneOf(8080, 'http'), scheme: maybe('HTTPS') } },
    { tcpSocket: { port: 8080 } },
    { exec: { command: ['true'] } },
  );

const probe = (): Tree =>
  maybe({
    [SPREAD]: oneOf(handler(), handler(), { grpc: { port: 9090 } }),
    periodSeconds: maybe(5, 10),
    initialDelaySeconds: maybe(0, 3),
  });

const variable = (name: string): Tree => ({
  name,
  [SPREAD]: oneOf(
    { value: oneOf('1', '2', '') },
    {},
    {
      valueFrom: oneOf(
        { fieldRef: { fieldPath: oneOf('metadata.name', 'spec.nodeName') } },
        { resourceFieldRef: { resource: 'limits.cpu' } },
      ),
    },
    {
      valueFrom: oneOf(
        { secretKeyRef: { name: 'keys', key: 'a' } },
        { configMapKeyRef: { name: 'keys', key: 'a', optional: maybe(true) } },
      ),
    },
  ),
});

const confinement = (): Tree => maybe({ type: 'RuntimeDefault' }, { type: 'Localhost', localhostProfile: 'strict' });
const quantities = (...cpus: Tree[]): Tree =>
  maybe({ cpu: oneOf(undefined, ...cpus), memory: oneOf(undefined, '1Gi', '1024Mi', 1073741824) }, {});

const container = (name: string): Tree => ({
  name,
  image: oneOf('app:1', 'app:2', 'app:latest'),
  imagePullPolicy: maybe('Always', 'IfNotPresent'),
  args: anyOf('--one', '--two', '--three'),
  env: anyOfOrTwice({ name: 'A', value: 'again' }, variable('A'), variable('B'), variable('C')),
  envFrom: anyOf({ configMapRef: { name: 'keys' } }, { secretRef: { name: 'keys' } }),
  resources: maybe({ requests: quantities('100m', 0.5, '0.5'), limits: quantities(1, '1000m', '2') }),
});

const mainContainer = (): Tree => ({
  [SPREAD]: container('main'),
  ports: anyOfOrTwice(
    oneOf({ name: 'again', containerPort: 8080 }, { name: 'dns-tcp', containerPort: 53, protocol: maybe('TCP') }),
    { name: oneOf('http', 'web'), containerPort: oneOf(8080, 8081), protocol: maybe('TCP') },
    { name: 'dns', containerPort: 53, protocol: 'UDP' },
  ),
  volumeMounts: anyOf(
    { name: 'first', mountPath: oneOf('/a', '/b'), readOnly: maybe(true, false) },
    { name: 'first', mountPath: '/c', [SPREAD]: oneOf({}, { subPath: 'c' }, { subPathExpr: '$(A)' }) },
  ),
  livenessProbe: probe(),
  readinessProbe: probe(),
  lifecycle: maybe({ preStop: oneOf(handler(), { sleep: { seconds: 5 } }) }),
  securityContext: maybe(
    {
      runAsUser: maybe(0, 1000),
      capabilities: maybe({ drop: anyOf('ALL', 'NET_RAW') }),
      seccompProfile: confinement(),
    },
    {},
  ),
});

const volume = (name: string): Tree => ({
  name,
  [SPREAD]: oneOf(
    {},
    { emptyDir: oneOf({}, { medium: 'Memory', sizeLimit: maybe('1Gi') }) },
    {
      configMap: {
        name: 'keys',
        defaultMode: maybe(256),
        items: anyOf({ key: 'a', path: 'a' }, { key: 'b', path: 'b' }),
      },
    },
    { secret: { secretName: 'keys' } },
    { hostPath: { path: '/var/log', type: maybe('Directory') } },
    { persistentVolumeClaim: { claimName: 'data' } },
    { projected: { sources: someOf({ serviceAccountToken: { path: 'token' } }, { secret: { name: 'keys' } }) } },
  ),
});

const spread = (topologyKey: string, whenUnsatisfiable: Tree): Tree => ({
  topologyKey,
  whenUnsatisfiable,
  maxSkew: oneOf(1, 2),
  labelSelector: { matchLabels: { a: 'b' } },
});

export const podTemplate = (app: string, more: Record<string, Tree> = {}): Tree => ({
  metadata: {
    labels: { app, tier: oneOf(undefined, 'web', '') },
    annotations: maybe({ checksum: oneOf('a', 'b') }, {}),
  },
  spec: {
    containers: oneOf(
      [mainContainer()],
      [mainContainer(), container('side')],
      someOf(container('side'), container('other')),
    ),
    initContainers: anyOf(
      { name: 'first', image: 'init:1' },
      { name: 'second', image: 'init:1', restartPolicy: maybe('Always') },
    ),
    volumes: oneOf([volume('first')], [volume('first'), volume('second')], [volume('third'), volume('first')]),
    [SPREAD]: oneOf(
      {},
      { serviceAccountName: oneOf('one', 'two', '') },
      { serviceAccount: oneOf('one', 'old') },
      { serviceAccountName: 'one', serviceAccount: 'one' },
    ),
    [`${SPREAD}dns`]: oneOf(
      {},
      { dnsPolicy: 'Default' },
      { dnsPolicy: 'None', dnsConfig: { nameservers: ['192.0.2.1'] } },
    ),
    hostNetwork: maybe(false, true),
    automountServiceAccountToken: maybe(false, true),
    terminationGracePeriodSeconds: maybe(30, 60),
    nodeSelector: maybe({ os: 'linux' }, { os: 'linux', pool: 'a' }, {}),
    tolerations: anyOf({ operator: 'Exists' }, { key: 'a', value: 'b' }),
    imagePullSecrets: anyOfOrTwice({ name: 'one' }, { name: 'one' }, { name: 'two' }),
    hostAliases: anyOfOrTwice(
      { ip: '192.0.2.1', hostnames: ['again'] },
      { ip: '192.0.2.1', hostnames: someOf('a', 'b') },
    ),
    topologySpreadConstraints: anyOfOrTwice(
      spread('zone', 'DoNotSchedule'),
      spread('zone', 'ScheduleAnyway'),
      spread('host', 'ScheduleAnyway'),
    ),
    securityContext: maybe({ fsGroup: maybe(1, 2), seccompProfile: confinement() }, {}),
    affinity: maybe(
      {},
      {
        nodeAffinity: {
          requiredDuringSchedulingIgnoredDuringExecution: {
            nodeSelectorTerms: [{ matchExpressions: [{ key: 'a', operator: 'Exists' }] }],
          },
        },
      },
    ),
    ...more,
  },
});
