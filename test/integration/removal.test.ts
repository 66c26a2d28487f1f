import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { LeaseKeeper } from '../../src/kube/lease-keeper.js';
import { LEASE_MS } from '../../src/kube/leases.js';
import { readHeldRemoval } from '../../src/operations/held-removal.js';
import { systemClock } from '../../src/system/clock.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { annotate, APPROVE, FaultyGate, FINALIZER, HELD, Subject, uidOf } from '../support/removal.js';

const GRACE_MS = 2000;
const flags = ['--removal-grace', `${GRACE_MS}ms`, '--removal-hold-count', '2', '--probe-interval', '1s'];
const fleet = useFleet({ flags, collecting: true });

const installed = (...args) => Subject.installed(fleet, ...args);
const relabel = (cluster) => fleet.register('elsewhere', [cluster]);

/** Takes a whole removal's time, grace included: a removal that began earlier would be over by its end. */
async function outlastARemoval(witness) {
  await witness.deselect();
  await witness.expectUninstalled();
}

/** A tenancy on the hub whose API has some of its methods replaced. */
function tenancyWith(replaced, options) {
  const api = new Proxy(fleet.hub.api, { get: (real, name) => replaced[name] ?? real[name].bind(real) });
  const log = pino({ enabled: false });
  return new LeaseKeeper({
    namespace: 'default',
    identity: 'ours',
    api: { within: () => api },
    clock: systemClock,
    log,
    ...options,
  });
}

/** A Placement whose decisions the test writes, over clusters that are not pushed to. */
async function decidedByHand(name, clusters, addon) {
  const annotations = { [`${o.CLUSTER}/experimental-scheduling-disable`]: 'true' };
  await fleet.hub.put(...clusters.flatMap((each) => [o.namespace(each), o.managedCluster(each)]));
  await fleet.hub.put(o.placement(name, {}, { annotations }));
  const decide = (names) =>
    fleet.hub.put(
      o.manifest(`${o.CLUSTER}/v1beta1`, 'PlacementDecision', `default/${name}-decision-1`, {
        labels: { [`${o.CLUSTER}/placement`]: name },
        status: { decisions: names.map((clusterName) => ({ clusterName, reason: '' })) },
      }),
    );
  await decide(clusters);
  await fleet.publish(name, [o.marker(name)], addon);
  return decide;
}

