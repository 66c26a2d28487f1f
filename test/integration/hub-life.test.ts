import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { CRD_REVISION, CRD_REVISION_ANNOTATION, crdOf } from '../../src/resources/crd.js';
import { Crds } from '../../src/resources/core.js';
import { PlacementScores } from '../../src/resources/ocm/placement.js';
import { ManifestWorks } from '../../src/resources/ocm/work.js';
import { DeploymentConfigs } from '../../src/resources/ocm/configs.js';
import { CRD_NAMES } from '../support/crds.js';
import { CLI, condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { crd, FaultyGate, FINALIZER, HELD, logOf, Subject, uidOf } from '../support/removal.js';

// One hub from its first day to its last, so the groups of tests run in this order.

const fleet = useFleet({ replicas: 0, redis: true });
const FLAGS = ['--removal-grace', '500ms', '--removal-hold-count', '2'];
const KEEP = { annotations: { 'troupe.dev/keep-on-removal': 'true' } };
const lease = o.manifest('coordination.k8s.io/v1', 'Lease', 'troupe-system/troupe-addons');
let gate;
let running = [];
let started = 0;

beforeAll(async () => void (gate = await FaultyGate.before(fleet.hub, 'gate')));
afterAll(() => gate?.close());
afterEach(async () => {
  gate.fail();
  await stop();
  // Replicas that share a Redis leave their Leases to expire.
  for (const { metadata } of await fleet.hub.list(lease)) {
    if (metadata.name.startsWith('troupe-')) await fleet.hub.delete({ ...lease, metadata });
  }
});

async function launch(...flags) {
  const replica = await fleet.lab.startReplica(`replica-${started++}`, gate, [...FLAGS, ...flags]);
  running.push(replica);
  return replica;
}

const start = async (...flags) => fleet.lab.ready(await launch(...flags));
const startShared = () => start('--redis', fleet.redis.url);
const installed = (...args) => Subject.installed(fleet, ...args);
const readiness = async (replica) => (await fetch(`${replica.url}/readyz`)).text();
const release = () => promisify(execFile)(process.execPath, [CLI, 'release', '--kubeconfig', fleet.hub.file]);

async function stop(replicas = running) {
  running = running.filter((each) => !replicas.includes(each));
  await Promise.all(replicas.map(({ child }) => child.stop('SIGTERM')));
}

let collector;

/** Gives the hub its CRDs, a binding and a garbage collector, unless it has them. */
async function furnish() {
  if (collector) return;
  if ((await fleet.hub.list(crd('any'))).length < CRD_NAMES.length) await stop([await start()]);
  await fleet.hub.put(o.binding('global'));
  collector = fleet.lab.startControllerManager(fleet.hub);
}

/** Removing a canary takes every kind of actor and a whole grace, so what was going to happen has by then. */
async function outlast(canary) {
  await canary.select('nothing');
  await canary.approve(await canary.held());
  await fleet.hub.expectGone(canary.installs[0]);
}

/** From now on: resolves with the writes to the hub, a canary's aside, and the number of writes to the member. */
async function countingWrites() {
  const [onHub, onMember] = [gate.writes.length, await fleet.member.writes()];
  return async () => ({
    hub: gate.writes.slice(onHub).filter((line) => !line.includes('canary')),
    member: (await fleet.member.writes()) - onMember,
  });
}
const NO_WRITES = { hub: [], member: 0 };

const reportsOf = (observer) =>
  logOf(observer)
    .filter(({ msg }) => msg === 'would write')
    .map(({ verb, kind, object }) => `${verb} ${kind} ${object}`);
const reported = (observer, report) => until(`"${report}" is reported`, () => reportsOf(observer).includes(report));

/** What an observer reports during the time that it takes to follow an add-on which it has never seen. */
async function reportsDuring(observer, name) {
  const before = reportsOf(observer).length;
  await fleet.deliver(name, [o.marker(name)]);
  await reported(observer, `apply ConfigMap default/${name}-${name}`);
  await reported(observer, `update status ClusterManagementAddOn ${name}`);
  return reportsOf(observer)
    .slice(before)
    .filter((report) => !report.includes(name) && !/Secret troupe-system\/revision-|ManagedClusterSet /.test(report));
}

describe('an empty hub', () => {
  test('an observer imagines the CRDs and what follows from them, and writes nothing', async () => {
    const { hub, member } = fleet;
    await hub.put(o.namespace('troupe-system'), o.remoteSecret('first', { first: member.kubeconfig() }));
    const writes = await countingWrites();
    const observer = await start('--observe-only');
    await reported(observer, 'update status ManagedCluster first');
    const creations = CRD_NAMES.map((name) => `create CustomResourceDefinition ${name}`);
    for (const creation of creations) await reported(observer, creation);
    const reports = reportsOf(observer).filter((report) => report.startsWith('create CustomResourceD'));
    expect(reports.sort()).toEqual(creations);
    expect(await writes()).toEqual(NO_WRITES);
    expect(await hub.get(lease)).toBeUndefined();
  });

  test("CRDs are installed, Troupe's older ones upgraded, and newer ones and anyone else's left alone", async () => {
    const { hub } = fleet;
    const put = (kind, annotations) => {
      const { metadata, spec } = crdOf(kind);
      const versions = spec.versions.map((version) => ({ ...version, additionalPrinterColumns: undefined }));
      return hub.api.create(Crds, { metadata: { name: metadata.name, annotations }, spec: { ...spec, versions } });
    };
    const revision = (n) => ({ [CRD_REVISION_ANNOTATION]: String(n) });
    const [older, ...untouchable] = await Promise.all([
      put(ManifestWorks, revision(CRD_REVISION - 1)),
      put(PlacementScores, revision(CRD_REVISION + 1)),
      put(DeploymentConfigs, {}),
    ]);
    await start();
    const upgraded = await hub.expect(crd(older.metadata.name), 'is upgraded', (live) => live.metadata.generation > 1);
    expect(upgraded.metadata.annotations).toEqual(crdOf(ManifestWorks).metadata.annotations);
    // Readiness does not wait for the optional ones.
    for (const name of CRD_NAMES) await hub.expect(crd(name));
    expect(await hub.list(crd('any'))).toHaveLength(CRD_NAMES.length);
    for (const { metadata } of untouchable) {
      const live = (await hub.get(crd(metadata.name))).metadata;
      expect([live.generation, live.annotations]).toEqual([1, metadata.annotations]);
    }
  });
});

describe('a hub in use', () => {
  beforeAll(furnish);

  test('a rolling restart and a full one write nothing, and a hold outlives both', async () => {
    const old = await Promise.all([startShared(), startShared()]);
    const [steady, held, ...canaries] = await Promise.all([
      installed('steady', 2),
      installed('held', 3),
      installed('canary-a', 1, KEEP),
      installed('canary-b', 1, KEEP),
      installed('canary-c', 1, KEEP),
    ]);
    await held.select('typo');
    const id = await held.held();
    await fleet.hub.expectCondition(held.addon, 'Ready', { reason: 'RemovalHeld' });
    await outlast(canaries[0]);

    const writes = await countingWrites();
    for (const replica of old) {
      await startShared();
      await stop([replica]);
    }
    await outlast(canaries[1]);
    await stop();
    await startShared();
    await outlast(canaries[2]);
    expect(await writes()).toEqual(NO_WRITES);
    await Promise.all([steady.expectUntouched(), held.expectUntouched()]);
    await held.approve(id);
    await held.expectUninstalled();
  });

  test('a second deployment waits and says why, in any namespace, and release refuses to run', async () => {
    const first = await start();
    const [twin, neighbour] = await Promise.all([launch(), launch('--namespace', 'elsewhere')]);
    const refusal = expect(release()).rejects.toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/stop every replica first/),
    });
    for (const rival of [twin, neighbour]) {
      const why = /another deployment runs this controller: the Lease troupe-system\/troupe-addons is held by replica/;
      await until('it says why', async () => why.test(await readiness(rival)));
    }
    await refusal;
    expect(await fleet.hub.get(o.namespace('elsewhere'))).toBeUndefined();
    expect((await fleet.hub.get(o.addon('steady'))).metadata.finalizers).toEqual([FINALIZER]);
    await stop([neighbour]);
    await stop([first]);
    await fleet.lab.ready(twin);
  });

  test('a hub that cannot be read deletes nothing, across a restart too, and a condition names the error', async () => {
    await start();
    const [subject, canary] = await Promise.all([installed('unread', 2), installed('canary-d', 1, KEEP)]);
    gate.fail(/^GET \S+\/(managedclusters|placementdecisions)\?/);
    await fleet.hub.expectCondition(subject.addon, 'Ready', { reason: 'HubUnreadable', message: /injected fault/ });
    await stop();
    const writes = await countingWrites();
    const replica = await launch();
    await until('it says why', async () => /not synced: .*injected fault/.test(await readiness(replica)));
    gate.fail();
    await fleet.hub.expectCondition(subject.addon, 'Ready');
    await outlast(canary);
    expect((await writes()).hub.filter((line) => line.startsWith('DELETE'))).toEqual([]);
    await subject.expectUntouched();
  });

  test('a cluster is forgotten while Troupe is down, and with the guard off nothing is held', async () => {
    const { hub } = fleet;
    await start();
    const [forgotten, unguarded] = await Promise.all([installed('down', 2), installed('unguarded', 3)]);
    await stop();
    await hub.delete(o.remoteSecret('down-0'));
    // As if Troupe had stopped just after marking this one, and its Secret had come back since.
    const returning = o.managedCluster('down-1');
    const marked = await hub.patch(returning, { metadata: { annotations: { 'troupe.dev/forgotten': 'true' } } });
    await hub.delete(unguarded.placement);

    await start('--removal-guard', 'off');
    await hub.expectGone(o.managedCluster('down-0'));
    expect(await hub.get(forgotten.installs[0])).toBeUndefined();
    await hub.expect(returning, 'is registered anew', (live) => live.metadata.uid !== marked.metadata.uid);
    await fleet.available('down', ['down-1']);
    await forgotten.expectUntouched();
    await unguarded.expectUninstalled();
  });

  test('an observer reports nothing where all is well, and every write of a change, and sends none', async () => {
    const { hub } = fleet;
    await start();
    const [subject, canary] = await Promise.all([installed('seen', 2), installed('canary-e', 1, KEEP)]);
    await outlast(canary);
    await hub.expectCondition(canary.addon, 'Ready', { reason: 'NoClusters' });
    await stop();

    const writes = await countingWrites();
    const observer = await start('--observe-only');
    await reportsDuring(observer, 'imagined-a');
    expect(reportsOf(observer).filter((report) => !/imagined-a|revision-|ManagedClusterSet /.test(report))).toEqual([]);
    await fleet.register('unseen', ['seen-0']);
    await reported(observer, 'delete ManagedClusterAddOn seen-0/seen');
    await reported(observer, 'delete ConfigMap default/seen-seen-0');
    await reportsDuring(observer, 'imagined-b');
    // An add-on's status is written at intervals, so its last write may come late.
    const trailing = /imagined-b|^update status ClusterManagementAddOn (seen|imagined-a)$/;
    const later = await reportsDuring(observer, 'imagined-c');
    expect(later.filter((report) => !trailing.test(report))).toEqual([]);
    expect(await writes()).toEqual(NO_WRITES);
    await subject.expectUntouched();
    await fleet.register('seen', ['seen-0']);
  });
});

