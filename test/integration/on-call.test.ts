import { execFile } from 'node:child_process';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../../src/cli/dev/processes.js';
import { envelope } from '../support/actors.js';
import { CLI, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const CLUSTERS = ['east', 'west'];
const PASSWORD = 'correct-horse-battery';

// The tests are one night on call, in order. The hub is its own member.
const fleet = useFleet({ members: 0, replicas: 2, flags: ['--probe-interval', '200ms'] });
let admin;
beforeAll(() => void (admin = new Redis(fleet.redis.url).on('error', () => {})));
afterAll(() => admin?.disconnect());

function troupe(line, redis = fleet.redis.url) {
  const options = { env: { ...process.env, TROUPE_REDIS: redis } };
  return new Promise((resolve) => {
    execFile(process.execPath, [CLI, ...line.split(' ')], options, (error, out, err) =>
      resolve({ code: error?.code ?? 0, out, err }),
    );
  });
}

const json = async (line) => JSON.parse((await troupe(`${line} -o json`)).out);
const stream = async () => (await admin.xrange('troupe:traces', '-', '+')).map(([, fields]) => fields[3]).join('\n');
const metrics = async () =>
  (await Promise.all(fleet.replicas.map(async ({ url }) => (await fetch(`${url}/metrics`)).text()))).join('');
const manifests = (version) => [
  o.marker('hello', version),
  o.secret('default/login-{{CLUSTER_NAME}}', { password: PASSWORD }),
];

/** The trace that the template's newest version began, once the stream shows this much of it. */
async function traceOfTemplate(what, check) {
  const idsIn = (text) => [...text.matchAll(/"trace":"(\w+)"[^{]*"name":"AddOnTemplate"/g)].map(([, id]) => id);
  return until(what, async () => {
    const text = await stream();
    const id = idsIn(text).at(-1);
    return id && check(text.split('{').filter((step) => step.includes(id))) && id;
  });
}

test("one trace follows a change from the hub, across replicas, to each member's API call", async () => {
  await fleet.register('hello', CLUSTERS, fleet.hub);
  await fleet.publish('hello', manifests('1'));
  await fleet.available('hello', CLUSTERS);
  await fleet.hub.put(o.template('hello', manifests('2')));
  const id = await traceOfTemplate(
    'both clusters report',
    (steps) =>
      steps.filter((step) => step.includes('applied, healthy')).length >= 2 &&
      steps.some((step) => step.includes('PATCH /api/v1/namespaces/default/configmaps')),
  );
  const { title, replicas, timeline } = await json(`trace ${id.slice(0, 8)}`);
  expect([title, replicas]).toEqual(['AddOnTemplate hello changed', ['replica-0', 'replica-1']]);
  const causesOf = (step) => (step ? [...causesOf(timeline.find((each) => each.id === step.parent)), step.name] : []);
  for (const cluster of CLUSTERS) {
    const call = timeline.find(({ name, detail }) => name.endsWith(`/hello-${cluster}`) && detail === `on ${cluster}`);
    expect(causesOf(call).join(' > ')).toMatch(/^AddOnTemplate > .*from addon\/hello > deliver > PATCH /);
  }
  const logged = fleet.replicas.flatMap(({ child }) => child.log().split('\n')).filter((line) => line.includes(id));
  expect(logged.filter((line) => line.includes('"msg":"applied"'))).toHaveLength(2);
  const { out } = await troupe(`trace ${id} --about east`);
  expect(out).toMatch(/cluster\/east +PATCH default\/configmaps\/hello-east on east/);
  expect(out).not.toContain('cluster/west');
});

test('probes add nothing to the stream, and metrics describe the fleet without naming a cluster', async () => {
  const probes = async () =>
    [...(await metrics()).matchAll(/_count\{kind="cluster",work="probe"\} (\d+)/g)].reduce(
      (sum, [, n]) => sum + Number(n),
      0,
    );
  await until('the rollout is done', async () =>
    (await metrics()).includes('troupe_rollout_state{addon="hello",state="Completed"} 1'),
  );
  await until('ten probes pass and leave the stream as it was', async () => {
    const [before, probed] = [await stream(), await probes()];
    await until('ten probes have passed', async () => (await probes()) >= probed + 10);
    return (await stream()) === before;
  });
  const text = await metrics();
  expect(text).toContain('troupe_rollout_clusters{addon="hello",state="done"} 2');
  expect(text).toContain('troupe_clusters{delivery="push",state="available"} 2');
  expect(text).not.toMatch(/"(east|west)"/);
});

test('a refused change is found by its failure, and no trace quotes a manifest or a credential', async () => {
  const invalid = o.deployment('default/app-{{CLUSTER_NAME}}', 'app:1', { strategy: { type: PASSWORD } });
  await fleet.hub.put(o.template('hello', [...manifests('3'), invalid]));
  await fleet.hub.expect(o.install('hello', 'east'), 'quotes the value', (live) =>
    JSON.stringify(live.status).includes(PASSWORD),
  );
  await traceOfTemplate('it is refused', (steps) => steps.some((step) => step.includes('"failure":"Invalid"')));
  expect((await troupe('trace hello --failed')).out).toMatch(/AddOnTemplate hello changed[^]*FAILED: 422/);
  for (const secret of [PASSWORD, fleet.lab.adminToken]) expect(await stream()).not.toContain(secret);
});

test('a replica is drained and taken back, and the last one is refused', async () => {
  expect(await troupe('drain replica-0')).toMatchObject({ code: 0, out: expect.stringMatching(/is drained: [1-9]/) });
  const [actors, last] = await Promise.all([json('actors'), troupe('drain replica-1')]);
  expect(new Set(actors.map(({ replica }) => replica))).toEqual(new Set(['replica-1']));
  expect(last).toMatchObject({ code: 2, err: expect.stringContaining('no other replica could run its actors') });
  expect((await troupe('undrain replica-0')).code).toBe(0);
  await until('it runs a cluster again', async () => (await fleet.actorsOn(fleet.replicas[0], 'cluster')) === 1);
});

test('with the hub down, actors are listed and restarted, and set-aside messages retried', async () => {
  await fleet.hub.child.stop();
  const entry = { envelope: envelope({ to: 'addon/hello' }), cause: 'it \x1b[31mbroke', at: new Date().toISOString() };
  await admin.lpush('troupe:set-aside', JSON.stringify(entry));
  const [[before], replicas, queues] = await Promise.all([
    json('actors cluster/east'),
    troupe('replicas'),
    troupe('queues'),
  ]);
  expect(replicas.out).toMatch(/^REPLICA +STATE +ADDONS.*\nreplica-0 .*\nreplica-1 /);
  expect(queues).toMatchObject({
    code: 1,
    out: expect.stringMatching(/DEPTH +OLDEST[^]*addon\/hello .* it \ufffd\[31mbroke/),
  });
  const [restart, retry] = await Promise.all([troupe('restart cluster/east'), troupe('queues retry')]);
  expect([restart.out, retry.out]).toEqual([
    expect.stringContaining('has restarted'),
    expect.stringContaining('Retrying 1 message.'),
  ]);
  expect(await admin.hget('troupe:locks', 'cluster/east')).not.toContain(before.epoch);
  expect(await admin.llen('troupe:set-aside')).toBe(0);
});

test('what cannot be done is said in one line', async () => {
  const cases = [
    [troupe('drain nobody'), 2, 'there are replica-0, replica-1'],
    [troupe('restart cluster/nowhere'), 2, 'no replica runs'],
    [troupe('replicas --redis-prefix other'), 1, 'under the prefix "other"'],
    [troupe('trace', ''), 2, 'give --redis'],
    [troupe('actors', `redis://:${PASSWORD}@127.0.0.1:${await freePort()}`), 2, 'ECONNREFUSED'],
  ];
  for (const [running, code, words] of cases) {
    const result = await running;
    expect(result).toEqual({ code, out: '', err: expect.stringContaining(words) });
    expect([result.err.trim().split('\n').length, result.err.includes(PASSWORD)]).toEqual([1, false]);
  }
});
