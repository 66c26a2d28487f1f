import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { afterAll, describe, expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const CONSOLE = 'https://troupe.example.com/fleet';
const [PATH, TOKEN] = ['/hooks/path-is-a-secret', 'token-is-a-secret'];
const USABLE = { 'troupe.dev/usable': 'true' };

const fleet = useFleet({ replicas: 2, flags: ['--public-url', CONSOLE, '--removal-grace', '100ms'] });
const servers = [];
afterAll(() => servers.forEach((server) => server.close().closeAllConnections()));

const troupe = (...args) => runCli([...args, '--kubeconfig', fleet.hub.file]);

/** A Notifier for the add-ons labelled `team=NAME`, and its receiver. `answer` may be replaced at any time. */
async function notifier(name, spec = {}, { labels = USABLE, answer = () => 200 } = {}) {
  const receiver = { answer, attempts: [], taken: [] };
  const server = http.createServer(async (request, response) => {
    const attempt = { raw: await text(request), url: request.url, headers: request.headers, at: performance.now() };
    receiver.attempts.push(attempt);
    const [status, headers] = [receiver.answer(receiver.attempts.length)].flat();
    if (status === 200) receiver.taken.push({ ...attempt, ...JSON.parse(attempt.raw) });
    // As some servers do, it repeats the request's path.
    if (status) response.writeHead(status, headers).end(`Cannot POST ${request.url}`);
  });
  servers.push(server.listen(0, '127.0.0.1'));
  await once(server, 'listening');
  const address = `http://127.0.0.1:${server.address().port}${PATH}\n`;
  receiver.secret = o.secret(`troupe-system/${name}-address`, { address, token: `${TOKEN}\n` }, { labels });
  const secret = { namespace: 'troupe-system', name: `${name}-address` };
  receiver.object = o.manifest('troupe.dev/v1alpha1', 'Notifier', name, {
    spec: { type: 'webhook', secret, addonSelector: { matchLabels: { team: name } }, ...spec },
  });
  await fleet.hub.put(receiver.secret, receiver.object);
  await fleet.hub.expect(receiver.object, 'is looked at', (live) => condition(live, 'Ready'));
  receiver.told = (reason, count = 1) =>
    until(`${name} is told of ${reason}`, () => receiver.taken.filter((each) => each.reason === reason)[count - 1]);
  receiver.idle = () => fleet.hub.expect(receiver.object, 'has sent all', ({ status }) => !status.outbox?.length);
  return receiver;
}

async function publish(name, manifests, options, team = name) {
  const addon = o.addon(name, options);
  await fleet.hub.put(o.template(name, manifests), { ...addon, metadata: { ...addon.metadata, labels: { team } } });
}

/** An add-on that completes at once. */
async function complete(name, team = name) {
  await fleet.register(name, [name]);
  await publish(name, [o.marker(name)], {}, team);
}

describe.concurrent('a Notifier', () => {
  test('tells of an approval and a halt with commands that work, and signs what it sends', async () => {
    const receiver = await notifier('staged', { reasons: ['AwaitingApproval', 'Halted', 'Completed'] });
    for (const stage of ['dev', 'prod']) await fleet.register(stage, [`${stage}-1`]);
    await publish('staged', [o.marker('staged')], { placements: ['dev', 'prod'] });
    const { raw, headers, url, ...completed } = await receiver.told('Completed');
    expect([url, headers['x-signature']]).toEqual([
      PATH,
      `sha256=${createHmac('sha256', TOKEN).update(raw).digest('hex')}`,
    ]);
    expect(completed).toMatchObject({
      involvedObject: { kind: 'ClusterManagementAddOn', name: 'staged' },
      severity: 'info',
      reportingController: 'troupe',
      metadata: { clusters: 'dev-1, prod-1', link: `${CONSOLE}/console/#/rollouts?addon=staged` },
    });

    await fleet.hub.patch(o.addon('staged'), {
      metadata: { annotations: { 'troupe.dev/stages': 'dev:approve, prod' } },
    });
    await fleet.hub.put(o.template('staged', [o.configMap('default/Not_A_Name')]));
    const { metadata: asked } = await receiver.told('AwaitingApproval');
    expect(asked).toMatchObject({ clusters: 'dev-1', command: 'troupe rollout promote staged --to dev' });
    expect(await troupe(...asked.command.split(' ').slice(1), '--yes')).toMatchObject({ code: 0 });

    const halted = await receiver.told('Halted');
    expect(halted.message).toMatch(/Revision 2 of staged has halted in dev\n.*On dev-1: .*Not_A_Name/);
    expect(halted.metadata.command).toBe('troupe rollout undo staged --placement dev');
    expect(receiver.taken).toHaveLength(3);
  });

  test('tells of a rollback', async () => {
    const receiver = await notifier('back', { reasons: ['RolledBack', 'TooManyFailures'] });
    await fleet.register('back', ['back']);
    const rolloutStrategy = { type: 'Progressive', progressive: { progressDeadline: '1m' } };
    await publish('back', [o.marker('back')], { rolloutStrategy, annotations: { 'troupe.dev/rollback': 'auto' } });
    await fleet.hub.expectCondition(o.addon('back'), 'Ready');
    await fleet.hub.put(o.template('back', [o.configMap('default/Not_A_Name')]));
    expect((await receiver.told('RolledBack')).message).toMatch(/On back: .*Not_A_Name/);
    expect(receiver.taken).toHaveLength(1);
  });

  test('that is new tells of a hold and not of an old completion, and then of the data that a deleted add-on leaves', async () => {
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await fleet.register('held', ['held']);
    const claim = o.manifest('v1', 'PersistentVolumeClaim', 'default/records', { spec });
    await publish('held', [claim]);
    await fleet.member.patch(await fleet.member.expect(claim), { status: { phase: 'Bound' } }, '/status');
    await fleet.hub.expectCondition(o.addon('held'), 'Ready');
    await fleet.hub.delete(o.placement('held'));
    await fleet.hub.expectCondition(o.addon('held'), 'Ready', { reason: 'RemovalHeld' });
    const [receiver, other] = await Promise.all([notifier('held'), notifier('not-held')]);
    const held = await receiver.told('RemovalHeld');
    expect(held.message).toContain('The Placement default/held does not exist');
    expect(held.metadata).toMatchObject({ clusters: 'held', command: 'troupe approve held' });
    await fleet.hub.delete(o.addon('held'));
    const kept = await receiver.told('DataKept');
    expect(kept.message).toMatch(/Data of held is kept on held\n.*PersistentVolumeClaim default\/records/);
    expect([receiver.taken.length, other.attempts.length]).toEqual([2, 0]);
  });

  test('makes one message of many clusters that go offline', async () => {
    const receiver = await notifier('outage', { reasons: ['ClusterOffline'], addonSelector: {} });
    const names = Array.from({ length: 12 }, (_, i) => `lost-${String(i).padStart(2, '0')}`);
    await fleet.hub.put(o.remoteSecret('lost', Object.fromEntries(names.map((name) => [name, 'not a kubeconfig']))));
    const { metadata } = await receiver.told('ClusterOffline');
    expect(metadata).toMatchObject({ summary: '12 clusters are offline', clusters: names.join(', ') });
  });

  test('sends nothing until its Secret is labelled, and says why', async () => {
    const receiver = await notifier('unlabelled', {}, { labels: {} });
    await complete('unlabelled');
    await fleet.hub.expect(receiver.object, 'has a message', ({ status }) => status.outbox?.length);
    const tested = await troupe('notify', 'test', 'unlabelled');
    expect(tested).toMatchObject({ code: 1, stdout: expect.stringContaining('labelled troupe.dev/usable=true') });
    await fleet.hub.expectCondition(receiver.object, 'Ready', { status: 'False', reason: 'SecretUnusable' });
    expect(receiver.attempts).toEqual([]);
    await fleet.hub.patch(receiver.secret, { metadata: { labels: USABLE } });
    await receiver.told('Completed');
  });

  test('waits as long as a 429 asks, follows no redirect, says that it is failing, and is not held up by one that hangs', async () => {
    const hanging = await notifier(
      'hanging',
      { addonSelector: { matchLabels: { team: 'busy' } } },
      { answer: () => 0 },
    );
    const answer = (attempt) => (attempt === 1 ? [429, { 'retry-after': '2' }] : [307, { location: '/elsewhere' }]);
    const receiver = await notifier('busy', {}, { answer });
    await complete('busy');
    const failing = { status: 'False', reason: 'DeliveryFailed', message: /status 307, a redirect/ };
    await fleet.hub.expectCondition(receiver.object, 'Ready', failing);
    expect(hanging.attempts).toHaveLength(1);
    expect(receiver.attempts[1].at - receiver.attempts[0].at).toBeGreaterThan(1900);
    receiver.answer = () => 200;
    expect(await troupe('notify', 'test', 'busy')).toMatchObject({ code: 0 });
    await receiver.told('Completed');
    await fleet.hub.expectCondition(receiver.object, 'Ready');
    expect(new Set(receiver.attempts.map(({ url }) => url))).toEqual(new Set([PATH]));
  });

  test('with an unknown reason is refused, and one with a bad selector says so', async () => {
    await expect(notifier('typo', { reasons: ['Hallted'] })).rejects.toThrow(/"Hallted": supported values: "Halted"/);
    const { object } = await notifier('bad', { addonSelector: { matchExpressions: [{ key: 'a', operator: 'Is' }] } });
    await fleet.hub.expectCondition(object, 'Ready', { reason: 'InvalidSpec', message: /spec\.addonSelector/ });
  });
});

test('a message outlasts a replica and Redis, nothing is told twice, and no address or text is anywhere else', async () => {
  const { hub } = fleet;
  const receiver = await notifier('lasting');
  await complete('lasting');
  await receiver.told('Completed');
  await receiver.idle();
  receiver.answer = () => 503;
  await hub.put(o.template('lasting', [o.marker('lasting', '2')]));
  await hub.expectCondition(receiver.object, 'Ready', { reason: 'DeliveryFailed' });

  const redis = new Redis(fleet.redis.url);
  const keys = await redis.keys('*');
  const read = { hash: 'hgetall', string: 'get' };
  const values = await Promise.all(
    keys.map(async (key) => {
      const type = await redis.type(key);
      if (type === 'list') return redis.lrange(key, 0, -1);
      return type === 'stream' ? redis.xrange(key, '-', '+') : redis[read[type]]?.(key);
    }),
  );
  const inRedis = JSON.stringify([keys, values]);
  expect(inRedis).toContain('The receiver answered with status 503');
  expect(inRedis).not.toContain('is complete');
  const onHub = await Promise.all(
    ['/api/v1/events', '/apis/troupe.dev/v1alpha1/notifiers'].map((path) => hub.request('GET', path)),
  );
  const logs = fleet.replicas.map(({ child }) => child.log());
  expect(JSON.stringify([inRedis, onHub, logs])).not.toContain('is-a-secret');

  const idle = o.manifest('troupe.dev/v1alpha1', 'Notifier', 'staged');
  const before = await hub.get(idle);
  await fleet.replicas[0].child.stop('SIGKILL');
  await redis.flushall();
  redis.disconnect();
  receiver.answer = () => 200;
  await receiver.told('Completed', 2);
  await hub.expectCondition(receiver.object, 'Ready');
  await receiver.idle();
  expect(receiver.taken.map(({ metadata }) => metadata.revision)).toEqual(['1', '2']);
  expect((await hub.get(idle)).metadata.resourceVersion).toBe(before.metadata.resourceVersion);
});
