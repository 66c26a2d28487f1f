import type { Json } from '../json.js';
import { anyOf, immutable, maybe, oneOf, someOf, someOfOrTwice, SPREAD, type Tree } from './choices.js';
import { podTemplate } from './pods.js';

export interface Kind {
  readonly apiVersion: Tree;
  readonly kind: string;
  readonly isClusterScoped?: true;
  /** All but the metadata. */
  readonly body: Record<string, Tree>;
}

const RBAC = 'rbac.authorization.k8s.io';
const selector = { matchLabels: { app: 'app' } };
const rolling = (rollingUpdate: Tree, other: string): Tree =>
  maybe(
    { type: other },
    { type: other, rollingUpdate: null },
    { type: 'RollingUpdate' },
    { type: maybe('RollingUpdate'), rollingUpdate },
    {},
  );
const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const simplePod = (image: string): Json => ({
  spec: { restartPolicy: 'Never', containers: [{ name: 'main', image }] },
});
const labelSelector = (): Tree =>
  oneOf(
    {},
    { matchLabels: oneOf({ a: 'b' }, { a: 'b', c: 'd' }) },
    { matchExpressions: [{ key: 'a', operator: 'Exists' }] },
  );

const workloads = (): Kind[] => [
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    body: {
      spec: {
        selector,
        replicas: maybe(0, 1, 3),
        revisionHistoryLimit: maybe(0, 10),
        strategy: rolling({ maxSurge: maybe(1, '50%'), maxUnavailable: maybe(0, 1) }, 'Recreate'),
        template: podTemplate('app'),
      },
    },
  },
  {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    body: {
      spec: {
        selector: immutable(selector, { matchExpressions: [{ key: 'app', operator: 'Exists' }] }),
        updateStrategy: rolling(oneOf({ maxUnavailable: 2 }, { maxSurge: 1, maxUnavailable: 0 }), 'OnDelete'),
        template: podTemplate('app'),
      },
    },
  },
  {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    body: {
      spec: {
        selector,
        serviceName: immutable('one', 'two'),
        podManagementPolicy: immutable(undefined, 'Parallel'),
        replicas: maybe(1, 2),
        updateStrategy: rolling({ partition: maybe(0) }, 'OnDelete'),
        volumeClaimTemplates: immutable(undefined, [{ metadata: { name: 'data' }, spec: claim }]),
        persistentVolumeClaimRetentionPolicy: maybe({ whenDeleted: 'Retain' }),
        template: podTemplate('app'),
      },
    },
  },
  {
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    body: {
      spec: {
        schedule: oneOf('@daily', '0 * * * *'),
        suspend: maybe(true, false),
        concurrencyPolicy: maybe('Forbid'),
        jobTemplate: {
          spec: {
            backoffLimit: maybe(0, 6),
            template: podTemplate('app', { restartPolicy: oneOf('Never', 'OnFailure') }),
          },
        },
      },
    },
  },
  {
    apiVersion: 'batch/v1',
    kind: 'Job',
    body: { spec: { backoffLimit: maybe(1, 6), template: immutable(simplePod('job:1'), simplePod('job:2')) } },
  },
];

const ports = (): Tree =>
  someOfOrTwice(
    { name: 'dns-tcp', port: 53, protocol: maybe('TCP') },
    {
      name: oneOf('http', 'web'),
      port: oneOf(80, 8080),
      targetPort: maybe(8080, 'http'),
      protocol: maybe('TCP'),
      appProtocol: maybe('http'),
    },
    { name: 'dns', port: 53, protocol: 'UDP' },
    { name: 'metrics', port: oneOf(9090, 9091) },
  );

const service = (fields: Tree): Kind => ({
  apiVersion: 'v1',
  kind: 'Service',
  body: {
    spec: {
      [SPREAD]: fields,
      ports: ports(),
      selector: maybe({ app: 'app' }, { app: 'app', tier: 'web' }),
      publishNotReadyAddresses: maybe(true, false),
    },
  },
});