describe('a hub restored from a backup', () => {
  beforeAll(furnish);

  /** In the order in which they are lost, so that the garbage collector has nothing to do. */
  const partsOf = ({ name, clusters, installs, addon, placement }) => ({
    installs,
    addon: [addon],
    template: [o.template(name, [])],
    decisions: [o.manifest(`${o.CLUSTER}/v1beta1`, 'PlacementDecision', `default/${name}-decision-1`)],
    placement: [placement],
    clusters: clusters.map((cluster) => o.managedCluster(cluster)),
    secrets: clusters.map((cluster) => o.remoteSecret(cluster)),
  });

  /** Takes the subject's objects off the hub, and resolves with them as a backup holds them: no uid and no status. */
  async function lose(subject, { owners }) {
    const backup = {};
    for (const [part, objects] of Object.entries(partsOf(subject))) {
      backup[part] = [];
      for (const object of objects) {
        const live = await fleet.hub.get(object);
        const { name, namespace, labels, annotations, finalizers, ownerReferences } = live.metadata;
        const metadata = { name, namespace, labels, annotations, finalizers, ...(owners && { ownerReferences }) };
        backup[part].push({ ...live, metadata, status: undefined });
        await fleet.hub.patch(object, { metadata: { finalizers: null } });
        await fleet.hub.delete(object);
      }
    }
    return backup;
  }

  test('uninstalls nothing, whatever the order, and an observer sees that first', async () => {
    const { hub } = fleet;
    const cases = [
      { name: 'at-once', owners: false, early: 'secrets clusters placement decisions template addon installs' },
      { name: 'no-placement', owners: false, early: 'secrets clusters template addon installs', held: true },
      { name: 'no-cluster', owners: false, early: 'installs addon placement template', held: true },
      { name: 'no-addon', owners: false, early: 'installs secrets placement' },
      { name: 'stale-owner', owners: true, early: 'installs decisions addon secrets clusters placement' },
      { name: 'stale-alone', owners: true, early: 'addon installs secrets clusters' },
    ];
    await start();
    const canary = await installed('canary-f', 1, KEEP);
    await Promise.all(cases.map(async (each) => (each.subject = await installed(each.name, 1))));
    await stop();
    await Promise.all(cases.map(async (each) => (each.backup = await lose(each.subject, each))));
    const restore = (when) =>
      Promise.all(
        cases.map(async ({ backup, early }) => {
          const first = early.split(' ');
          const parts = when === 'early' ? first : Object.keys(backup).filter((part) => !first.includes(part));
          // Troupe may make an object of the same name at the same moment.
          for (const object of parts.flatMap((part) => backup[part])) {
            await hub.put(object).catch((error) => expect(error.code).toBe(409));
          }
        }),
      );
    await restore('early');

    const writes = await countingWrites();
    const observer = await start('--observe-only');
    await reported(observer, 'update status ManagedClusterAddOn at-once-0/at-once');
    await reported(observer, 'update status ManagedClusterAddOn no-placement-0/no-placement');
    await reportsDuring(observer, 'imagined-d');
    expect(reportsOf(observer).filter((report) => report.startsWith('delete ConfigMap'))).toEqual([]);
    expect(await writes()).toEqual(NO_WRITES);
    await stop();

    await start();
    for (const { subject } of cases.filter(({ held }) => held)) {
      await hub.expect(subject.addon, 'is held', (live) => live.metadata.annotations[HELD]);
    }
    await outlast(canary);
    await restore('late');
    for (const { name, subject } of cases) {
      await fleet.available(name, subject.clusters);
      await subject.lifted();
      await subject.expectUntouched();
    }
  });
});

