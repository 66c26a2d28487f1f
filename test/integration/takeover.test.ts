import { describe, expect, test } from 'vitest';
import { CUSTOM_KINDS } from '../../src/actors/singleton/crds.js';
import { crdOf } from '../../src/resources/crd.js';
import { hashOf } from '../../src/resources/hash.js';
import { applyAsAgent, decision, HASHES, join, stated, versionIn, work } from '../support/agent-clusters.js';
import { condition, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const TEMPLATES = { group: o.ADDON, resource: 'addontemplates' };
const WIDGETS = { group: 'example.com', resource: 'widgets' };

/** The fields that Troupe's CRDs have, and OCM's lack at each version. */
const LACKING = {
  v1alpha1: {
    ClusterManagementAddOn: [
      'spec.defaultConfigs',
      'status.defaultConfigReferences',
      'status.conditions',
      'status.observedGeneration',
    ],
  },
  v1beta1: {
    ClusterManagementAddOn: [
      'spec.supportedConfigs',
      'status.defaultconfigReferences',
      'status.conditions',
      'status.observedGeneration',
    ],
    ManagedClusterAddOn: ['spec.installNamespace', 'status.configReferences.name', 'status.configReferences.namespace'],
  },
};

function foreignCrd(kind, version) {
  const { metadata, spec } = JSON.parse(JSON.stringify(crdOf(kind)));
  const served = {
    ...(spec.versions.find(({ name }) => kind.group === o.ADDON && name === version) ?? spec.versions[0]),
    storage: true,
  };
  for (const path of LACKING[version][kind.kind] ?? []) {
    const fieldsOf = (schema) => (schema.items ?? schema).properties;
    const names = path.split('.');
    const parent = names.slice(0, -1).reduce((schema, name) => fieldsOf(schema)[name], served.schema.openAPIV3Schema);
    delete fieldsOf(parent)[names.at(-1)];
  }
  return o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', metadata.name, {
    spec: { ...spec, versions: [served] },
  });
}

