import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { matchesGlob } from '../../src/domain/glob.js';
import { RenderError } from '../../src/domain/manifest.js';
import { mirrored } from '../../src/sources/pods.js';
import { renderTemplate } from '../../src/sources/template/render.js';
import * as d from '../support/delivery.js';
import * as o from '../support/objects.js';

const KUBE_CLIENT = [{ type: 'KubeClient' }];

function rendered(manifests, { config, registration, labels, annotations, by = 'push' } = {}) {
  const template = { addonName: 'demo', agentSpec: { workload: { manifests } }, registration };
  return renderTemplate(
    { template, config },
    {
      addon: 'demo',
      cluster: { metadata: { name: 'east', labels, annotations: { ...annotations, 'troupe.dev/delivery': by } } },
    },
  );
}

const defining = (variables) => ({
  config: { customizedVariables: Object.entries(variables).map(([name, value]) => ({ name, value })) },
});
const filled = (text, options) => rendered([o.configMap('a/map', { text })], options).objects[0].data.text;
const podOf = (options, workload = o.deployment('a/app')) =>
  rendered([workload], options).objects[0].spec.template.spec;
const envOf = (options, workload) =>
  podOf(options, workload).containers[0].env.map(({ name, value }) => `${name}=${value}`);

describe('variables', () => {
  test('a config overrides HUB_KUBECONFIG, but neither CLUSTER_NAME nor INSTALL_NAMESPACE', () => {
    const text = '{{HUB_KUBECONFIG}} {{CLUSTER_NAME}} {{INSTALL_NAMESPACE}}';
    const { config } = defining({ HUB_KUBECONFIG: '/mine', CLUSTER_NAME: 'x', INSTALL_NAMESPACE: 'x' });
    expect(filled(text, { config, registration: KUBE_CLIENT })).toBe('/mine east open-cluster-management-agent-addon');
    expect(filled('{{HUB_KUBECONFIG}}', { registration: KUBE_CLIENT })).toBe('/managed/hub-kubeconfig/kubeconfig');
  });

  test('any value stays text, and is not filled in again', () => {
    const tricky = fc.constantFrom(
      '"',
      '\\',
      '$&',
      '$1',
      '\n',
      '"}, "x": {"',
      '{{CLUSTER_NAME}}',
      '{{NOPE}}',
      'true',
      '7',
    );
    const values = fc.array(fc.oneof(tricky, fc.string({ unit: 'binary' }))).map((parts) => parts.join(''));
    const property = fc.property(values, (value) => {
      const source = d.widget('example.com', 'a/widget', { whole: '{{V}}', list: ['<{{V}}>', 1], 'key-{{V}}': null });
      const [{ spec }] = rendered([source], defining({ V: value })).objects;
      expect(spec).toEqual({ whole: value, list: [`<${value}>`, 1], [`key-${value}`]: null });
    });
    fc.assert(property, { seed: 5 });
  });

  test.each([
    '{{ $labels.job }}',
    '{{instance}}',
    '{{ CLUSTER_NAME }}',
    '{{.Values.NAME}}',
    '{{- end }}',
    '{{constructor}}',
    '${env:POD_IP}',
    '{"a":{"b":{}}}',
    '{{',
  ])("another program's %s arrives intact", (text) => expect(filled(text)).toBe(text));

  test.each([
    ['{{LITERAL:CLUSTER_NAME}}', '{{CLUSTER_NAME}}'],
    ['{{LITERAL:NOPE}}', '{{NOPE}}'],
    ['{{LITERAL:LITERAL:X}}', '{{LITERAL:X}}'],
    ['{{LITERAL:CLUSTER_LABEL:a b}}', '{{CLUSTER_LABEL:a b}}'],
    ['{{{CLUSTER_NAME}}}', '{east}'],
    ['{{CLUSTER_LABEL:example.com/zone}}', 'z1'],
    ['<{{CLUSTER_LABEL:empty}}>', '<>'],
  ])('%s gives %s', (text, result) => {
    expect(filled(text, { labels: { 'example.com/zone': 'z1', empty: '' } })).toBe(result);
  });

  test('a name in lower case is filled in when the config defines it', () => {
    expect(filled('{{level}} {{other}} <{{blank}}>', defining({ level: '3', blank: undefined }))).toBe(
      '3 {{other}} <>',
    );
  });

  test.each([
    '{{NOPE}}',
    '{{HUB_KUBECONFIG}}',
    '{{CLUSTER_LABEL:zone}}',
    '{{CLUSTER_LABEL: a}}',
    '{{CLUSTER_LABEL:toString}}',
  ])('%s without a value is an error that names it', (text) =>
    expect(() => filled(text, { labels: { a: 'b' } })).toThrow(text),
  );

  test('a key that comes to repeat another is an error, not a lost entry', () => {
    expect(() => rendered([o.configMap('a/map', { east: '1', '{{CLUSTER_NAME}}': '2' })])).toThrow(/repeats another/);
  });
});

