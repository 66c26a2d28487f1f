import { expect, test } from 'vitest';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ members: 2, replicas: 2, flags: ['--removal-grace', '1s'] });

test.concurrent('an add-on is on exactly the clusters that its Placement selects, and follows it', async () => {
  const { hub, members } = fleet;
  await fleet.register('move', ['east'], members[0]);
  await fleet.register('idle', ['west'], members[1]);
  await fleet.publish('move', [o.configMap('default/move', { on: '{{CLUSTER_NAME}}' })]);
  await fleet.available('move', ['east']);
  expect((await members[0].get(o.configMap('default/move'))).data).toEqual({ on: 'east' });
  expect(await members[1].get(o.configMap('default/move'))).toBeUndefined();

  await fleet.register('idle', ['east'], members[0]);
  await fleet.register('move', ['west'], members[1]);
  await hub.expectGone(o.install('move', 'east'));
  expect(await members[0].get(o.configMap('default/move'))).toBeUndefined();
  expect((await members[1].expect(o.configMap('default/move'))).data).toEqual({ on: 'west' });
});

test.concurrent('kubectl shows the state of clusters and installs', async () => {
  await fleet.hub.expectCondition(await fleet.deliver('columns', [o.marker('columns')]), 'Available');
  expect(await fleet.hub.kubectl(['get', 'managedclusters', 'columns'])).toMatch(
    /columns +True +ManagedClusterAvailable +v1\.\d+\S* +https:/,
  );
  expect(await fleet.hub.kubectl(['get', 'managedclusteraddons', '-A'])).toMatch(
    /columns +columns +True +True +Completed/,
  );
});

test.concurrent('a v1alpha1 add-on works as written, and reads back in both versions', async () => {
  const { hub, member } = fleet;
  const spec = {
    supportedConfigs: [{ group: o.ADDON, resource: 'addontemplates', defaultConfig: { name: 'alpha' } }],
    installStrategy: { type: 'Placements', placements: [{ name: 'alpha', namespace: 'default' }] },
  };
  const addon = o.manifest(`${o.ADDON}/v1alpha1`, 'ClusterManagementAddOn', 'alpha', { spec });
  await fleet.register('alpha', ['alpha']);
  await hub.put(o.template('alpha', [o.marker('alpha')]), addon);
  await member.expect(o.markerOn('alpha', 'alpha'));
  await hub.expectCondition(addon, 'Ready');
  expect((await hub.get(addon)).status.defaultconfigReferences[0].desiredConfig.name).toBe('alpha');
  expect((await hub.get(o.addon('alpha'))).status.defaultConfigReferences[0].desiredConfig.name).toBe('alpha');
});

test('two replicas share the clusters', async () => {
  const names = Array.from({ length: 20 }, (_, i) => `share-${i}`);
  await fleet.register('share', names);
  await fleet.publish('share', [o.marker('share')]);
  await fleet.available('share', names);
  const total = (await fleet.hub.list(o.managedCluster('any'))).length;
  const counts = await until('every cluster has one actor', async () => {
    const each = await Promise.all(fleet.replicas.map((replica) => fleet.actorsOn(replica, 'cluster')));
    return each[0] + each[1] === total && each;
  });
  expect(Math.min(...counts)).toBeGreaterThanOrEqual(0.8 * (total / 2));
});