describe('removing Troupe', () => {
  beforeAll(furnish);

  const markers = async () =>
    (await fleet.member.list(o.configMap('any'))).map(({ metadata }) => [metadata.uid, metadata.resourceVersion]);

  test("deleting the add-ons' CRD uninstalls nothing and is not kept waiting, not even by a hold", async () => {
    const { hub } = fleet;
    await start();
    const held = await installed('doomed', 3);
    await hub.delete(held.addon);
    await held.held();
    await hub.expectCondition(held.addon, 'Ready', { reason: 'RemovalHeld' });
    const [before, uid] = [await markers(), await uidOf(hub, held.installs[0])];
    const definition = crd(`clustermanagementaddons.${o.ADDON}`);
    await hub.delete(definition);
    await hub.expectGone(definition);
    expect(await markers()).toEqual(before);
    const { metadata } = await hub.get(held.installs[0]);
    expect([metadata.uid, metadata.finalizers, metadata.ownerReferences]).toEqual([uid, undefined, undefined]);
  });

  test('the documented procedure leaves the member as it is and no finalizer behind', async () => {
    const { hub, member } = fleet;
    await start();
    const subject = await installed('last', 2);
    await stop();
    const bucket = o.manifest('seaweed.seaweedfs.com/v1', 'Bucket', 'default/photos', {
      spec: { clusterRef: { name: 'store' } },
    });
    await hub.put(bucket);
    await hub.patch(bucket, { metadata: { finalizers: ['seaweed.seaweedfs.com/bucket-protection'] } });
    const before = await member.writes();
    // Even if the CRDs were deleted too early, and are waiting for the finalizers.
    await hub.delete(crd(`managedclusteraddons.${o.ADDON}`));
    await hub.expect(subject.installs[0], 'is being deleted', (live) => live.metadata.deletionTimestamp);

    expect((await release()).stdout).toMatch(/Released 2 managedclusteraddons.\nReleased 1 clustermanagementaddons/);
    expect(condition(await hub.get(subject.addon), 'Ready').status).toBe('True');
    await hub.kubectl(['delete', 'crd', '-l', 'app.kubernetes.io/managed-by=troupe', '--timeout=30s']);
    expect((await release()).stdout).toMatch(/Released 0 managedclusteraddons.\nReleased 0 /);
    expect(await member.writes()).toBe(before);
    await subject.expectUntouched();
  });
});