describe('pods', () => {
  test('containers get the variables that are set, after their own and once each', () => {
    const workload = o.deployment('a/app');
    workload.spec.template.spec.containers[0].env = [
      { name: 'OWN', value: '1' },
      { name: 'CLUSTER_NAME', value: 'own' },
    ];
    expect(envOf({}, workload)).toEqual(['OWN=1', 'CLUSTER_NAME=east']);
    expect(envOf({ by: 'agent' }, workload)).toEqual(['OWN=1', 'CLUSTER_NAME=own', 'CLUSTER_NAME=east']);
    expect(envOf({ registration: KUBE_CLIENT, config: { agentInstallNamespace: 'b' } })).toEqual([
      'HUB_KUBECONFIG=/managed/hub-kubeconfig/kubeconfig',
      'CLUSTER_NAME=east',
      'INSTALL_NAMESPACE=b',
    ]);
  });

  test('each registration mounts its Secret', () => {
    const signer = { type: 'CustomSigner', customSigner: { signerName: 'example.com/demo' } };
    const { volumes, containers } = podOf({ registration: [...KUBE_CLIENT, signer] });
    expect(volumes.map(({ secret }) => secret.secretName)).toEqual([
      'demo-hub-kubeconfig',
      'demo-example.com-demo-client-cert',
    ]);
    expect(containers[0].volumeMounts.map(({ mountPath }) => mountPath)).toEqual([
      '/managed/hub-kubeconfig',
      '/managed/example.com-demo',
    ]);
  });

  test('the Secrets of an agent go where its pods run', () => {
    expect(rendered([o.configMap('a/map'), o.deployment('b/app')]).namespace).toBe('b');
    expect(rendered([o.deployment('app')]).namespace).toBe('default');
  });

  test('only Jobs and Pods are hooks', () => {
    const marked = [
      d.job('a/job'),
      d.pod('a/pod'),
      o.configMap('a/map'),
      o.manifest('example.com/v1', 'Job', 'a/other'),
    ];
    const { objects, hooks } = rendered([d.job('a/plain'), ...marked.map((each) => d.annotated(each, d.PRE_DELETE))]);
    expect(hooks.map(({ metadata }) => metadata.name)).toEqual(['job', 'pod']);
    expect(objects.map(({ metadata }) => metadata.name)).toEqual(['plain', 'map', 'other']);
  });
});

