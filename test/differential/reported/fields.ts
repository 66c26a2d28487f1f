// Changes to the fields of an object.
import { widgetCrd } from '../generate/custom.js';
import type { JsonObject } from '../json.js';
import { idOf, type Manifest } from '../series.js';
import type { Case, Cases } from './case.js';

const integer = { type: 'integer' };
const REPLACE = { annotations: { 'troupe.dev/replace': 'true' } };
const replacing = (first: Manifest, second: Manifest): ReturnType<Case> => [
  first,
  { manifests: [second], replaced: [idOf(second)] },
];
const containers =
  (...each: JsonObject[]): Case =>
  (make) =>
    each.map((container) => make.workload({ container }));
const pods =
  (...each: JsonObject[]): Case =>
  (make) =>
    each.map((pod) => make.workload({ pod }));
const services =
  (...each: JsonObject[]): Case =>
  (make) =>
    each.map((spec) => make.service(spec));
const variable = (name: string, value = name): JsonObject => ({ name, value });

/** One field excludes another, or takes its default from another. */
export const UNIONS: Cases = {
  recreate: (make) => [make.workload(), make.workload({ spec: { strategy: { type: 'Recreate' } } }), make.workload()],
  probe: containers({ livenessProbe: { httpGet: { port: 80 } } }, { livenessProbe: { tcpSocket: { port: 80 } } }, {}),
  volume: pods(
    { volumes: [{ name: 'a' }] },
    { volumes: [{ name: 'a', configMap: { name: 'a' } }] },
    { volumes: [{ name: 'a' }] },
  ),
  'claimed-volume': (make) => {
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const spec = { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }] };
    return [{}, { secret: { secretName: 'a' } }].map((source) =>
      make.workload({ kind: 'StatefulSet', spec, pod: { volumes: [{ name: 'a', ...source }] } }),
    );
  },
  'value-from': containers(
    { env: [variable('A')] },
    { env: [{ name: 'A', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }] },
    { env: [variable('A')] },
  ),
  'service-type': services({ type: 'LoadBalancer', externalTrafficPolicy: 'Local' }, { type: 'NodePort' }, {}),
  'external-name': services({}, { type: 'ExternalName', externalName: 'elsewhere.invalid' }, {}),
  affinity: services({ sessionAffinity: 'ClientIP' }, {}),
  account: (make) => [
    [make.object('v1', 'ServiceAccount'), make.workload({ pod: { serviceAccountName: make.name } })],
    make.workload(),
  ],
  'old-account': pods({ serviceAccount: 'one' }, { serviceAccount: 'two' }, {}),
  'binary-data': (make) =>
    [{ data: { a: '1' } }, { binaryData: { a: 'AAE=' } }].map((body) => make.object('v1', 'ConfigMap', body)),
  'string-data': (make) =>
    [{ stringData: { a: '1', b: '2' } }, { stringData: { a: '1' } }, { data: { c: 'MQ==' } }].map((body) =>
      make.object('v1', 'Secret', body),
    ),
};

/** No reference tool gets these right. */
export const DEFAULTS: Cases = {
  'on-delete': (make) =>
    [{}, { updateStrategy: { type: 'OnDelete' } }].map((spec) => make.workload({ kind: 'StatefulSet', spec })),
  bound: (make) => {
    const at = (version: string): Manifest =>
      make.object(
        'v1',
        'PersistentVolumeClaim',
        {
          spec: {
            accessModes: ['ReadWriteOnce'],
            volumeName: null,
            storageClassName: null,
            resources: { requests: { storage: '1Gi' } },
          },
        },
        { labels: { version } },
      );
    return [
      at('1'),
      {
        meanwhile: [
          make.object('v1', 'PersistentVolumeClaim', { spec: { volumeName: 'disk', storageClassName: 'usual' } }),
        ],
        manifests: [at('2')],
      },
    ];
  },
  'empty-key': pods({ imagePullSecrets: [{ name: null }] }, { imagePullSecrets: [{ name: 'a' }] }),
  'no-longer-repeated': containers(
    ...['app:1', 'app:2'].map((image) => ({ image, env: [variable('A'), variable('A')] })),
    { env: [variable('A')] },
  ),
  'target-port': services({ ports: [{ port: 80, targetPort: 8080 }] }, { ports: [{ port: 80 }] }),
};

