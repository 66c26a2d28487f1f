import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as textOf } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { NoAnswer, Prometheus } from '../../src/actors/addon/rollout/prometheus.js';
import { sendRequest } from '../../src/adapters/streams/request.js';
import { freePort } from '../../src/cli/dev/processes.js';
import { comparisonFrom } from '../../src/domain/measurement/comparison.js';
import { readingsOf } from '../../src/domain/measurement/readings.js';
import { historyOf } from '../../src/domain/rollout/history.js';
import { readHttpEndpoint } from '../../src/sources/http-endpoint.js';
import { USABLE } from '../support/charts.js';
import { runCli } from '../support/cli.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { TestPrometheus } from '../support/prometheus.js';

const fleet = useFleet({ replicas: 0 });
const prometheus = new TestPrometheus();
const { samples } = prometheus;
const STATE = 'troupe.dev/measurement-state';

async function clientOf(keys) {
  const given = Object.entries(keys).filter(([, text]) => text !== undefined);
  const data = Object.fromEntries(given.map(([key, text]) => [key, btoa(text)]));
  const secret = { ...o.secret('default/keys', {}, USABLE), data };
  const server = await readHttpEndpoint({ get: async () => secret }, secret.metadata);
  return new Prometheus(server, sendRequest, new AbortController().signal);
}

/** The last whole second. */
const justNow = () => ({ start: Math.floor(Date.now() / 1000) * 1000, stepMs: 1000, points: 1 });

async function read(text, client, range = justNow()) {
  client ??= await clientOf(prometheus.keys);
  const comparison = comparisonFrom(text, 'expr');
  const [{ is, why }] = readingsOf(comparison, await client.range(comparison.query, range), range);
  return why ? `${is}: ${why}` : is;
}

const standIns = [];

