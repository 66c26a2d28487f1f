import { cpSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { historyOf } from '../../src/domain/rollout/history.js';
import { requestSync } from '../../src/operations/source-sync.js';
import { join } from '../support/agent-clusters.js';
import { chartAddon, chartObject, ChartShop, HELM, hook, USABLE } from '../support/charts.js';
import { runCli } from '../support/cli.js';
import * as d from '../support/delivery.js';
import { condition, until, useFleet } from '../support/fleet.js';
import { GitServer } from '../support/git.js';
import * as o from '../support/objects.js';
import { Registry } from '../support/registry.js';
import { sourceAddon, sourceObject } from '../support/sources.js';
import { WorkAgent } from '../support/work-agent.js';

const fleet = useFleet({ members: 2, flags: ['--helm', HELM] });
const [server, shop] = [new GitServer(), new ChartShop()];
beforeAll(() => Promise.all([server.open(), shop.open()]));
afterAll(() => Promise.all([server.close(), shop.close()]));

const troupe = (...args) => runCli([...args, '--kubeconfig', fleet.hub.file]);
const isReady = (name, reason) => fleet.hub.expectCondition(o.addon(name), 'Ready', { reason });
const whyNot = async (name, reason) => (await isReady(name, reason)).message;
const subjectsOf = async (name) =>
  historyOf(await fleet.hub.get(o.addon(name))).map(({ commits }) => commits?.[0].subject);
const has = (name, cluster, version) =>
  fleet.member.expect(o.markerOn(name, cluster), `has ${version}`, ({ data }) => data.version === version);
const versionOn = async (name, cluster) => (await fleet.member.get(o.markerOn(name, cluster)))?.data.version;

/** An add-on from a repository of its own, which is polled only on request. */
class Followed {
  constructor(name) {
    Object.assign(this, { name, repository: server.repository(name) });
  }

  source(spec) {
    return sourceObject(this.name, { git: { url: this.repository.url }, interval: '1h', ...spec });
  }

  register(env, cluster = `${this.name}-${env}`) {
    const labels = { group: this.name, env };
    return fleet.hub.put(o.remoteSecret(cluster, { [cluster]: fleet.member.kubeconfig() }, labels));
  }

  /** One cluster and one overlay for each of dev and prod. */
  async withOverlays() {
    const { name } = this;
    this.repository.commit({ ...this.base('1'), ...this.overlay('dev'), ...this.overlay('prod') }, 'Begin');
    await Promise.all([this.register('dev'), this.register('prod'), fleet.register(name, [])]);
    await fleet.hub.put(this.source({ path: 'overlays/{{CLUSTER_LABEL:env}}' }), sourceAddon(name));
    await fleet.available(name, [`${name}-dev`, `${name}-prod`]);
    return this;
  }

  base(version) {
    return { 'base/kustomization.yaml': { resources: ['map.yaml'] }, 'base/map.yaml': o.marker(this.name, version) };
  }

  overlay(env, version) {
    const patch = JSON.stringify([{ op: 'replace', path: '/data/version', value: version }]);
    const patches = version && [{ target: { kind: 'ConfigMap' }, patch }];
    return { [`overlays/${env}/kustomization.yaml`]: { resources: ['../../base'], patches } };
  }

  sync() {
    return requestSync(fleet.hub.api, this.name);
  }

  /** Resolves once the add-on has taken the commit into account. */
  async commit(files, subject) {
    const state = async () => (await fleet.hub.get(o.addon(this.name))).metadata.annotations['troupe.dev/source-state'];
    const before = await state();
    this.repository.commit(files, subject);
    await this.sync();
    await until('the commit is seen', async () => (await state()) !== before);
  }
}

describe.concurrent('an add-on from Git', () => {
  test('rolls out only the commits that change what a cluster gets, and names them', async () => {
    const app = await new Followed('quiet').withOverlays();
    const inventory = async () =>
      (await fleet.member.get(d.inventoryOf('quiet', 'quiet-dev'))).metadata.resourceVersion;
    const before = await inventory();
    await app.commit({ 'README.md': 'Hello' }, 'Explain');
    await app.commit(app.overlay('spare', 'spare'), 'Prepare');
    await app.commit(app.overlay('prod', '2'), 'Raise production');
    await has('quiet', 'quiet-prod', '2');
    const message = /^Up to date on 2 clusters, at \w{7} \(Raise production\)$/;
    await fleet.hub.expect(o.addon('quiet'), 'names it', (live) => message.test(condition(live, 'Ready').message));
    expect(await subjectsOf('quiet')).toEqual(['Begin', 'Raise production']);
    expect(await inventory()).toBe(before);
    const commands = [
      ['rollout', 'history', 'quiet'],
      ['rollout', 'status', 'quiet'],
      ['explain', 'quiet', 'quiet-prod'],
      ['status'],
    ];
    for (const command of commands) expect((await troupe(...command)).stdout).toMatch(/ \w{7} \(Raise production\)/);
  });

  test("asks for a stage's approval only if the commit changes that stage, which keeps its own build meanwhile", async () => {
    const app = new Followed('staged');
    app.repository.commit({ ...app.base('1'), ...app.overlay('dev'), ...app.overlay('prod') }, 'Begin');
    const placements = ['dev', 'prod'].map((env) =>
      o.placement(`staged-${env}`, o.selecting({ group: 'staged', env })),
    );
    await Promise.all([app.register('dev'), app.register('prod'), fleet.hub.put(...placements)]);
    const addon = sourceAddon('staged', { placements: ['staged-dev', 'staged-prod'] });
    await fleet.hub.put(app.source({ path: 'overlays/{{CLUSTER_LABEL:env}}' }), addon);
    await fleet.available('staged', ['staged-dev', 'staged-prod']);
    await isReady('staged', 'Completed');
    await fleet.hub.patch(addon, {
      metadata: { annotations: { 'troupe.dev/stages': 'staged-dev, staged-prod:approve' } },
    });

    await app.commit(app.overlay('dev', '2'), 'Raise dev');
    await fleet.hub.expectCondition(addon, 'Ready', { reason: 'Completed', message: /Raise dev/ });
    await app.commit(app.overlay('prod', '2'), 'Raise prod');
    await isReady('staged', 'AwaitingApproval');
    await app.register('prod', 'staged-late');
    expect((await fleet.member.expect(o.markerOn('staged', 'staged-late'))).data.version).toBe('1');
  });

  test('gives a cluster that joins the newest build of a folder that nobody had', async () => {
    const app = await new Followed('joiner').withOverlays();
    await app.commit({ ...app.base('2'), ...app.overlay('spare', 'old') }, 'Prepare');
    await app.commit(app.overlay('spare', 'new'), 'Correct');
    await isReady('joiner', 'Completed');
    await app.register('spare');
    expect((await fleet.member.expect(o.markerOn('joiner', 'joiner-spare'))).data.version).toBe('new');
  });

  test('refuses all of a commit that breaks one overlay, and is held up by no mistyped label', async () => {
    const app = await new Followed('broken').withOverlays();
    await app.commit({ ...app.base('2'), 'overlays/prod': null }, 'Tidy');
    expect(await whyNot('broken', 'SourceFailed')).toMatch(/\(Tidy\): the folder overlays\/prod does not exist/);
    expect([await versionOn('broken', 'broken-dev'), await subjectsOf('broken')]).toEqual(['1', ['Begin']]);
    expect(await troupe('rollout', 'status', 'broken')).toMatchObject({
      code: 1,
      text: expect.stringContaining('Tidy'),
    });

    await app.register('pord');
    expect(await whyNot('broken', 'Invalid')).toMatch(/broken-pord.*overlays\/pord does not exist/);
    await app.commit(app.overlay('prod'), 'Restore');
    await Promise.all([has('broken', 'broken-dev', '2'), has('broken', 'broken-prod', '2')]);
  });

  test('is repaired, installed and undone with no repository', async () => {
    const app = await new Followed('away').withOverlays();
    await isReady('away', 'Completed');
    await app.commit(app.base('2'), 'Raise');
    await has('away', 'away-dev', '2');
    app.repository.stop();
    await app.sync();
    expect(await whyNot('away', 'SourceFailed')).toMatch(/^the Source away: /);
    await fleet.member.delete(o.markerOn('away', 'away-dev'));
    await app.register('prod', 'away-new');
    await Promise.all(['away-dev', 'away-new'].map((cluster) => has('away', cluster, '2')));
    expect((await troupe('rollout', 'undo', 'away')).code).toBe(0);
    await Promise.all(['away-dev', 'away-prod', 'away-new'].map((cluster) => has('away', cluster, '1')));
  });

  test('stays undone when a cluster joins a folder that has changed, and says why a fix does not build', async () => {
    const app = await new Followed('undone').withOverlays();
    await isReady('undone', 'Completed');
    await app.commit(app.overlay('dev', '2'), 'Raise');
    await has('undone', 'undone-dev', '2');
    expect((await troupe('rollout', 'undo', 'undone')).code).toBe(0);
    await has('undone', 'undone-dev', '1');
    await app.commit(app.overlay('spare', 'new'), 'Prepare');
    await app.register('spare');
    expect(await whyNot('undone', 'Invalid')).toMatch(/\(Begin\): the folder overlays\/spare does not exist/);
    await app.commit({ 'overlays/dev': null }, 'Tidy');
    const names = (live) => /\(Tidy\): the folder overlays\/dev does not/.test(condition(live, 'Ready').message);
    await fleet.hub.expect(o.addon('undone'), 'names it', names);
    expect(await subjectsOf('undone')).toEqual(['Begin', 'Raise']);
    await app.commit(app.overlay('dev', '3'), 'Fix');
    await Promise.all([has('undone', 'undone-dev', '3'), has('undone', 'undone-spare', 'new')]);
  });

  test('keeps a generated ConfigMap for the old pods, until a later revision is healthy', async () => {
    const [app, workload] = [new Followed('hashed'), o.deployment('default/hashed')];
    const files = (version) => ({
      'kustomization.yaml': {
        resources: ['app.yaml'],
        configMapGenerator: [{ name: 'hashed', literals: [`version=${version}`] }],
      },
      'app.yaml': o.deployment('default/hashed', `app:${version}`),
    });
    const versions = async () =>
      (await fleet.member.list(o.configMap('default/any'), { labelSelector: 'troupe.dev/addon=hashed' }))
        .map(({ data }) => data.version)
        .sort();
    app.repository.commit(files(1));
    await fleet.register('hashed', ['hashed']);
    await fleet.hub.put(app.source(), sourceAddon('hashed'));
    await fleet.member.markReady(workload);
    for (const version of [2, 3]) {
      await app.commit(files(version));
      await fleet.member.expect(workload, 'is upgraded', ({ metadata }) => metadata.generation === version);
    }
    expect(await versions()).toEqual(['1', '2', '3']);
    await fleet.member.markReady(workload);
    await until('the old ones are pruned', async () => (await versions()).join() === '3');
  });

  test('follows the highest OCI artifact in a range', async ({ onTestFinished }) => {
    const registry = await new Registry().open();
    onTestFinished(() => registry.close());
    const push = (tag) => registry.push(`app:${tag}`, { 'app/map.yaml': o.marker('oci', tag) }, { revision: tag });
    await Promise.all([push('1.0.0'), push('2.0.0'), fleet.register('oci', ['oci'])]);
    const oci = { url: registry.urlOf('app'), ref: { semver: '>=1, <2' } };
    await fleet.hub.put(sourceObject('oci', { oci, path: 'app' }), sourceAddon('oci'));
    await has('oci', 'oci', '1.0.0');
    await push('1.1.0');
    expect((await troupe('source', 'sync', 'oci')).code).toBe(0);
    await has('oci', 'oci', '1.1.0');
    expect((await subjectsOf('oci')).at(-1)).toBe('1.1.0 from https://example.com/platform.git');
  });

  test('keeps the builds of every revision in its history, and no others', async () => {
    const app = new Followed('long');
    app.repository.commit({ 'map.yaml': o.marker('long', '0') });
    await fleet.register('long', ['long']);
    await fleet.hub.put(app.source(), sourceAddon('long'));
    await has('long', 'long', '0');
    for (let i = 1; i <= 13; i++) await app.commit({ 'map.yaml': o.marker('long', String(i)) });
    await has('long', 'long', '13');
    const secrets = await fleet.hub.list(o.secret('troupe-system/any'), { labelSelector: 'troupe.dev/revision-of' });
    const own = secrets.filter(({ metadata }) => metadata.annotations['troupe.dev/revision-of'] === 'long');
    expect(own.length).toBeLessThan(2 * 14);
    expect((await troupe('rollout', 'undo', 'long', '--to-revision', '6')).code).toBe(0);
    await has('long', 'long', '5');
  });

  test('is not done, for rollout status, until a changed ref has been built and rolled out', async () => {
    const app = new Followed('ref');
    for (const version of ['1', '2']) {
      app.repository.commit({ 'map.yaml': o.marker('ref', version) });
      app.repository.tag(`v${version}.0.0`);
    }
    const at = (ref) => app.source({ git: { url: app.repository.url, ref } });
    await fleet.register('ref', ['ref']);
    await fleet.hub.put(at({ tag: 'v1.0.0' }), sourceAddon('ref'));
    await isReady('ref', 'Completed');
    const held = [];
    app.repository.intercept = (_, response) => held.push(response);
    await fleet.hub.put(at({ tag: null, semver: '2.x' }));
    const { code, text } = await troupe('rollout', 'status', 'ref', '--timeout', '1s');
    expect([code === 0, text]).toEqual([false, expect.stringContaining('has yet to fetch')]);
    app.repository.intercept = undefined;
    for (const response of held) response.destroy();
    await app.sync();
    await has('ref', 'ref', '2');
    expect((await troupe('rollout', 'status', 'ref')).code).toBe(0);
  });

  test("upgrades a Chart's release in place, with values, hooks and its generated password", async () => {
    const password = o.secret('default/moved', { password: '{{ randAlphaNum 16 }}' });
    const templates = {
      'templates/map.yaml': o.configMap('default/moved-moved', { version: '{{ .Values.version }}' }),
      'templates/password.yaml': password,
    };
    await shop.publish('moved', '1.0.0', templates);
    await fleet.register('moved', ['moved']);
    const chart = { repository: shop.urlOf('moved'), chart: 'moved', version: '1.0.0', namespace: 'default' };
    await fleet.hub.put(chartObject('moved', { ...chart, values: { version: 'a' } }), chartAddon('moved'));
    await isReady('moved', 'Completed');
    const { data } = await fleet.member.get(password);

    const app = new Followed('moved');
    const note = o.configMap('default/moved-note', { revision: '{{ .Release.Revision }}' });
    const files = { 'Chart.yaml': { apiVersion: 'v2', name: 'moved', version: '1.0.0' }, ...templates };
    app.repository.commit({ ...files, 'templates/note.yaml': hook(note, 'pre-upgrade') });
    const values = (version) => o.secret('default/moved-values', { 'values.yaml': `version: ${version}` }, USABLE);
    const valuesFrom = [{ kind: 'Secret', namespace: 'default', name: 'moved-values' }];
    await fleet.hub.put(values('b'), app.source({ valuesFrom }), sourceAddon('moved'));
    await has('moved', 'moved', 'b');
    app.repository.stop();
    await fleet.hub.put(values('c'));
    await has('moved', 'moved', 'c');
    expect((await fleet.member.get(note)).data).toEqual({ revision: '3' });
    expect((await fleet.member.get(password)).data).toEqual(data);
  });

  test("reaches clusters behind OCM's agent, also when a commit changes only another's folder", async ({
    onTestFinished,
  }) => {
    const app = new Followed('agent');
    const files = (a, b) => ({ 'agent-a/map.yaml': o.marker('agent', a), 'agent-b/map.yaml': o.marker('agent', b) });
    app.repository.commit(files('1', '1'));
    await join(fleet.hub, 'agent', ['agent-a', 'agent-b']);
    for (const cluster of ['agent-a', 'agent-b']) {
      const agent = new WorkAgent(fleet.hub, fleet.member, cluster);
      await agent.start();
      onTestFinished(() => agent.stop());
    }
    await fleet.hub.put(app.source({ path: '{{CLUSTER_NAME}}' }), sourceAddon('agent'));
    await isReady('agent', 'Completed');
    await app.commit(files('1', '2'));
    await has('agent', 'agent-b', '2');
    await fleet.hub.expect(o.addon('agent'), 'has completed', (live) => historyOf(live)[1]?.outcome === 'completed');
    expect(await versionOn('agent', 'agent-a')).toBe('1');
  });

  test('keeps an object that a commit moves to an adopting add-on whose turn has not come', async () => {
    const app = new Followed('giver');
    const [moved, stays] = [o.configMap('default/handed-over'), o.marker('giver', '1')];
    app.repository.commit({ 'a/moved.yaml': moved, 'a/map.yaml': stays, 'b/map.yaml': o.marker('taker') });
    await fleet.register('giver', ['giver']);
    const taker = sourceAddon('taker', { placements: ['giver'], annotations: { 'troupe.dev/adopt': 'true' } });
    await fleet.hub.put(app.source({ path: 'a' }), sourceAddon('giver'));
    await fleet.hub.put(sourceObject('taker', app.source({ path: 'b' }).spec), taker);
    await Promise.all([isReady('giver', 'Completed'), isReady('taker', 'Completed')]);
    const { uid } = (await fleet.member.get(moved)).metadata;
    await fleet.hub.patch(taker, { metadata: { annotations: { 'troupe.dev/paused': 'true' } } });
    // The adopter sees the move first, so that nothing here depends on the grace.
    await app.commit({ 'b/moved.yaml': moved });
    await isReady('taker', 'Paused');
    await app.commit({ 'a/moved.yaml': null });
    await fleet.hub.expect(o.addon('giver'), 'has completed', (live) => historyOf(live)[1]?.outcome === 'completed');
    expect((await fleet.member.get(moved))?.metadata.uid).toBe(uid);
  });

  test('refuses values for a folder that is not a chart', async () => {
    const app = new Followed('valued');
    app.repository.commit({ 'map.yaml': o.marker('valued') });
    await fleet.register('valued', ['valued']);
    await fleet.hub.put(app.source({ values: { replicas: 3 } }), sourceAddon('valued'));
    expect(await whyNot('valued', 'Invalid')).toMatch(/spec.values is for a chart/);
    expect(await versionOn('valued', 'valued')).toBeUndefined();
  });

  test('works as the example has it', async () => {
    const app = new Followed('banner');
    cpSync('examples/git/repository', app.repository.folder, { recursive: true });
    app.repository.commit({});
    const [staging, prod] = fleet.members;
    for (const [env, member] of Object.entries({ staging, prod })) {
      await fleet.hub.put(o.remoteSecret(env, { [env]: member.kubeconfig() }, { env, group: 'banner' }));
    }
    // This keeps the other tests' clusters out of the example's Placement.
    await fleet.hub.put(o.placement('staging-first', o.selecting({ group: 'banner' })));
    await until(
      'both are there',
      async () => (await fleet.hub.get(o.placement('staging-first'))).status?.numberOfSelectedClusters === 2,
    );
    const text = readFileSync('examples/git/addon.yaml', 'utf8').replace(/https:\S+/, app.repository.url);
    await fleet.hub.kubectl(['apply', '-f', '-'], text);
    const seenOn = async (member) => {
      const { spec } = await member.expect(o.deployment('banner/banner'));
      await member.markReady(o.deployment('banner/banner'));
      const page = await member.get(o.configMap(`banner/${spec.template.spec.volumes[0].configMap.name}`));
      return [spec.replicas, page.data['index.html']];
    };
    expect(await seenOn(staging)).toEqual([1, 'This is staging, where changes are tried first']);
    expect(await seenOn(prod)).toEqual([3, 'This is prod']);
  });
});

test('a restart comes to the same revisions, and builds only what the hub does not have', async () => {
  const app = await new Followed('restart').withOverlays();
  await app.commit({ 'README.md': 'Hello' }, 'Explain');
  await isReady('restart', 'Completed');
  const versions = async () =>
    (
      await Promise.all([o.addon('restart'), o.install('restart', 'restart-dev')].map((each) => fleet.hub.get(each)))
    ).map(({ metadata }) => metadata.resourceVersion);
  const before = await versions();
  await fleet.replicas[0].child.stop();
  await fleet.member.delete(o.markerOn('restart', 'restart-dev'));
  await fleet.startReplica('again', ['--kustomize', '/nonexistent']);
  await has('restart', 'restart-dev', '1');
  expect((await troupe('rollout', 'status', 'restart')).code).toBe(0);
  expect(await versions()).toEqual(before);
});