describe.concurrent('one hub, many add-ons', () => {
  describe('by selection', () => {
    test('an install is not removed before its grace is over', async () => {
      const subject = await installed('grace', 1);
      const began = performance.now();
      await subject.deselect();
      await subject.expectUninstalled();
      expect(performance.now() - began).toBeGreaterThanOrEqual(GRACE_MS);
    });

    test("nothing is removed until the decisions add up to the Placement's count", async () => {
      const { hub } = fleet;
      const [witness, decide] = await Promise.all([installed('sum-witness', 1), decidedByHand('sum', ['s-a', 's-b'])]);
      const count = (n) => hub.patch(o.placement('sum'), { status: { numberOfSelectedClusters: n } }, '/status');
      const { uid } = (await hub.expect(o.install('sum', 's-b'))).metadata;
      await count(2);
      await decide(['s-a']);
      await hub.expectCondition(o.addon('sum'), 'Ready', { reason: 'WaitingForDecisions' });
      await outlastARemoval(witness);
      expect(await uidOf(hub, o.install('sum', 's-b'))).toBe(uid);
      await count(1);
      await hub.expectGone(o.install('sum', 's-b'));
    });

    test('a missing Placement holds the removal until that very hold is approved', async () => {
      const subject = await installed('lost', 1);
      await fleet.hub.delete(subject.placement);
      const first = await subject.held();
      expect(await subject.event(/^RemovalHeld/)).toMatch(new RegExp(`default/lost is missing.*${APPROVE}=${first}$`));
      await subject.select('lost');
      await subject.lifted();
      await subject.approve(first);

      await fleet.hub.expect(subject.installs[0], 'is kept', (live) => !condition(live, 'Removing'));
      await fleet.hub.delete(subject.placement);
      const second = await subject.held();
      expect(second).not.toBe(first);
      await subject.expectUntouched();
      await subject.approve(second);
      await subject.expectUninstalled();
      expect((await subject.lifted()).metadata.annotations).not.toHaveProperty([APPROVE]);
    });

    test('a missing Placement does not hold what another one selected', async () => {
      const subject = new Subject(fleet, 'other');
      await fleet.register('other', subject.clusters);
      await fleet.publish('other', [o.marker('other')], { placements: ['other', 'never-made'] });
      await fleet.available('other', subject.clusters);
      await subject.deselect();
      await subject.expectUninstalled();
    });

    test('a mass removal is held, stays held as it shrinks, and is lifted by mending the selector', async () => {
      const subject = await installed('mass', 3);
      await subject.select('typo');
      const all = await subject.held();
      await fleet.register('typo', subject.clusters.slice(1));
      await fleet.hub.expect(subject.installs[2], 'is kept', (live) => !condition(live, 'Removing'));
      await fleet.hub.expect(subject.addon, 'has a new hold', (live) => live.metadata.annotations[HELD] !== all);
      expect(await subject.held([subject.installs[0]])).toMatch(/^many-/);
      await fleet.register('typo', subject.clusters);
      await subject.lifted();
      await subject.expectUntouched();
    });

    test('a selector that selects nothing is held, even for one cluster', async () => {
      const subject = await installed('typo-one', 1);
      await subject.select('tpyo');
      const id = await subject.held();
      await subject.event(/default\/typo-one selects no cluster/);
      expect((await readHeldRemoval(fleet.hub.api, 'typo-one')).why).toMatch(/default\/typo-one selects no cluster/);
      await subject.expectUntouched();
      await subject.approve(id);
      await subject.expectUninstalled();
    });

    test('a selector that picks as many other clusters is held', async () => {
      const subject = await installed('swap', 2);
      await fleet.register('swapped', ['swapped-0', 'swapped-1', 'swapped-2']);
      await fleet.hub.expectCondition(o.placement('swapped'), 'PlacementSatisfied');
      await subject.select('swapped');
      await fleet.available('swap', ['swapped-0']);
      await subject.held();
      await subject.expectUntouched();
    });

    test('removals that trickle in add up to a hold', async () => {
      const subject = await installed('drip', 3);
      await relabel(subject.clusters[0]);
      await fleet.hub.expectGone(subject.installs[0]);
      await relabel(subject.clusters[1]);
      await subject.approve(await subject.held([subject.installs[1]]));
      await fleet.hub.expectGone(subject.installs[1]);
      expect(await subject.markers()).toEqual([undefined, undefined, subject.original[2]]);
    });

    test('an approval that was given while the objects were to stay does not delete them', async () => {
      const subject = await installed('shown', 1, { annotations: { 'troupe.dev/keep-on-removal': 'true' } });
      await subject.select('nothing');
      const shown = await subject.held();
      await annotate(fleet.hub, subject.addon, { 'troupe.dev/keep-on-removal': null, [APPROVE]: shown });
      await fleet.hub.expect(
        subject.addon,
        'has a new hold',
        ({ metadata }) => ![shown, undefined].includes(metadata.annotations[HELD]),
      );
      await subject.expectUntouched();
    });

    test('with keep-on-removal the install goes and its objects stay', async () => {
      const subject = await installed('keep', 1, { annotations: { 'troupe.dev/keep-on-removal': 'true' } });
      await subject.deselect();
      await fleet.hub.expectGone(subject.installs[0]);
      await subject.expectUntouched();
      await subject.event(/^LeftBehind: .*keep-0.*keep-on-removal/);
    });

    test('for a cluster that is away the grace starts when it is back', async ({ onTestFinished }) => {
      const { hub, member } = fleet;
      const gate = await FaultyGate.before(member, 'away');
      onTestFinished(() => gate.close());
      const [subject, witness] = [new Subject(fleet, 'away'), await installed('away-witness', 1)];
      await hub.put(o.remoteSecret('away-0', { 'away-0': gate.kubeconfig }, { group: 'away' }));
      await subject.select('away');
      await fleet.publish('away', [o.marker('away')]);
      await fleet.available('away', subject.clusters);
      gate.fail(/./);
      await hub.expectCondition(o.managedCluster('away-0'), 'ManagedClusterConditionAvailable', { status: /[^e]$|se/ });
      await subject.deselect();
      await hub.expectCondition(subject.installs[0], 'Removing', { reason: 'ClusterOffline' });
      await outlastARemoval(witness);
      expect((await hub.get(subject.installs[0])).metadata.deletionTimestamp).toBeUndefined();
      const back = performance.now();
      gate.fail();
      await subject.expectUninstalled();
      expect(performance.now() - back).toBeGreaterThanOrEqual(GRACE_MS);
    });
  });

  describe('by deleting', () => {
    test.for(['Background', 'Foreground'])('a large add-on deleted in the %s is held', async (propagationPolicy) => {
      const subject = await installed(propagationPolicy.toLowerCase(), 3);
      await fleet.hub.delete(subject.addon, { propagationPolicy });
      for (const install of propagationPolicy === 'Foreground' ? subject.installs : []) {
        await fleet.hub.expect(install, 'is collected', (live) => live.metadata.deletionTimestamp);
      }
      const id = await subject.held();
      await subject.expectUntouched();
      await subject.approve(id);
      await subject.expectUninstalled();
      await fleet.hub.expectGone(subject.addon);
    });

    test('kubectl says why the deletion of a large or a paused add-on is going to wait', async () => {
      const [large, paused] = await Promise.all([installed('warned', 3), installed('warned-paused', 1)]);
      await annotate(fleet.hub, paused.addon, { 'troupe.dev/paused': 'true' });
      const warningOn = async ({ name }) => {
        const args = ['--kubeconfig', fleet.hub.file, '--cache-dir', fleet.lab.folder, 'delete', '--dry-run=server'];
        return (await promisify(execFile)(fleet.lab.programs.kubectl, [...args, 'clustermanagementaddon', name]))
          .stderr;
      };
      await until('it warns of the hold', async () => /troupe approve warned/.test(await warningOn(large)));
      await until('it warns of the pause', async () => /troupe rollout resume/.test(await warningOn(paused)));
      await fleet.hub.delete(paused.addon);
      await fleet.hub.expectCondition(paused.addon, 'Ready', { reason: 'Deleting', message: /is paused/ });
      await paused.event(/^DeletionWaiting: .*troupe rollout resume warned-paused/);
    });

    test('an add-on deleted with --cascade=orphan withdraws nothing, and is adopted again', async () => {
      const subject = await installed('orphan', 2);
      const uid = await uidOf(fleet.hub, subject.installs[0]);
      await fleet.hub.delete(subject.addon, { propagationPolicy: 'Orphan' });
      await fleet.hub.expectGone(subject.addon);
      for (const install of subject.installs) {
        await fleet.hub.expect(install, 'is released', (live) => !live.metadata.finalizers);
      }
      await subject.expectUntouched();
      await fleet.hub.put(subject.addon);
      const adopted = await fleet.hub.expect(subject.installs[0], 'is owned', (live) => live.metadata.ownerReferences);
      expect(adopted.metadata).toMatchObject({ uid, finalizers: [FINALIZER] });
    });

    test('a selected install that is deleted comes back, and its objects never go', async () => {
      const subject = await installed('again', 1);
      const { uid } = (await fleet.hub.delete(subject.installs[0])).metadata;
      await fleet.hub.expect(subject.installs[0], 'is new', (live) => live.metadata.uid !== uid);
      await fleet.available('again', subject.clusters);
      await subject.expectUntouched();
    });

    test('a Manual add-on delivers the installs that users make, and withdraws those that they delete', async () => {
      const subject = await installed('manual', 1, { placements: [] });
      const { ownerReferences } = (await fleet.hub.get(subject.installs[0])).metadata;
      expect(ownerReferences).toMatchObject([{ uid: await uidOf(fleet.hub, subject.addon), controller: true }]);
      await fleet.hub.delete(subject.installs[0]);
      await subject.expectUninstalled();
    });

    test.for([
      ['selected', {}],
      ['manual', { placements: [] }],
    ])("deleting a cluster's namespace withdraws no %s install, paused or not", async ([name, options]) => {
      const subject = await installed(`ns-${name}`, 1, options);
      await annotate(fleet.hub, subject.addon, { 'troupe.dev/paused': 'true' });
      const namespace = o.namespace(subject.clusters[0]);
      const { uid } = (await fleet.hub.delete(namespace)).metadata;
      await fleet.hub.expect(namespace, 'is made again', (live) => live.metadata.uid !== uid);
      await subject.expectUntouched();
    });

    test('deleting a ManagedCluster, and so the labels that were put on it, uninstalls nothing', async () => {
      const subject = await installed('record', 1);
      const cluster = o.managedCluster(subject.clusters[0]);
      await fleet.hub.patch(cluster, { metadata: { labels: { byHand: 'yes' } } });
      await fleet.hub.put(o.placement('record', o.selecting({ byHand: 'yes' })));
      await fleet.hub.delete(cluster);
      await subject.held();
      await subject.event(/restored or made again/);
      await fleet.hub.patch(cluster, { metadata: { labels: { byHand: 'yes' } } });
      await subject.lifted();
      await subject.expectUntouched();
    });

    test('forgetting clusters uninstalls nothing, holds nothing, and keeps their namespaces', async () => {
      const subject = await installed('forget', 3);
      for (const cluster of subject.clusters) await fleet.hub.delete(o.remoteSecret(cluster));
      for (const cluster of subject.clusters) await fleet.hub.expectGone(o.managedCluster(cluster));
      for (const install of subject.installs) expect(await fleet.hub.get(install)).toBeUndefined();
      expect((await fleet.hub.get(o.namespace('forget-0'))).status.phase).toBe('Active');
      expect(await fleet.hub.eventsAbout(subject.addon)).not.toContainEqual(expect.stringMatching(/^RemovalHeld/));
      await subject.event(/^LeftBehind: Removed from forget-1, .*objects of forget stay.*forgotten/);
      await subject.expectUntouched();
    });
  });

  test('a deployment takes over from one whose Lease is abandoned, even in another namespace', async (context) => {
    const { hub } = fleet;
    const fields = { labels: { 'app.kubernetes.io/managed-by': 'troupe' }, spec: { holderIdentity: 'the old one' } };
    const abandoned = await hub.put(o.manifest('coordination.k8s.io/v1', 'Lease', 'default/troupe-spare', fields));
    let skippedMs = 0;
    const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
    const scope = { namespace: 'troupe-system', controllers: ['spare'], identity: 'the new one' };
    const leaseKeeper = new LeaseKeeper({ ...scope, api: hub.api, clock, log: pino({ enabled: false }) });
    const ending = new AbortController();
    const keeping = leaseKeeper.keep(ending.signal);
    context.onTestFinished(() => (ending.abort(), keeping));
    await until('it waits', () => leaseKeeper.problem.endsWith('default/troupe-spare is held by the old one'));
    skippedMs = LEASE_MS;
    await until('it takes over', () => leaseKeeper.held);
    expect(await hub.get(abandoned)).toBeUndefined();
  });

  test.for([
    ['a sibling', 'ours', true],
    ['a rival', 'theirs', false],
  ])('a renewal that %s gets ahead of counts only if the Lease is still ours', async ([, holder, counts]) => {
    const { hub } = fleet;
    const lease = (spec) => o.manifest('coordination.k8s.io/v1', 'Lease', `default/troupe-${holder}`, { spec });
    await hub.put(lease({ holderIdentity: 'ours' }));
    const ending = new AbortController();
    const patch = async (...args) => {
      await hub.put(lease({ holderIdentity: holder, leaseTransitions: 1 }));
      ending.abort();
      return hub.api.patch(...args);
    };
    const leaseKeeper = tenancyWith({ patch }, { controllers: [holder] });
    await leaseKeeper.keep(ending.signal);
    expect(leaseKeeper.held).toBe(counts);
  });

  test('each read of the Leases is reported, with its time or as failed', async () => {
    const [ending, reads] = [new AbortController(), []];
    const list = (...args) => (reads.length > 0 ? fleet.hub.api.list(...args) : Promise.reject(new Error('away')));
    const onRead = (ms) => reads.push(ms) === 2 && ending.abort();
    await tenancyWith({ list }, { controllers: ['timed'], onRead }).keep(ending.signal);
    expect(reads.slice(0, 2)).toEqual(['failed', expect.any(Number)]);
  });

  describe('installing', () => {
    test("an install follows its cluster's add-on annotations, and keeps any others", async () => {
      const { hub } = fleet;
      const [key, cluster, install] = [`${o.ADDON}/zone`, o.managedCluster('noted'), o.install('noted', 'noted')];
      await decidedByHand('noted', ['noted']);
      await hub.expect(install);
      await annotate(hub, install, { mine: 'stays' });
      await annotate(hub, cluster, { [key]: 'a', unrelated: 'x' });
      await hub.expect(install, 'has it', (live) => live.metadata.annotations[key] === 'a');
      await annotate(hub, cluster, { [key]: null });
      const { metadata, spec } = await hub.expect(install, 'lacks it', (live) => !live.metadata.annotations[key]);
      expect(Object.keys(metadata.annotations).filter((name) => !name.startsWith('troupe.dev/'))).toEqual(['mine']);
      expect(spec).toEqual({});
    });

    test('a self-managed add-on gets no install, and those that it has are left alone', async () => {
      const { hub } = fleet;
      const witness = await installed('self-witness', 1);
      await decidedByHand('self', ['self-a'], { annotations: { [`${o.ADDON}/lifecycle`]: 'self' } });
      const own = await hub.put(o.install('self', witness.clusters[0]));
      await outlastARemoval(witness);
      expect(await hub.get(own)).toEqual(own);
      expect(await hub.get(o.install('self', 'self-a'))).toBeUndefined();
    });

    test("one cluster's error stops no other and is shown, and a late cluster is served when it comes", async () => {
      const { hub } = fleet;
      await hub.put(o.managedCluster('late-no-namespace'), o.namespace('late-no-record'));
      const decide = await decidedByHand('late', ['late-first']);
      await decide(['late-first', 'late-no-namespace', 'late-no-record']);
      await hub.expect(o.install('late', 'late-first'));
      await hub.expectCondition(o.addon('late'), 'Ready', { reason: 'Failing', message: /late-no-namespace.*found/ });
      expect(await hub.get(o.install('late', 'late-no-record'))).toBeUndefined();
      await hub.put(o.namespace('late-no-namespace'), o.managedCluster('late-no-record'));
      for (const cluster of ['late-no-namespace', 'late-no-record']) await hub.expect(o.install('late', cluster));
      await until('the error is cleared', async () => {
        return condition(await hub.get(o.addon('late')), 'Ready').reason !== 'Failing';
      });
    });
  });
});