/** The server keeps a value that it once derived from a field, whichever tool changes that field. */
export const DERIVED: Cases = {
  'policy-types': (make) =>
    [{ egress: [{}] }, { ingress: [{}] }].map((spec) =>
      make.object('networking.k8s.io/v1', 'NetworkPolicy', { spec: { podSelector: {}, ...spec } }),
    ),
  'not-headless': services({ clusterIP: 'None' }, {}),
  'pull-policy': containers({ image: 'app:1' }, { image: 'app:latest' }),
};

export const LISTS: Cases = {
  'env-order': containers(
    { env: [variable('A'), variable('B', '$(A)')] },
    { env: [variable('C'), variable('B'), variable('A', '$(B)')] },
  ),
  emptied: (make) => {
    const tls = { type: 'object', properties: { secret: { type: 'string' } } };
    const crd = widgetCrd(make.group, {
      v1: { tls, free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    });
    return [
      { meanwhile: [crd], manifests: [make.widget({ tls: { secret: 'a' }, free: { a: { b: 1 } } })] },
      make.widget({ tls: {}, free: { a: {} } }),
      make.widget({}),
    ];
  },
  'null-key': services(
    {
      ports: [
        { name: 'a', port: 80, protocol: null, appProtocol: 'http' },
        { name: 'b', port: 81, protocol: null },
      ],
    },
    { ports: [{ name: 'a', port: 80, protocol: 'TCP' }] },
  ),
  'port-number': services({}, { ports: [{ name: 'http', port: 8080 }] }),
  'port-name': services({ type: 'NodePort' }, { type: 'NodePort', ports: [{ name: 'web', port: 80 }] }),
  'node-port': services(
    { type: 'NodePort' },
    {
      type: 'NodePort',
      ports: [
        { name: 'http', port: 80 },
        { name: 'https', port: 443 },
      ],
    },
  ),
  'container-name': containers({}, { name: 'other' }),
};

/** What the API server takes in an object, and refuses in a server-side apply. */
export const LENIENT: Cases = {
  'repeated-env': containers(
    { env: [variable('A', '1'), variable('B', '$(A)'), variable('A', '2')] },
    { image: 'app:2', env: [variable('A', '1'), variable('B', '$(A)'), variable('A', '2')] },
  ),
  'repeated-port': containers(
    ...['app:1', 'app:2'].map((image) => ({
      image,
      ports: ['http', 'metrics'].map((name) => ({ name, containerPort: 80 })),
    })),
  ),
  'repeated-secret': pods(
    { imagePullSecrets: [{ name: 'a' }, { name: 'a' }] },
    { imagePullSecrets: [{ name: 'a' }, { name: 'a' }], priority: 0 },
  ),
  nulls: containers(
    { env: null, resources: { limits: null }, ports: [{ containerPort: 80, protocol: null }] },
    { env: [{ name: 'A', value: null }], args: null },
  ),
  'empty-set': (make) => {
    const set = { type: 'array', items: integer, 'x-kubernetes-list-type': 'set' };
    return [
      { meanwhile: [widgetCrd(make.group, { v1: { set } })], manifests: [make.widget({ set: [] })] },
      make.widget({}),
    ];
  },
  'null-values': (make) =>
    ['1', null].map((a) =>
      make.object('v1', 'ConfigMap', { data: { a, b: '' } }, { labels: { a }, annotations: null }),
    ),
  'unknown-field': pods({ resources2: {} }, { securityContext: { readOnlyRootFilesystem: true } }),
  'unknown-custom-field': (make) => [
    {
      meanwhile: [widgetCrd(make.group, { v1: { size: integer } })],
      manifests: [make.widget({ size: 1, colour: 'red' })],
    },
    make.widget({ size: 2, colour: 'red' }),
  ],
  'repeated-token': (make) =>
    ['1', '2'].map((a) =>
      make.object('v1', 'ServiceAccount', { secrets: [{ name: 'a' }, { name: 'a' }] }, { labels: { a } }),
    ),
  exported: (make) =>
    [1, 2].map((replicas) => ({
      ...make.workload({ spec: { replicas }, metadata: { creationTimestamp: null, generation: 4 } }),
      status: {},
    })),
};

export const VERSIONS: Cases = {
  'api-version': (make) => [
    {
      meanwhile: [
        widgetCrd(make.group, {
          v1: { size: integer },
          v2: { size: integer, mode: { type: 'string', default: 'safe' } },
        }),
      ],
      manifests: [make.widget({ size: 1 })],
    },
    make.widget({ size: 2 }, 'v2'),
  ],
  digits: (make) => [
    {
      meanwhile: [widgetCrd(make.group, { v1: { id: integer } })],
      manifests: [make.widget({ id: 1234567890123456789n })],
    },
    make.widget({ id: 1234567890123456788n }),
  ],
  autoscaler: (make) => {
    const spec = {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: make.name },
      minReplicas: 6,
      maxReplicas: 9,
    };
    return [
      make.workload({ spec: { replicas: 6 } }),
      [make.workload(), make.object('autoscaling/v2', 'HorizontalPodAutoscaler', { spec })],
    ];
  },
  kind: (make) => [make.workload(), make.workload({ kind: 'DaemonSet' })],
};

