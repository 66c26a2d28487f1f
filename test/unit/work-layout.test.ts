import { expect, test } from 'vitest';
import { shareOut, workSpecOf } from '../../src/actors/addon/work-layout.js';
import * as o from '../support/objects.js';

const large = (name) => o.configMap(`default/${name}`, { text: 'x'.repeat(200 * 1024) });
const namesIn = (works) =>
  Object.fromEntries([...works].map(([work, manifests]) => [work, manifests.map(({ metadata }) => metadata.name)]));

test('manifests are split at 500 KiB', () => {
  expect(namesIn(shareOut('a', ['x', 'y', 'z'].map(large), new Map()))).toEqual({
    'addon-a-deploy-0': ['x', 'y'],
    'addon-a-deploy-1': ['z'],
  });
});

test('an object stays in its work when another leaves', () => {
  const homes = new Map([
    ['/ConfigMap default/y', 'addon-a-deploy-0'],
    ['/ConfigMap default/z', 'addon-a-deploy-1'],
  ]);
  expect(namesIn(shareOut('a', ['y', 'z'].map(large), homes))).toEqual({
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