/** For what a real Prometheus cannot be made to say. Resolves with its address. */
async function standIn(answerTo) {
  const server = createServer(async (request, reply) => {
    const answer = answerTo(request, new URLSearchParams(await textOf(request)));
    reply.end(typeof answer === 'string' ? answer : JSON.stringify(answer));
  });
  standIns.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

beforeAll(async () => {
  const given = { 'errors{pod="a"}': 0, 'errors{pod="b"}': 7, 'calls{pod="a"}': 0, 'calls{pod="b"}': 100, budget: 5 };
  for (const [series, value] of Object.entries(given)) samples.set(series, value);
  [fleet.replica] = await Promise.all([fleet.startReplica('replica'), prometheus.start(fleet.lab)]);
  await fleet.hub.put(o.binding('global'), o.secret('default/prometheus', prometheus.keys, USABLE));
  await until('Prometheus has scraped', async () => (await read('budget == 5')) === 'held');
});
afterAll(() => [prometheus, ...standIns].forEach((server) => server.close()));

describe.concurrent('an expression, on a real Prometheus', () => {
  test.each([
    ['errors < 8', /^held$/],
    ['errors <= bool 7 # at most', /^held$/],
    ['(8 > errors)', /^held$/],
    ['-errors > -8', /^held$/],
    ['errors offset 1ms < 0x8', /^held$/],
    ['errors < Inf', /^held$/],
    ['errors <= calls', /^held$/],
    ['scalar(budget) != 4', /^held$/],
    ['(nothing or vector(0)) == 0', /^held$/],
    ['(errors / calls >= 0) < 0.1', /^held$/],
    ['errors < 1', /^breached: `errors < 1` did not hold: it was 7 for errors\{.*pod="b"\}$/],
    ['errors > 7', /^breached: .* it was 0 for .*, and 1 more series failed$/],
    ['errors < 010 - 1', /^breached: .* its left side minus its right was 0 for/],
    ['errors < on () group_left budget', /^breached: .* minus its right was 2 for \{.*pod="b"\}$/],
    ['budget / 0 < 1', /^breached: .* it was Infinity/],
    ['-budget / 0 > 1', /^breached: .* it was -Infinity/],
    ['errors / calls < 0.01', /^breached: .* it was 0.07 for/],
    ['errors / calls < 0.1', /^unanswered: .* gives NaN for \{.*pod="a"\}$/],
    ['errors / calls != 1', /^unanswered: .* gives NaN/],
    ['scalar(nothing) < 1', /^unanswered: .* gives NaN$/],
    ['nothing < 1', /^unanswered: `nothing < 1` gives no data$/],
    ['sum(errors) < calls', /^unanswered: .* gives no data$/],
  ])('%s', async (text, wanted) => {
    expect(await read(text)).toMatch(wanted);
  });

  test('has a value at each point of a range, by the clock that dates the samples', async () => {
    const client = await clientOf({ ...prometheus.keys, address: `${prometheus.address}/api/v1/` });
    expect(Math.abs((await client.now()) - Date.now())).toBeLessThan(30_000);
    const [{ values }] = await client.range('vector(time()) != 105', { start: 100_000, stepMs: 5000, points: 3 });
    expect([...values]).toEqual([100, undefined, 110]);
  });

  test.each([
    ['errors[1m] < 1', {}, /^Prometheus says: invalid expression type "range vector"/],
    ['errors < 1', { 'ca.crt': undefined }, /^Prometheus cannot be reached: its certificate is not trusted/],
    ['errors < 1', { address: 'prometheus:9090' }, /address of the Secret default\/keys is not one http or https URL/],
    ['errors < 1', { token: 'two words' }, /token in its Secret must be one word/],
  ])('has no answer for %s with %j', async (text, keys, message) => {
    await expect((async () => read(text, await clientOf({ ...prometheus.keys, ...keys })))()).rejects.toThrow(message);
  });

  test('has no answer at the wrong path', async () => {
    const client = await clientOf({ ...prometheus.keys, address: new URL(prometheus.address).origin });
    await expect(read('errors < 8', client)).rejects.toThrow('Prometheus answers with HTTP 404');
  });
});

describe.concurrent('what stands in front of Prometheus', () => {
  const range = { start: 100_000, stepMs: 1000, points: 1 };
  const passing = { status: 'success', data: { resultType: 'matrix', result: [{ metric: {}, values: [[100, '0']] }] } };

  async function readFrom(answerTo) {
    const client = await clientOf({ address: await standIn(answerTo), token: 'hunter2\n' });
    return read('errors < 1', client, range).catch((error) =>
      error instanceof NoAnswer ? error.message : Promise.reject(error),
    );
  }

  test.each([
    ['a note on the query', { ...passing, warnings: ['PromQL info: metric might not be a counter'] }, /^held$/],
    ['a warning', { ...passing, warnings: ['store is down'] }, /answer may be wrong: store is down$/],
    ['a partial answer', { ...passing, isPartial: true }, /answer is partial$/],
    ['a page to sign in on', '<html>', /not one of Prometheus' API$/],
    ['an answer without data', { status: 'success' }, /not one of Prometheus' API$/],
    ['a huge answer', ' '.repeat(9 << 20) + JSON.stringify(passing), /larger than the limit of 8 MiB/],
  ])('gives %s', async (_what, answer, wanted) => {
    expect(await readFrom(() => answer)).toMatch(wanted);
  });

  test('gets the token, and cannot bring it or the address into a message', async () => {
    const echo = ({ headers }) => ({ status: 'error', error: `${headers.authorization} is not for ${headers.host}` });
    expect(await readFrom(echo)).toBe('Prometheus says: Bearer … is not for …');
  });
});

/** An add-on whose revision 1 is complete on the stages NAME-dev and NAME-prod, and whose dev then gets a measurement. */
async function staged(name, { expr = `${name} < 1`, secret = 'prometheus', soak = '2s', deadline, annotations } = {}) {
  const { hub, member } = fleet;
  const [dev, prod] = [`${name}-dev`, `${name}-prod`];
  await Promise.all([dev, prod].map((each) => fleet.register(each, [each])));
  const stages = { 'troupe.dev/stages': `${dev}, ${prod}`, ...annotations };
  await fleet.publish(name, [o.marker(name, '1')], { placements: [dev, prod], annotations: stages });
  await hub.expectCondition(o.addon(name), 'Ready');
  const measurements = `${dev}:\n  secret: { namespace: default, name: ${secret} }\n  expr: ${expr}\n`;
  const addon = o.addon(name, { placements: [dev, prod], annotations: { 'troupe.dev/measurements': measurements } });
  addon.spec.installStrategy.placements[0].rolloutStrategy = {
    type: 'All',
    all: { minSuccessTime: soak, progressDeadline: deadline },
  };
  const { generation } = (await hub.put(addon)).metadata;
  await hub.expectCondition(addon, 'Ready', { status: 'True', observedGeneration: generation });
  const versionOn = async (cluster) => (await member.get(o.markerOn(name, cluster))).data.version;
  const versions = async () => (await versionOn(dev)) + (await versionOn(prod));
  return {
    addon,
    versions,
    publish: () => hub.put(o.template(name, [o.marker(name, '2')])),
    ready: (reason, message = /./) => hub.expectCondition(addon, 'Ready', { reason, message }),
    runs: (wanted) => until(`${name} runs ${wanted}`, async () => (await versions()) === wanted),
    recorded: (what, test) => hub.expect(addon, what, ({ metadata }) => test(metadata.annotations[STATE])),
    status: (...flags) => runCli(['rollout', 'status', name, '--kubeconfig', hub.file, ...flags]),
  };
}

describe.concurrent('a stage with a measurement', () => {
  test('waits without writing while there is no data, and lets the revision on once it has held', async () => {
    const subject = await staged('passing');
    await subject.publish();
    await subject.ready('Progressing', /`passing < 1` gives no data/);
    const waiting = await fleet.hub.get(subject.addon);
    const { code, text } = await subject.status('--timeout', '3s');
    expect([code, text]).toEqual([3, expect.stringContaining('gives no data')]);
    expect(await subject.versions()).toBe('21');
    expect((await fleet.hub.get(subject.addon)).metadata.resourceVersion).toBe(waiting.metadata.resourceVersion);
    samples.set('passing', 0);
    await subject.runs('22');
    await subject.ready('Completed');
    await subject.recorded('has no verdict left', (state) => state === undefined);
  });

  test('is rolled back by one series that fails among others', async () => {
    samples.set('failing{pod="a"}', 0).set('failing{pod="b"}', 3);
    const subject = await staged('failing', { annotations: { 'troupe.dev/rollback': 'auto' } });
    await subject.publish();
    const cause = /its measurement failed: at \S+, `failing < 1` did not hold: it was 3 for failing\{.*pod="b"\}/;
    await subject.ready('RolledBack', cause);
    await subject.runs('11');
    const { outcome, failure } = historyOf(await fleet.hub.get(subject.addon)).at(-1);
    expect([outcome, failure.message]).toEqual(['rolled-back', expect.stringMatching(cause)]);
    await fleet.hub.expectEvent(subject.addon, cause);
  });

  test('times out while Prometheus cannot be reached, and goes on when it can', async () => {
    samples.set('silent', 0);
    const port = await freePort();
    await fleet.hub.put(o.secret('default/silent', { address: `http://127.0.0.1:${port}` }, USABLE));
    const subject = await staged('silent', { secret: 'silent', soak: '1s', deadline: '1s' });
    await subject.publish();
    const { message } = await subject.ready('TooManyFailures', /by the progressDeadline: .*ECONNREFUSED/);
    expect(message).not.toContain(String(port));
    expect(await subject.versions()).toBe('21');
    await fleet.hub.put(o.secret('default/silent', prometheus.keys, USABLE));
    await subject.runs('22');
  });

  test('uses no Secret that lacks the label', async () => {
    await fleet.hub.put(o.secret('default/private', prometheus.keys));
    const subject = await staged('private', { secret: 'private', expr: 'budget == 5' });
    await subject.publish();
    await subject.ready('Progressing', /default\/private must be a Secret that exists and is labelled/);
    expect(await subject.versions()).toBe('21');
  });

  test('is judged by the clock of Prometheus, which may be an hour ahead', async () => {
    const front = await standIn((_, form) => {
      const now = Date.now() / 1000 + 3600;
      if (!form.has('start')) return { status: 'success', data: { result: [now, String(now)] } };
      const [start, end] = ['start', 'end'].map((name) => Number(form.get(name)));
      const times = Array.from({ length: end - start + 1 }, (_, i) => start + i);
      const values = times.map((at) => [at, at < now - 1800 ? '1' : '0']);
      return { status: 'success', data: { result: [{ metric: {}, values }] } };
    });
    await fleet.hub.put(o.secret('default/ahead', { address: front }, USABLE));
    const subject = await staged('ahead', { secret: 'ahead' });
    await subject.publish();
    await subject.runs('22');
  });

  test('goes on after a restart, and finds a breach that came and went while no replica ran', async () => {
    const [calm, unseen] = await Promise.all([staged('calm'), staged('unseen')]);
    for (const subject of [calm, unseen]) await subject.publish();
    for (const subject of [calm, unseen]) await subject.ready('Progressing', /gives no data/);
    await fleet.replica.child.stop('SIGTERM');
    samples.set('calm', 0);
    for (const value of [1, 0]) {
      samples.set('unseen', value);
      await until(`it is ${value}`, async () => (await read(`unseen == ${value}`)) === 'held');
    }
    await fleet.startReplica('successor');
    await unseen.ready('TooManyFailures', /`unseen < 1` did not hold: it was 1/);
    expect(await unseen.status()).toMatchObject({ code: 1, text: expect.stringContaining('did not hold') });
    await calm.runs('22');
    expect(await unseen.versions()).toBe('21');
  });
});