describe('AddOnDeploymentConfig', () => {
  const manifests = [
    o.namespace('a'),
    o.namespace('b'),
    d.roleBinding('a/binding', 'role', 'account'),
    d.clusterRole('role'),
  ];

  test('agentInstallNamespace moves objects, subjects and Namespaces', () => {
    expect(rendered(manifests, { config: { agentInstallNamespace: 'c' } }).objects).toEqual([
      o.namespace('c'),
      d.roleBinding('c/binding', 'role', 'account'),
      d.clusterRole('role'),
    ]);
  });

  test('with no config, or an empty agentInstallNamespace, manifests are as written', () => {
    expect(rendered(manifests).objects).toEqual(manifests);
    expect(rendered(manifests, { config: { agentInstallNamespace: '' } }).objects).toEqual(manifests);
  });

  test('nodePlacement replaces the selector and tolerations, and tolerations work alone', () => {
    const workload = o.deployment('a/app');
    Object.assign(workload.spec.template.spec, { nodeSelector: { own: '1' }, tolerations: [{ key: 'own' }] });
    const placed = (nodePlacement) => {
      const { nodeSelector, tolerations } = podOf({ config: { nodePlacement } }, workload);
      return [nodeSelector, tolerations];
    };
    expect(placed({ nodeSelector: { a: 'b' }, tolerations: [{ key: 'k' }] })).toEqual([{ a: 'b' }, [{ key: 'k' }]]);
    expect(placed({ tolerations: [{ key: 'k' }] })).toEqual([{ own: '1' }, [{ key: 'k' }]]);
    expect(placed(undefined)).toEqual([{ own: '1' }, [{ key: 'own' }]]);
  });

  test.each([
    [[{ source: 'quay.io/a', mirror: 'm/x' }], 'm/x/app:1'],
    [[{ source: 'quay.io/a/', mirror: 'm/' }], 'm/app:1'],
    [[{ mirror: 'm' }], 'm/app:1'],
    [[{ source: 'docker.io', mirror: 'm' }], 'quay.io/a/app:1'],
    [
      [
        { source: 'quay.io/a', mirror: 'first' },
        { source: 'quay.io', mirror: 'last' },
        { source: 'x', mirror: 'y' },
      ],
      'last/a/app:1',
    ],
  ])('registries %j give %s', (registries, image) => expect(mirrored('quay.io/a/app:1', registries)).toBe(image));

  test("the cluster's registries are the fallback, and unreadable ones an error", () => {
    const noted = (text) => ({ 'open-cluster-management.io/image-registries': text });
    const annotations = noted('{"registries":[{"mirror":"cluster"}]}');
    expect(podOf({ annotations }).containers[0].image).toBe('cluster/app:1');
    expect(podOf({ annotations, config: { registries: [{ mirror: 'config' }] } }).containers[0].image).toBe(
      'config/app:1',
    );
    expect(() => podOf({ annotations: noted('{') })).toThrow(/image-registries is not JSON/);
  });

  test('the last matching resourceRequirements entry wins', () => {
    const resourceRequirements = ['*:*:*', 'deployments:a*:app', 'daemonsets:*:*', 'deployments:app:other'].map(
      (containerID, cpu) => ({ containerID, resources: { limits: { cpu } } }),
    );
    expect(podOf({ config: { resourceRequirements } }).containers[0].resources).toEqual({ limits: { cpu: 1 } });
  });

  test('proxyConfig sets variables in both cases, and mounts its CA bundle', () => {
    const config = {
      agentInstallNamespace: 'c',
      proxyConfig: { httpsProxy: 'p', noProxy: 'n', caBundle: btoa('PEM') },
    };
    expect(envOf({ config }).slice(2)).toEqual([
      'HTTPS_PROXY=p',
      'https_proxy=p',
      'NO_PROXY=n',
      'no_proxy=n',
      'CA_BUNDLE_FILE_PATH=/managed/proxy-ca/ca-bundle.crt',
    ]);
    expect(podOf({ config }).volumes).toEqual([{ name: 'proxy-ca-bundle', configMap: { name: 'demo-proxy-ca' } }]);
    expect(rendered([o.deployment('a/app')], { config }).objects[1]).toEqual(
      o.configMap('c/demo-proxy-ca', { 'ca-bundle.crt': 'PEM' }),
    );
  });

  test('a glob matches as the regular expression that it stands for', () => {
    const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
    const property = fc.property(text('a', 'b', '*'), text('a', 'b'), (pattern, name) => {
      expect(matchesGlob(pattern, name)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(name));
    });
    fc.assert(property, { seed: 5, numRuns: 1000 });
  });
});

describe('bad templates', () => {
  const maps = (count, data) => Array.from({ length: count }, (_, i) => o.configMap(`a/map-${i}`, data));

  test('2,000 objects and 8 MiB are the limits', () => {
    expect(rendered(maps(2000)).objects).toHaveLength(2000);
    expect(() => rendered(maps(2001))).toThrow(/limit is 2000/);
    expect(rendered(maps(8, { a: 'x'.repeat(1_000_000) })).objects).toHaveLength(8);
    expect(() => rendered(maps(9, { a: 'x'.repeat(1_000_000) }))).toThrow(/8 MiB/);
  });

  test('a small template that would grow to a gigabyte is stopped on the way', () => {
    expect(() => filled('{{V}}'.repeat(1_000_000), defining({ V: 'x'.repeat(1024) }))).toThrow(/8 MiB/);
  });

  test.each([
    [[], /no manifests/],
    [[{ apiVersion: 'v1', kind: 'ConfigMap', metadata: {} }], /manifests\[0\]: metadata.name/],
    [[o.configMap('a/..')], /metadata.name/],
    [[o.configMap('a%/map')], /metadata.namespace/],
    [[o.manifest('a/b/c', 'Thing', 'a/thing')], /apiVersion/],
    [[o.configMap('a/map'), o.configMap('a/map')], /ConfigMap a\/map twice/],
    [[o.manifest('apps/v1', 'Deployment', 'a/app', { spec: {} })], /Deployment a\/app: spec.template/],
  ])('%j is refused with its cause', (manifests, cause) => {
    expect(() => rendered(manifests)).toThrow(RenderError);
    expect(() => rendered(manifests)).toThrow(cause);
  });
});
