import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { open } from 'node:fs/promises';
import path from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { locateTool } from '../../src/cli/dev/programs.js';
import { chartAddon, chartObject, ChartShop, HELM, USABLE } from '../support/charts.js';
import { runCli } from '../support/cli.js';
import { fakeWorkloadStatus } from '../support/fake-workloads.js';
import { CLI, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ redis: true, flags: ['--removal-grace', '0s', '--helm', HELM] });
const shop = new ChartShop();

/** KUBECONFIG has two files, and the hub's comes first. */
const troupe = (line, input) =>
  runCli(line.split(' '), {
    env: { KUBECONFIG: [fleet.hub.file, fleet.member.file].join(path.delimiter), TROUPE_HELM: HELM },
    input,
  });

async function succeeds(line, input) {
  const result = await troupe(line, input);
  expect(result.code, result.text).toBe(0);
  return result.stdout;
}

beforeAll(async () => {
  fakeWorkloadStatus(fleet.member.api);
  await shop.open();
});
afterAll(() => shop.close());

describe.concurrent('the commands that use the hub', () => {
  test('a newcomer adds a cluster, rolls out a bad version, sees it halt, finds the cause and undoes it', async () => {
    const { hub, member } = fleet;
    const image = async () => (await member.get(o.deployment('hello/hello'))).spec.template.spec.containers[0].image;
    expect(await succeeds('cluster add east --context member-0 --label env=prod')).toContain('east is available');
    const stored = await hub.get(o.secret('troupe-system/east'));
    expect(Buffer.from(stored.data.east, 'base64').toString()).not.toContain(fleet.lab.adminToken);
    const [narrower] = await Promise.all([
      troupe('cluster add east --context member-0 --cluster-role view'),
      hub.kubectl(['apply', '-f', 'examples']),
    ]);
    expect([narrower.code, narrower.text]).toEqual([2, expect.stringContaining('give --cluster-role cluster-admin')]);
    expect(await succeeds('rollout status hello')).toContain('hello revision 1: 1 of 1 ready');

    await hub.kubectl(['apply', '-f', 'examples/bad-version']);
    const halted = await troupe('rollout status hello');
    expect([halted.code, halted.stdout]).toEqual([1, expect.stringMatching(/Halted[^]*troupe explain hello east/)]);
    const [status, cause] = await Promise.all([
      troupe(`status --redis ${fleet.redis.url}`),
      succeeds('explain hello east'),
    ]);
    expect([status.code, status.stdout]).toEqual([
      1,
      expect.stringMatching(/^hello +east +Failed +2 +replica-0 +.*deadline/m),
    ]);
    expect(cause).toContain('image: "nginx:1.29-alpine" → "nginx:no-such-tag"');

    const { generation } = (await hub.get(o.addon('hello'))).metadata;
    expect(await succeeds('rollout undo hello')).toContain('from revision 2 to 1');
    // As Flux would, which also takes every field back.
    const bad = ['-f', 'examples/bad-version', '--server-side', '--force-conflicts', '--field-manager=gitops'];
    await hub.kubectl(['apply', ...bad]);
    expect(await succeeds('rollout status hello')).toContain('revision 1 (2 undone): 1 of 1 ready');
    expect([await image(), (await hub.get(o.addon('hello'))).metadata.generation]).toEqual([
      'nginx:1.29-alpine',
      generation,
    ]);
    expect(await succeeds('rollout history hello')).toMatch(/^1 .*Completed .*\n2 \(spec\) .*Halted, undone to 1/m);
  });

  test('a paused add-on waits, and status says so until it is resumed', async () => {
    await fleet.deliver('calm', [o.marker('calm')]);
    await fleet.available('calm', ['calm']);
    await succeeds('rollout pause calm');
    await fleet.hub.put(o.template('calm', [o.marker('calm', '2')]));
    const waiting = await troupe('rollout status calm --watch=false -o json');
    expect([waiting.code, JSON.parse(waiting.stdout).reason]).toEqual([3, 'Paused']);
    await succeeds('rollout resume calm');
    await fleet.member.expect(o.markerOn('calm', 'calm'), 'is new', ({ data }) => data.version === '2');
  });

  /** The Placements NAME-dev and NAME-prod, each with a cluster of that name, which have version 1. */
  async function twoPlacements(name, annotations) {
    const [dev, prod] = [`${name}-dev`, `${name}-prod`];
    await Promise.all([dev, prod].map((each) => fleet.register(each, [each])));
    await fleet.publish(name, [o.marker(name)], { placements: [dev, prod] });
    await fleet.available(name, [dev, prod]);
    await fleet.hub.expectCondition(o.addon(name), 'Ready');
    await fleet.hub.kubectl(['annotate', 'clustermanagementaddon', name, annotations(dev, prod)]);
    const versionOn = async (cluster) => (await fleet.member.get(o.markerOn(name, cluster)))?.data.version ?? '-';
    const versions = async () => (await Promise.all([dev, prod].map(versionOn))).join('');
    const release = (version) => fleet.hub.put(o.template(name, [o.marker(name, version)]));
    return { dev, prod, versions, release };
  }

  test('a stage is promoted only on request, by name, and can be undone while it waits for the next', async () => {
    const { dev, prod, versions, release } = await twoPlacements(
      'gate',
      (a, b) => `troupe.dev/stages=${a}, ${b}:approve`,
    );
    await release('2');
    await succeeds(`rollout status gate --placement ${dev}`);
    const promote = `rollout promote gate --to ${prod}`;
    const [asked, dryRun] = await Promise.all([troupe(promote), succeeds(`${promote} --dry-run`)]);
    expect([asked.code, asked.stdout]).toEqual([1, expect.stringMatching(/gate: gate-prod\n.*\n.*"1" → "2"/)]);
    const [, id] = /troupe.dev\/approve-stage: "gate-prod=(\S+) by admin"/.exec(dryRun);
    expect([asked.stderr, await versions()]).toEqual([expect.stringContaining(`--id ${id}`), '21']);

    expect(await succeeds(`${promote} --yes`)).toContain('Revision 2 has entered');
    await fleet.hub.expectCondition(o.addon('gate'), 'Ready');
    await release('3');
    const [waiting, history] = await Promise.all([troupe('rollout status gate'), succeeds('rollout history gate')]);
    expect([waiting.code, waiting.stdout]).toEqual([1, expect.stringContaining(`Next:\n  troupe ${promote}\n`)]);
    const stale = await troupe(`${promote} --id ${id}`);
    expect([stale.code, stale.stderr, await versions()]).toEqual([1, expect.stringContaining('of revision 3'), '32']);
    expect(history).toContain('Revision 2: Approved for gate-prod by admin');

    const undo = `rollout undo gate --placement ${prod}`;
    expect(await succeeds(`${undo} --dry-run`)).toMatch(/gate: gate-prod\n.*\n.*"2" → "1"/);
    expect(await succeeds(undo)).toMatch(/would return[^]*gate in gate-prod is returning from revision 2 to 1/);
    await until('only prod is back', async () => (await versions()) === '31');
  });

  test('a paused Placement is not upgraded, repaired or removed, while the other is', async () => {
    const { dev, prod, versions, release } = await twoPlacements('half', () => 'troupe.dev/paused=true');
    await succeeds(`rollout resume half --placement ${dev}`);
    await Promise.all([dev, prod].map((each) => fleet.member.delete(o.markerOn('half', each))));
    await release('2');
    await succeeds(`rollout status half --placement ${dev}`);
    expect(await versions()).toBe('2-');

    await fleet.member.put(o.configMap(`default/half-${prod}`, { version: 'x' }));
    await fleet.hub.delete(o.addon('half'));
    await fleet.hub.expectGone(o.install('half', dev));
    await fleet.hub.expectCondition(o.install('half', prod), 'Removing', { reason: 'Paused' });
    expect(await versions()).toBe('-x');
    await succeeds('rollout resume half');
    await fleet.hub.expectGone(o.addon('half'));
  });

  test('a held removal is shown, and goes ahead only when it is approved', async () => {
    const install = await fleet.deliver('held', [o.marker('held')]);
    await fleet.available('held', ['held']);
    await fleet.hub.delete(o.placement('held'));
    await fleet.hub.expectCondition(install, 'Removing', { reason: 'Held' });
    const [asked, stale] = await Promise.all([troupe('approve held'), troupe('approve held --id doubt-old')]);
    expect([asked.code, stale.code]).toEqual([1, 2]);
    expect(asked.stdout).toMatch(/1 cluster would lose held: held\n +- ConfigMap default\/held-held/);
    expect((await fleet.hub.get(o.addon('held'))).metadata.annotations).not.toHaveProperty([
      'troupe.dev/approve-removal',
    ]);
    await succeeds('approve --yes held');
    await fleet.member.expectGone(o.markerOn('held', 'held'));
  });

  test('diff reads a List from standard input, shows no Secret value and applies nothing', async () => {
    const withPassword = (password) => [o.secret('default/quiet', { password })];
    await fleet.deliver('quiet', withPassword('old-hunter2'));
    await fleet.available('quiet', ['quiet']);
    const before = await fleet.hub.get(o.template('quiet'));
    const list = (password) => JSON.stringify({ kind: 'List', items: [o.template('quiet', withPassword(password))] });
    const [same, other] = await Promise.all(
      ['old-hunter2', 'new-hunter2'].map((each) => troupe('diff -f -', list(each))),
    );
    expect([same.code, same.text]).toEqual([0, 'No cluster would change.\n']);
    expect([other.code, other.text]).toEqual([1, expect.stringContaining('stringData.password: (hidden) → (hidden)')]);
    expect(await fleet.hub.get(o.template('quiet'))).toEqual(before);
  });

  test('a chart is compared, followed and undone as a template is, and values from a Secret stay hidden', async () => {
    const page = o.configMap('page', {
      text: '{{ .Chart.Version }} {{ .Values.word }}',
      nonce: '{{ randAlphaNum 9 }}',
    });
    const chart = (version, spec) =>
      chartObject('shop', {
        repository: shop.urlOf('shop'),
        chart: 'shop',
        version,
        namespace: 'shop',
        values: { word: 'hi' },
        ...spec,
      });
    const diff = (...objects) => troupe('diff -f -', JSON.stringify({ kind: 'List', items: objects }));
    const text = async () => (await fleet.member.get(o.configMap('shop/page'))).data.text;
    await Promise.all(
      ['1.0.0', '2.0.0'].map((version) => shop.publish('shop', version, { 'templates/page.yaml': page })),
    );
    await fleet.register('shop', ['shop']);
    await fleet.hub.put(chart('1.0.0'), chartAddon('shop'));
    await fleet.hub.expectCondition(o.addon('shop'), 'Ready');

    const password = o.secret('shop/words', { 'values.yaml': 'word: hunter2' }, USABLE);
    const [same, newer, secret] = await Promise.all([
      diff(chart('1.0.0')),
      diff(chart('2.0.0')),
      diff(chart('1.0.0', { valuesFrom: [{ kind: 'Secret', name: 'words' }] }), password),
    ]);
    expect(same.text).toBe('No cluster would change.\n');
    expect(newer.text).toContain('~ ConfigMap shop/page\n      data.text: "1.0.0 hi" → "2.0.0 hi"\n\n');
    expect(secret.text).toContain('data.text: (hidden) → (hidden)');

    await fleet.hub.put(chart('2.0.0'));
    expect([await succeeds('rollout status shop'), await text()]).toEqual([
      expect.stringContaining('revision 2: 1 of 1'),
      '2.0.0 hi',
    ]);
    await succeeds('rollout undo shop');
    await until('the older chart is back', async () => (await text()) === '1.0.0 hi');
  });

  test('removing a cluster keeps its neighbours in the Secret, and its objects', async () => {
    const kubeconfig = fleet.member.kubeconfig();
    const shared = o.remoteSecret('pair', { goes: kubeconfig, stays: kubeconfig }, { group: 'pair' });
    await fleet.hub.put(shared, o.placement('pair', o.selecting({ group: 'pair' })));
    await fleet.publish('pair', [o.marker('pair')]);
    await fleet.available('pair', ['goes', 'stays']);
    const [taken] = await Promise.all([
      troupe('cluster add stays --context member-0'),
      succeeds('cluster remove goes'),
    ]);
    expect([taken.code, taken.text]).toEqual([2, 'troupe: stays is registered already, by the Secret pair\n']);
    await fleet.hub.expectGone(o.managedCluster('goes'));
    expect(load(await succeeds('cluster list -l group=pair -o yaml'))).toMatchObject([
      { name: 'stays', available: true },
    ]);
    expect(await fleet.member.get(o.markerOn('pair', 'goes'))).toBeDefined();
  });

  test("--tunnel prints the agent's manifest, and nothing else, on standard output", async () => {
    const manifest = await succeeds('cluster add edge --tunnel --server https://127.0.0.1:1');
    expect(loadAll(manifest).map((each) => each.kind)).toContain('Deployment');
    await succeeds('cluster remove edge');
    expect(await fleet.hub.get(o.secret('troupe-system/troupe-tunnel-edge'))).toBeUndefined();
  });

  test('a token works until it is revoked, and a kubeconfig gets one for its cluster alone', async () => {
    await fleet.hub.kindOf({ apiVersion: 'auth.troupe.dev/v1', kind: 'APIToken' });
    await fleet.register('reached', ['reached']);
    await fleet.hub.expect(o.managedCluster('reached'));
    const [made, kubeconfig] = await Promise.all([
      succeeds('token create --ttl 1h'),
      succeeds('cluster kubeconfig reached --server https://127.0.0.1:1'),
    ]);
    const headers = { authorization: `Bearer ${made.trim()}` };
    const answer = async () => (await fetch(`${fleet.replicas[0].url}/v1/managedclusters`, { headers })).status;
    expect(await answer()).toBe(200);
    await succeeds(`token revoke ${made.trim()}`);
    await until('the token is refused', async () => (await answer()) === 401);
    const [left, ...others] = JSON.parse(await succeeds('token list -o json'));
    expect([left.cluster, others]).toEqual(['reached', []]);
    expect(load(kubeconfig).users[0].user.token).toContain(left.id);
  });

  test('doctor passes a sound hub, and names what is wrong with another', async () => {
    const results = ({ stdout }) =>
      Object.fromEntries(JSON.parse(stdout).map((each) => [each.check, `${each.result}: ${each.detail}`]));
    const [git, kustomize] = ['git', 'kustomize'].map((name) => locateTool(name, console.log));
    const sound = await troupe(`doctor --redis ${fleet.redis.url} --git ${git} --kustomize ${kustomize} -o json`);
    // The other tests register the one member under many names, and a machine need not have ssh and gpg.
    const checks = JSON.parse(sound.stdout).filter(({ check }) => !['Twins', 'SSH', 'GnuPG'].includes(check));
    expect([sound.code, checks.map(({ result }) => result)], sound.text).toEqual([0, Array(9).fill('ok')]);

    const evicting = await fleet.lab.startRedis(undefined, ['--maxmemory-policy', 'allkeys-lru']);
    await fleet.member.put(o.deployment('default/cluster-manager-addon-manager-controller'));
    const unsound = await troupe(`doctor --context member-0 --redis ${evicting.url} --as nobody --git /no/git -o json`);
    expect(unsound.code).toBe(1);
    expect(results(unsound)).toMatchObject({
      CRDs: expect.stringMatching(/^failed: not served: managedclusters/),
      Rights: expect.stringMatching(/^failed: nobody may not: .*managedclusteraddons\/status/),
      Replicas: expect.stringMatching(/^warning: no replica/),
      'Second manager': expect.stringMatching(/^failed: the Deployment default\/cluster-manager-addon/),
      Redis: expect.stringMatching(/^failed: .*allkeys-lru/),
      Git: expect.stringMatching(/^failed: \/no\/git could not be started/),
    });
  });

  test('output that cannot be written is a failure', async () => {
    const readOnly = await open(fleet.hub.file);
    const child = spawn(process.execPath, [CLI, 'cluster', 'list', '-o', 'json', '--kubeconfig', fleet.hub.file], {
      stdio: ['ignore', readOnly.fd, 'pipe'],
    });
    const [said, [code]] = await Promise.all([readAll(child.stderr), once(child, 'exit'), readOnly.close()]);
    expect([code, said]).toEqual([2, expect.stringMatching(/^troupe: .*EBADF.*\n$/)]);
  });

  test.for([
    ['status --context member-0', /^troupe: this cluster has no managedclusters.*is it the hub/],
    ['nonsense', /^error: unknown command 'nonsense'/],
    ['rollout undo nothing', /^troupe: there is no add-on "nothing"/],
    ['cluster add kube-x --context member-0', /^troupe: the name "kube-x" is reserved/],
  ])('"%s" fails with one line', async ([line, message]) => {
    const { code, stdout, stderr } = await troupe(line);
    expect([code, stdout, stderr.split('\n').length]).toEqual([2, '', 2]);
    expect(stderr).toMatch(message);
  });
});
