// Changes that concern several objects, or what only a chart can do.
import { widgetCrd } from '../generate/custom.js';
import { type JsonObject, toJson } from '../json.js';
import type { Manifest } from '../series.js';
import type { Case, Cases, Maker } from './case.js';

const integer = { type: 'integer' };
const hook = (events: string, more: JsonObject = {}): JsonObject => ({
  annotations: { 'helm.sh/hook': events, ...more },
});
const job = (make: Maker, metadata: JsonObject): Manifest =>
  make.object(
    'batch/v1',
    'Job',
    { spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'hook:1' }] } } } },
    metadata,
  );

const deadWebhook = (make: Maker, failurePolicy: string): Manifest =>
  make.clusterObject('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', {
    webhooks: [
      {
        name: make.group,
        failurePolicy,
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
        clientConfig: { service: { namespace: 'default', name: 'absent' } },
        rules: [{ apiGroups: [make.group], apiVersions: ['*'], operations: ['UPDATE'], resources: ['*'] }],
      },
    ],
  });

export const TOGETHER: Cases = {
  'crd-field': (make) => [
    [widgetCrd(make.group, { v1: { size: integer } })],
    [widgetCrd(make.group, { v1: { size: integer } }), make.widget({ size: 1 })],
    [widgetCrd(make.group, { v1: { count: integer } }), make.widget({ count: 2 })],
  ],
  'crd-version': (make) => [
    [widgetCrd(make.group, { v1: { size: integer } }), make.widget({ size: 1 })],
    [widgetCrd(make.group, { v1: { size: integer }, v2: { size: integer } }), make.widget({ size: 2 }, 'v2')],
  ],
  'dead-webhook': (make) => [
    {
      meanwhile: [widgetCrd(make.group, { v1: { size: integer } })],
      manifests: [make.widget({ size: 1 }), deadWebhook(make, 'Fail')],
    },
    make.widget({ size: 1 }),
    make.widget({ size: 2 }),
  ],
  'freed-port': (make) => {
    const at = (name: string, nodePort: number): Manifest =>
      make.service({ type: 'NodePort', ports: [{ port: 80, nodePort }] }, { name });
    return [[at('a', 30_001)], [at('a', 30_002), at('b', 30_001)]];
  },
  'default-priority': (make) => {
    const at = (name: string, globalDefault: boolean): Manifest =>
      make.clusterObject(
        'scheduling.k8s.io/v1',
        'PriorityClass',
        { value: 0, globalDefault },
        { name: `${make.namespace}-${name}` },
      );
    return [[at('a', true)], [at('a', false), at('b', true)], [at('a', false), at('b', false)]];
  },
  quota: (make) => {
    const limit = (storage: string): Manifest =>
      make.object('v1', 'LimitRange', { spec: { limits: [{ type: 'PersistentVolumeClaim', max: { storage } }] } });
    const claim = make.object('v1', 'PersistentVolumeClaim', {
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '5Gi' } } },
    });
    return [limit('1Gi'), [limit('9Gi'), claim]];
  },
  'pod-security': (make) => {
    const name = `${make.namespace}-strict`;
    const namespace = (level: string): Manifest =>
      make.clusterObject('v1', 'Namespace', {}, { name, labels: { 'pod-security.kubernetes.io/enforce': level } });
    const spec = { restartPolicy: 'Never', containers: [{ name: 'main', image: 'app:1' }] };
    return [namespace('restricted'), [namespace('baseline'), make.object('v1', 'Pod', { spec }, { namespace: name })]];
  },
  'new-namespace': (make) => {
    const name = `${make.namespace}-more`;
    return [
      make.object('v1', 'ConfigMap'),
      [make.clusterObject('v1', 'Namespace', {}, { name }), make.object('v1', 'ConfigMap', {}, { namespace: name })],
    ];
  },
};

