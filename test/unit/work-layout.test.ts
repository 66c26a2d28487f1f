import { expect, test } from 'vitest';
import { splitIntoWorks, withLiveCrds, workSpecOf } from '../../src/delivery/manifestwork/layout.js';
import * as o from '../support/objects.js';

const large = (name) => o.configMap(`default/${name}`, { text: 'x'.repeat(200 * 1024) });
const namesIn = (works) =>
  Object.fromEntries([...works].map(([work, manifests]) => [work, manifests.map(({ metadata }) => metadata.name)]));

test('manifests are split at 500 KiB', () => {
  expect(namesIn(splitIntoWorks('a', ['x', 'y', 'z'].map(large), new Map()))).toEqual({
    'addon-a-deploy-0': ['x', 'y'],
    'addon-a-deploy-1': ['z'],
  });
});

test('an object stays in its work when another leaves', () => {
  const homes = new Map([
    ['/ConfigMap default/y', 'addon-a-deploy-0'],
    ['/ConfigMap default/z', 'addon-a-deploy-1'],
  ]);
  expect(namesIn(splitIntoWorks('a', ['y', 'z'].map(large), homes))).toEqual({
    'addon-a-deploy-0': ['y'],
    'addon-a-deploy-1': ['z'],
  });
});

test("a work has the template's settings, feedback for each workload, and its orphans", () => {
  const resourceIdentifier = { group: 'apps', resource: 'deployments', namespace: 'default', name: 'app' };
  const updateStrategy = { type: 'CreateOnly' };
  const orphan = o.configMap('default/kept', {}, { annotations: { [`${o.ADDON}/deletion-orphan`]: '' } });
  const spec = workSpecOf([o.deployment('default/app'), orphan], {
    manifestConfigs: [{ resourceIdentifier, updateStrategy }],
  });
  expect(spec.manifestConfigs).toEqual([
    { resourceIdentifier, updateStrategy, feedbackRules: [{ type: 'WellKnownStatus' }] },
  ]);
  expect(spec.deleteOption).toEqual({
    propagationPolicy: 'SelectivelyOrphan',
    selectivelyOrphans: { orphaningRules: [{ group: '', resource: 'configmaps', namespace: 'default', name: 'kept' }] },
  });
});

test('a rollback keeps every CRD as the works have it, and nothing else', () => {
  const crd = (name, version) => o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', name, { version });
  const map = (version) => o.configMap('default/settings', { version });
  const housed = [crd('both', 2), crd('newer', 2), map('2')].map((manifest) => ({ work: 'any', manifest }));
  expect(withLiveCrds([crd('both', 1), map('1')], housed)).toEqual([crd('both', 2), map('1'), crd('newer', 2)]);
});

test('entries of manifestConfigs for one object are merged, each setting from the first that has it', () => {
  const resourceIdentifier = { group: '', resource: 'secrets', namespace: 'default', name: 'a' };
  const [conditionRules, updateStrategy] = [[{ condition: 'Available' }], { type: 'CreateOnly' }];
  const manifestConfigs = [{ conditionRules }, { updateStrategy }, { updateStrategy: { type: 'Update' } }].map(
    (each) => ({ resourceIdentifier, ...each }),
  );
  expect(workSpecOf([], { manifestConfigs }).manifestConfigs).toEqual([
    { resourceIdentifier, conditionRules, updateStrategy },
  ]);
});
