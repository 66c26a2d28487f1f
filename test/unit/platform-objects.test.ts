import { expect, test } from 'vitest';
import { isPlatformObject, ROLE_BINDING } from '../../src/domain/removal/platform-objects.js';

const CSV = 'ClusterServiceVersion.operators.coreos.com';
const named = (name, metadata, fields) => ({ metadata: { name, namespace: 'app', ...metadata }, ...fields });
const of = (account) => ({ annotations: { 'kubernetes.io/service-account.name': account } });
const pullers = (...namespaces) =>
  named(
    'system:image-pullers',
    {},
    { subjects: namespaces.map((each) => ({ kind: 'Group', name: `system:serviceaccounts:${each}` })) },
  );
const bindings = [named('system:image-builders'), named('pipelines-scc-rolebinding')];

test.each([
  ['ConfigMap', named('istio-ca-crl')],
  ['ConfigMap', named('config-trusted-cabundle')],
  ['ConfigMap', named('roots', { labels: { 'trust.cert-manager.io/bundle': 'roots' } })],
  ['ServiceAccount', named('pipeline')],
  ['Secret', named('builder-dockercfg-x7k2p', of('builder'))],
  ['Secret', named('default-token-x7k2p', of('default'))],
  [ROLE_BINDING, pullers('app')],
  [CSV, named('operator.v1', { labels: { 'olm.copiedFrom': 'operators' } })],
])("a platform's %s does not keep a namespace: %j", (kind, object) => {
  expect(isPlatformObject(kind, object, bindings)).toBe(true);
});

test.each([
  ['Secret', named('istio-ca-root-cert')],
  ['ConfigMap', named('istio-ca-root-cert', { annotations: { 'meta.helm.sh/release-name': 'mine' } })],
  ['ServiceAccount', named('deployer')],
  ['Secret', named('deployer-dockercfg-x7k2p', of('deployer'))],
  ['Secret', named('builder-dockercfg-x7k2p')],
  ['Secret', named('default-token-admin', of('default'))],
  ['Secret', named('password')],
  [ROLE_BINDING, pullers('app', 'other')],
  [ROLE_BINDING, named('system:mine')],
  [CSV, named('operator.v1')],
])("a user's %s does, however it is named: %j", (kind, object) => {
  expect(isPlatformObject(kind, object, bindings)).toBe(false);
});