const affinity = (): Tree =>
  oneOf(
    {},
    { sessionAffinity: oneOf('None', 'ClientIP') },
    { sessionAffinity: 'ClientIP', sessionAffinityConfig: { clientIP: { timeoutSeconds: 60 } } },
  );
const backend = (): Tree =>
  oneOf(
    { service: { name: 'web', port: oneOf({ number: 80 }, { name: 'http' }) } },
    { resource: { apiGroup: 'example.com', kind: 'Bucket', name: 'web' } },
  );

const networking = (): Kind[] => [
  service({
    [SPREAD]: oneOf(
      {
        type: maybe('ClusterIP'),
        clusterIP: maybe(''),
        internalTrafficPolicy: maybe('Local'),
        ipFamilyPolicy: maybe('SingleStack', 'PreferDualStack'),
      },
      { type: 'NodePort', externalTrafficPolicy: maybe('Local', 'Cluster') },
      {
        type: 'LoadBalancer',
        externalTrafficPolicy: maybe('Local'),
        allocateLoadBalancerNodePorts: maybe(true, false),
        loadBalancerSourceRanges: anyOf('192.0.2.0/24'),
      },
      { type: 'ExternalName', externalName: 'elsewhere.invalid' },
    ),
    [`${SPREAD}affinity`]: affinity(),
  }),
  service({ clusterIP: 'None' }),
  {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    body: {
      spec: {
        ingressClassName: maybe('one', 'two'),
        defaultBackend: maybe(backend()),
        tls: anyOf({ hosts: ['a.invalid'], secretName: maybe('a') }),
        rules: someOf(
          ...['a.invalid', 'b.invalid'].map((host) => ({
            host,
            http: { paths: [{ path: '/', pathType: 'Prefix', backend: backend() }] },
          })),
        ),
      },
    },
  },
  {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    body: {
      spec: {
        podSelector: labelSelector(),
        policyTypes: anyOf('Ingress', 'Egress'),
        ingress: anyOf({}, { from: [{ podSelector: labelSelector() }], ports: anyOf({ port: 80 }) }),
        egress: anyOf({}, { to: [{ ipBlock: { cidr: '192.0.2.0/24' } }] }),
      },
    },
  },
];

const data = (...values: string[]): Tree =>
  maybe({ a: oneOf(undefined, ...values), b: oneOf(undefined, '', ...values) }, {});
const rules = (): Tree =>
  anyOf(
    ...['pods', 'secrets'].map((resource) => ({
      apiGroups: [''],
      resources: [resource],
      verbs: someOf('get', 'list'),
    })),
  );
const binding = (): Kind['body'] => ({
  roleRef: immutable(...['one', 'two'].map((name) => ({ apiGroup: RBAC, kind: 'ClusterRole', name }))),
  subjects: anyOf(
    { kind: 'ServiceAccount', name: 'one', namespace: 'default' },
    { kind: 'Group', name: 'team', apiGroup: maybe(RBAC) },
  ),
});

const settings = (): Kind[] => [
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    body: { data: data('1', 'two\nlines\n'), [SPREAD]: oneOf({}, { binaryData: { c: 'AAE=' } }) },
  },
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    body: { immutable: true, data: immutable({ a: '1' }, { a: '2' }, { b: '1' }) },
  },
  {
    apiVersion: 'v1',
    kind: 'Secret',
    body: {
      type: immutable(undefined, 'example.com/keys'),
      [SPREAD]: oneOf({ data: data('MQ==', 'Mg==') }, { stringData: data('1', '3') }),
    },
  },
  { apiVersion: 'v1', kind: 'Secret', body: { immutable: true, stringData: immutable({ a: '1' }, { a: '2' }) } },
  {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    body: {
      automountServiceAccountToken: maybe(true, false),
      imagePullSecrets: anyOf({ name: 'a' }, { name: 'b' }),
      secrets: anyOf({ name: 'a' }, { name: 'b' }),
    },
  },
  { apiVersion: 'v1', kind: 'PersistentVolumeClaim', body: { spec: claim } },
  {
    apiVersion: 'v1',
    kind: 'LimitRange',
    body: {
      spec: { limits: [{ type: 'Container', max: maybe({ cpu: oneOf(4, '8') }), default: maybe({ memory: '4Gi' }) }] },
    },
  },
  { apiVersion: `${RBAC}/v1`, kind: 'Role', body: { rules: rules() } },
  { apiVersion: `${RBAC}/v1`, kind: 'RoleBinding', body: binding() },
  { apiVersion: `${RBAC}/v1`, kind: 'ClusterRoleBinding', isClusterScoped: true, body: binding() },
  {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRole',
    isClusterScoped: true,
    body: {
      [SPREAD]: oneOf({ rules: rules() }, { aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] } }),
    },
  },
];