export const IMMUTABLE: Cases = {
  'same-claims': (make) => {
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } };
    const spec = { volumeClaimTemplates: [{ metadata: { name: 'data', annotations: null }, spec: claim }] };
    return ['app:1', 'app:2'].map((image) =>
      make.workload({ kind: 'StatefulSet', spec, container: { image }, metadata: REPLACE }),
    );
  },
  'same-job': (make) => {
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'app:1' }] } };
    return ['1', '2'].map((version) =>
      make.object('batch/v1', 'Job', { spec: { template } }, { ...REPLACE, labels: { version } }),
    );
  },
  'same-address': (make) =>
    ['1', '2'].map((version) =>
      make.service(
        { clusterIP: '', type: 'NodePort', ports: [{ port: 80, nodePort: null }] },
        { ...REPLACE, labels: { version } },
      ),
    ),
  'storage-class': (make) => {
    const at = (speed: string): Manifest =>
      make.clusterObject(
        'storage.k8s.io/v1',
        'StorageClass',
        { provisioner: 'example.com/a', parameters: { speed } },
        REPLACE,
      );
    return replacing(at('slow'), at('fast'));
  },
  headless: (make) => replacing(make.service({}, REPLACE), make.service({ clusterIP: 'None' }, REPLACE)),
  'service-name': (make) => {
    const at = (serviceName: string): Manifest =>
      make.workload({ kind: 'StatefulSet', spec: { serviceName }, metadata: REPLACE });
    return replacing(at('one'), at('two'));
  },
  pod: (make) => {
    const at = (...args: string[]): Manifest =>
      make.object(
        'v1',
        'Pod',
        { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'app:1', args }] } },
        REPLACE,
      );
    return replacing(at('one'), at('two'));
  },
};

/** Someone else writes to the object between two upgrades. */
export const SHARED: Cases = {
  restarted: (make) => [
    make.workload(),
    {
      meanwhile: [
        make.object('apps/v1', 'Deployment', {
          spec: { template: { metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': 'then' } } } },
        }),
      ],
      manifests: [make.workload({ container: { image: 'app:2' } })],
    },
  ],
  scaled: (make) => [
    make.workload(),
    {
      meanwhile: [make.object('apps/v1', 'Deployment', { spec: { replicas: 4 } })],
      manifests: [make.workload({ container: { image: 'app:2' } })],
    },
  ],
  tuned: (make) => [
    make.workload(),
    {
      meanwhile: [make.object('apps/v1', 'Deployment', { spec: { strategy: { rollingUpdate: { maxSurge: 3 } } } })],
      manifests: [make.workload({ spec: { strategy: { type: 'Recreate' } } })],
    },
  ],
  filled: (make) => [
    make.object('v1', 'Secret', { data: {} }),
    {
      meanwhile: [make.object('v1', 'Secret', { data: { cert: 'MQ==' } })],
      manifests: [make.object('v1', 'Secret', { data: {} }, { labels: { a: 'b' } })],
    },
    make.object('v1', 'Secret'),
  ],
};