export const HOOKS: Cases = {
  weights: (make) => {
    const hooks = ['10', '2', '-1'].map((weight, index) =>
      job(make, {
        name: `job-${index}`,
        ...hook('pre-install,post-upgrade,pre-rollback,post-delete', { 'helm.sh/hook-weight': weight }),
      }),
    );
    return [hooks, hooks];
  },
  'same-name': (make) => {
    const metadata = hook('post-install, pre-upgrade,post-rollback,pre-delete', {
      'helm.sh/hook-delete-policy': 'before-hook-creation,hook-succeeded',
    });
    return [
      [
        job(make, metadata),
        make.object('v1', 'ServiceAccount', {}, metadata),
        make.object('v1', 'ConfigMap', {}, metadata),
      ],
    ];
  },
  'other-events': (make) => [
    [
      make.object('v1', 'ConfigMap', {}, hook('crd-install')),
      make.object('v1', 'Secret', {}, hook('test-success,Pre-Upgrade')),
    ],
  ],
  'was-hook': (make) => {
    const owned = { 'meta.helm.sh/release-name': make.namespace, 'meta.helm.sh/release-namespace': make.namespace };
    const labels = { 'app.kubernetes.io/managed-by': 'Helm' };
    return [
      make.object('v1', 'Secret', {}, { labels, ...hook('pre-install', owned) }),
      make.object('v1', 'Secret', { data: { a: 'MQ==' } }),
    ];
  },
  'becomes-hook': (make) => [make.object('v1', 'ConfigMap'), make.object('v1', 'ConfigMap', {}, hook('post-upgrade'))],
};

const configMap = (name: string, data: string): string =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n${data}\n`;
const templates =
  (...texts: ((make: Maker) => string)[]): Case =>
  (make) =>
    texts.map((text) => ({ files: { [`templates/${make.name}.yaml`]: text(make) } }));
const twice = (text: (make: Maker) => string): Case => templates(text, text);

export const TEMPLATES: Cases = {
  release: twice(({ name }) =>
    configMap(
      name,
      '  seen: "{{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Release.Revision }} {{ .Release.Service }}"',
    ),
  ),
  capabilities: twice(({ name }) =>
    configMap(
      name,
      '  seen: "{{ .Capabilities.KubeVersion }}{{ range list "policy/v1beta1" "apps/v1" "apps/v1/Deployment" }} {{ $.Capabilities.APIVersions.Has . }}{{ end }}"',
    ),
  ),
  lookup: twice(({ name }) =>
    configMap(name, `  seen: "{{ dig "data" "step" "none" (lookup "v1" "ConfigMap" .Release.Namespace "step") }}"`),
  ),
  'repeated-yaml-key': twice(({ name }) => configMap(name, '  a: "1"\n  a: "2"')),
  anchors: twice(
    ({ name }) =>
      `${configMap(name, '  <<: &shared { a: "1" }\n  b: &b two\n  c: *b\n  on: "yes"\n  1: one')}---\n# nothing\n---\n`,
  ),
  list: templates(
    ...[['a', 'b'], ['b']].map(
      (names) => (make: Maker) =>
        toJson(
          { apiVersion: 'v1', kind: 'List', items: names.map((name) => make.object('v1', 'Secret', {}, { name })) },
          1,
        ),
    ),
  ),
  'namespace-on-cluster-object': twice((make) =>
    toJson(make.clusterObject('rbac.authorization.k8s.io/v1', 'ClusterRole', {}, { namespace: make.namespace }), 1),
  ),
  keep: (make) => [make.object('v1', 'ConfigMap', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }), []],
  'repeated-object': (make) => [
    make.object('v1', 'ConfigMap'),
    [make.object('v1', 'ConfigMap', { data: { a: '1' } }), make.object('v1', 'ConfigMap', { data: { a: '1' } })],
  ],
  'ambiguous-object': (make) => [
    make.object('v1', 'ConfigMap'),
    ['1', '2'].map((a) => make.object('v1', 'ConfigMap', { data: { a } })),
  ],
  'into-crds': (make) => {
    const crd = widgetCrd(make.group, { v1: { size: integer } });
    return [crd, { files: { 'crds/widgets.yaml': toJson(crd, 1) } }];
  },
  'out-of-crds': (make) => {
    const crd = widgetCrd(make.group, { v1: { size: integer } });
    const owned = {
      labels: { 'app.kubernetes.io/managed-by': 'Helm' },
      annotations: { 'meta.helm.sh/release-name': make.namespace, 'meta.helm.sh/release-namespace': make.namespace },
    };
    return [
      { files: { 'crds/widgets.yaml': toJson({ ...crd, metadata: { ...crd.metadata, ...owned } }, 1) } },
      [crd, make.widget({ size: 1 })],
    ];
  },
  'patch-directive': (make) => [
    make.workload({ container: { env: [{ name: 'A', value: '1' }] } }),
    make.workload({
      spec: { strategy: { $patch: 'replace', type: 'Recreate' } },
      container: { env: [{ name: 'A', value: '1' }] },
    }),
  ],
};