const metric = (name: string): Tree => ({
  type: 'Resource',
  resource: {
    name,
    target: oneOf(
      { type: 'Utilization', averageUtilization: oneOf(50, 80) },
      { type: 'AverageValue', averageValue: '1' },
    ),
  },
});
const scaling = { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'elsewhere' }, maxReplicas: 5 };

/** It matches nothing that a series has. */
const webhook = (name: string): Tree => ({
  name: `${name}.example.com`,
  admissionReviewVersions: ['v1'],
  sideEffects: 'None',
  failurePolicy: maybe('Ignore', 'Fail'),
  timeoutSeconds: maybe(5),
  clientConfig: oneOf(
    { url: 'https://127.0.0.1:1/' },
    { service: { namespace: 'default', name: 'absent', port: maybe(8443) } },
  ),
  namespaceSelector: maybe(labelSelector()),
  rules: [
    {
      apiGroups: ['nothing.example.com'],
      apiVersions: ['*'],
      resources: ['*'],
      operations: someOf('CREATE', 'UPDATE'),
    },
  ],
});

const policies = (): Kind[] => [
  {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    body: {
      spec: {
        selector: maybe(labelSelector()),
        [SPREAD]: oneOf({ minAvailable: oneOf(1, '50%') }, { maxUnavailable: oneOf(0, 1) }),
      },
    },
  },
  {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    body: {
      [SPREAD]: oneOf(
        {
          spec: {
            ...scaling,
            minReplicas: maybe(2),
            metrics: anyOf(metric('cpu'), metric('memory')),
            behavior: maybe({ scaleDown: { stabilizationWindowSeconds: 60 } }),
          },
        },
        { apiVersion: 'autoscaling/v1', spec: { ...scaling, targetCPUUtilizationPercentage: maybe(60) } },
      ),
    },
  },
  ...['Validating', 'Mutating'].map((type): Kind => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${type}WebhookConfiguration`,
    isClusterScoped: true,
    body: { webhooks: anyOf(webhook('a'), webhook('b')) },
  })),
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    isClusterScoped: true,
    body: {
      provisioner: 'disks.example.com',
      parameters: immutable({ speed: 'slow' }, { speed: 'fast' }, undefined),
      reclaimPolicy: immutable(undefined, 'Retain'),
      allowVolumeExpansion: maybe(true),
    },
  },
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'CSIDriver',
    isClusterScoped: true,
    body: { spec: { attachRequired: immutable(undefined, false), requiresRepublish: maybe(true) } },
  },
  {
    apiVersion: 'scheduling.k8s.io/v1',
    kind: 'PriorityClass',
    isClusterScoped: true,
    body: { value: immutable(10, 20), description: maybe('text') },
  },
  {
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    isClusterScoped: true,
    body: { handler: immutable('one', 'two') },
  },
  {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'IngressClass',
    isClusterScoped: true,
    body: { spec: { controller: immutable('example.com/one', 'example.com/two') } },
  },
];

export const builtInKinds = (): Kind[] => [...workloads(), ...networking(), ...settings(), ...policies()];