describe.each(['v1alpha1', 'v1beta1'])('a hub whose CRDs serve only %s', (version) => {
  const fleet = useFleet({ members: 0, replicas: 0 });
  const isAlpha = version === 'v1alpha1';
  const served = (object) => ({ ...object, apiVersion: `${o.ADDON}/${version}` });
  const install = (name, cluster) => served(o.install(name, cluster));
  const template = (name, release) => served(o.template(name, [o.marker(name, release)]));
  const DEFAULTS = isAlpha ? 'defaultconfigReferences' : 'defaultConfigReferences';

  /** An add-on as OCM's manager leaves it when its rollout is complete. Resolves with its installs and works. */
  async function establish(name, kind, specHash, clusters, annotations) {
    const { hub } = fleet;
    const desiredConfig = { name, specHash };
    const applied = { ...kind, desiredConfig, lastAppliedConfig: desiredConfig };
    const rolloutStrategy = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
    const { spec, ...addon } = served(o.addon(name, { placements: ['fleet'], rolloutStrategy }));
    const configs = isAlpha
      ? { supportedConfigs: [{ ...kind, defaultConfig: { name } }] }
      : { defaultConfigs: [{ ...kind, name }] };
    const installProgressions = [
      { name: 'fleet', namespace: 'default', configReferences: [{ ...applied, lastKnownGoodConfig: desiredConfig }] },
    ];
    const status = { [DEFAULTS]: [{ ...kind, desiredConfig }], installProgressions };
    await hub.put({ ...addon, spec: { installStrategy: spec.installStrategy, ...configs }, status });
    const objects = [];
    for (const cluster of clusters) {
      const conditions = [
        stated('Configured'),
        stated('ManifestApplied'),
        stated('Available'),
        stated('Progressing', 'False', { reason: 'Completed' }),
      ];
      const configReferences = [{ ...applied, ...(isAlpha && { name }) }];
      const { metadata, ...rest } = install(name, cluster);
      objects.push(
        await hub.put({
          ...rest,
          metadata: { ...metadata, annotations },
          status: { conditions, configReferences, supportedConfigs: [kind] },
        }),
      );
      await hub.put(
        work(name, cluster, {
          labels: { 'open-cluster-management.io/addon-name': name },
          annotations: { [HASHES]: JSON.stringify({ [`${kind.resource}.${kind.group}//${name}`]: specHash }) },
          spec: { workload: { manifests: [o.configMap(`default/${name}`, { version: 'theirs' })] } },
        }),
      );
      objects.push(await applyAsAgent(hub, name, cluster, 'theirs'));
    }
    return objects;
  }

  const establishTemplate = async (name, ...rest) =>
    establish(name, TEMPLATES, hashOf({ spec: (await fleet.hub.put(template(name))).spec }), ...rest);
  const completed = (name) =>
    fleet.hub.expect(
      served(o.addon(name)),
      'is complete',
      ({ status }) => condition(status.installProgressions[0], 'Progressing')?.reason === 'Completed',
    );
  const essence = ({ metadata: { uid, generation }, spec, status }) => ({
    uid,
    generation,
    spec,
    references: status.configReferences,
    progress: condition({ status }, 'Progressing'),
  });

  test('is taken over with nothing recreated or rolled out, and carries on from there', async () => {
    const { hub } = fleet;
    const crds = CUSTOM_KINDS.map((kind) => foreignCrd(kind, version));
    await hub.put(...crds);
    await join(hub, 'fleet', ['a', 'b']);
    const decisions = ['a', 'b'].map((clusterName) => ({ clusterName, reason: '' }));
    await hub.put(decision('fleet', { labels: { [`${o.CLUSTER}/placement`]: 'fleet' }, status: { decisions } }));
    const before = await Promise.all([
      establishTemplate('rendered', ['a', 'b']),
      establish('managed', WIDGETS, 'h1', ['a', 'b']),
      establishTemplate('hosted', ['a', 'b'], { [`${o.ADDON}/hosting-cluster-name`]: 'host' }),
    ]);
    const expectUntouched = async (objects) => {
      for (const object of objects) expect(essence(await hub.get(object))).toEqual(essence(object));
    };

    await fleet.startReplica('troupe', ['--controllers', 'addons']);
    await completed('rendered');
    await completed('managed');
    await hub.expectCondition(install('hosted', 'a'), 'Unmanaged', { reason: 'HostedModeUnsupported' });
    for (const cluster of ['a', 'b']) {
      await hub.expect(
        work('rendered', cluster),
        'is adopted',
        ({ metadata }) =>
          metadata.ownerReferences?.map(({ kind }) => kind).join() === 'ManagedClusterAddOn,ManagedCluster',
      );
    }
    await expectUntouched(before.flat());

    // A change of hash ends the adoption, at the add-on's own pace.
    await hub.put(template('hosted', '2'), template('rendered', '2'));
    await hub.expectCondition(install('rendered', 'b'), 'Configured', { status: 'False' });
    expect(versionIn(await hub.get(work('rendered', 'b')))).toBe('theirs');
    for (const cluster of ['a', 'b']) await applyAsAgent(hub, 'rendered', cluster, '2');
    await completed('rendered');

    // An add-on's own manager announces a new hash, and Troupe only passes it on.
    const references = [{ ...WIDGETS, desiredConfig: { name: 'managed', specHash: 'h2' } }];
    const status = {
      [DEFAULTS]: references,
      installProgressions: [{ name: 'fleet', namespace: 'default', configReferences: references }],
    };
    await hub.patch(served(o.addon('managed')), { status }, '/status');
    const given = await hub.expect(
      install('managed', 'a'),
      'has h2',
      (live) => live.status.configReferences[0].desiredConfig.specHash === 'h2',
    );
    expect(given.status.supportedConfigs).toEqual([WIDGETS]);
    await hub.expectCondition(install('managed', 'b'), 'Configured', { status: 'False' });
    await expectUntouched([...before[1].filter(({ kind }) => kind === 'ManifestWork'), ...before[2]]);
    for (const crd of crds) expect((await hub.get(crd)).metadata.generation).toBe(1);
  });
});
