import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { load } from 'js-yaml';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { rolloutGauges } from '../../src/actors/addon/gauges.js';
import { clusterGauge } from '../../src/actors/cluster/gauges.js';
import { notifierGauges } from '../../src/actors/notifier/kind.js';
import { Metrics, MOST_SERIES } from '../../src/adapters/telemetry/metrics.js';
import { otlpExporter } from '../../src/adapters/telemetry/tracing.js';
import { recordingLog } from '../support/actors.js';

const rules = load(readFileSync('deploy/alerts.yaml', 'utf8')).groups.flatMap((group) => group.rules);
const { panels } = JSON.parse(readFileSync('deploy/dashboard.json', 'utf8'));
const expressions = [...rules, ...panels.flatMap(({ targets = [] }) => targets)].map(({ expr }) => expr);

function metricsWith(addons = new Map(), clusters = []) {
  const metrics = new Metrics();
  metrics.watch({ runtime: () => undefined, isReady: () => true });
  metrics.expect({
    kind: 'addon',
    gauges: [
      clusterGauge({ clusters: { values: () => clusters } }),
      ...rolloutGauges(addons),
      ...notifierGauges({ values: () => [{ metadata: { name: 'chat' } }] }, {}),
    ],
  });
  return metrics;
}

describe('the alerts and the dashboard', () => {
  test('name only metrics that exist, and select only by labels that those have', async () => {
    const metrics = metricsWith(
      new Map([['a', { rolloutMetrics: { state: 'Completed', clusters: new Map([['done', 1]]) } }]]),
    );
    metrics.time('addon', 'work', 1);
    const lines = (await metrics.registry.metrics()).split('\n');
    const uses = expressions.flatMap((expr) => [...expr.matchAll(/\b((?:troupe|process|nodejs)_\w+)(?:\{(.*?)\})?/g)]);
    expect(uses.length).toBeGreaterThan(expressions.length);
    for (const [, name, selector = ''] of uses) {
      const series = lines.find((line) => line.split(/[ {]/)[0] === name);
      expect(series, name).toBeDefined();
      // Prometheus adds the namespace.
      for (const [, label] of selector.matchAll(/(\w+)[=!]/g)) {
        if (label !== 'namespace') expect(series).toContain(`${label}="`);
      }
    }
  });

  test('name only label values that the code has', () => {
    const files = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.ts'));
    const source = files.map((file) => readFileSync(`src/${file}`, 'utf8')).join('\n');
    const values = [...expressions.join().matchAll(/(?:state|trouble|work)[=!~]+"(.*?)"/g)].flatMap(([, list]) =>
      list.split('|'),
    );
    expect(values).toContain('TooManyFailures');
    expect(values.filter((value) => !source.includes(`'${value}'`))).toEqual([]);
  });

  test('have a line in the runbook for each alert, and the runbook has no other', () => {
    const lines = readFileSync('docs/operations.md', 'utf8').matchAll(/^\| `(Troupe\w+)`/gm);
    expect([...lines].map(([, alert]) => alert)).toEqual(rules.map(({ alert }) => alert));
  });
});

describe('the gauges', () => {
  test('count clusters without naming any', async () => {
    const cluster = (status, annotations) => ({
      metadata: { name: 'east', annotations },
      status: status && { conditions: [{ type: 'ManagedClusterConditionAvailable', status }] },
    });
    const pushed = { 'troupe.dev/delivery': 'push' };
    const metrics = metricsWith(new Map(), [
      cluster('True', pushed),
      cluster('True', pushed),
      cluster('False', pushed),
      cluster(),
    ]);
    const { values } = await metrics.registry.getSingleMetric('troupe_clusters').get();
    expect(
      values.filter(({ value }) => value > 0).map(({ labels, value }) => [...Object.values(labels), value]),
    ).toEqual([
      ['push', 'available', 2],
      ['push', 'unavailable', 1],
      ['agent', 'unknown', 1],
    ]);
  });

  test('have a bounded number of series, keep the add-ons that are not ready, and forget those that left', async () => {
    const addon = (name, state) => [name, { rolloutMetrics: { state, clusters: new Map() } }];
    const addons = new Map([
      ...Array.from({ length: 3000 }, (_, i) => addon(`${i}`, 'Completed')),
      addon('bad', 'Invalid'),
    ]);
    const gauge = metricsWith(addons).registry.getSingleMetric('troupe_rollout_state');
    const names = (await gauge.get()).values.map(({ labels }) => labels.addon);
    expect([names.length, names[0]]).toEqual([MOST_SERIES, 'bad']);
    addons.clear();
    expect((await gauge.get()).values).toEqual([]);
  });
});

describe('the export', () => {
  afterEach(() => vi.unstubAllEnvs());
  const ids = { trace: 'ab'.repeat(16), id: 'cd'.repeat(8), parent: 'ef'.repeat(8) };
  const step = {
    ...ids,
    is: 'request',
    name: 'PATCH /map',
    actor: 'cluster/east',
    replica: 'a',
    at: 1.8e12,
    ms: 2,
    failure: '422',
  };

  /** Exports one step to a collector of the test's own, and resolves with what that got. */
  async function exported(variables, { create = createServer, status = 200 } = {}) {
    const got = [];
    const collector = create(async (request, response) => {
      got.push({ path: request.url, headers: request.headers, body: await buffer(request) });
      const isGrpc = create !== createServer;
      response.writeHead(status, isGrpc ? { 'content-type': 'application/grpc' } : {});
      if (isGrpc) response.addTrailers({ 'grpc-status': '0' });
      response.end(isGrpc ? Buffer.alloc(5) : undefined);
    });
    await once(collector.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void collector.close());
    const all = { EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`, ...variables };
    for (const [name, value] of Object.entries(all)) vi.stubEnv(`OTEL_${name}`, value);
    const { log, lines } = recordingLog();
    const exporter = await otlpExporter(process.env, { service: 'troupe', replica: 'a', log });
    exporter?.add(step);
    await exporter?.close().catch(() => {});
    return { got, exporter, said: lines.map(({ msg, cause = '' }) => `${msg} ${cause}`).join() };
  }

  test("keeps a step's ids, and follows the standard variables", async () => {
    const { got } = await exported({
      EXPORTER_OTLP_PROTOCOL: 'http/json',
      EXPORTER_OTLP_HEADERS: 'x-team=a',
      SERVICE_NAME: 'fleet',
    });
    expect(got).toMatchObject([{ path: '/v1/traces', headers: { 'x-team': 'a' } }]);
    const [{ resource, scopeSpans }] = JSON.parse(got[0].body).resourceSpans;
    expect(resource.attributes).toContainEqual({ key: 'service.name', value: { stringValue: 'fleet' } });
    expect(scopeSpans[0].spans).toMatchObject([
      { traceId: ids.trace, spanId: ids.id, parentSpanId: ids.parent, name: 'PATCH', status: { code: 2 } },
    ]);
    expect(scopeSpans[0].spans[0].endTimeUnixNano).toBe('1800000000002000000');
  });

  test.each([
    ['protobuf, by default', {}, createServer, 'application/x-protobuf'],
    ['gRPC', { EXPORTER_OTLP_TRACES_PROTOCOL: 'grpc' }, createHttp2Server, 'application/grpc'],
  ])('speaks %s', async (_, variables, create, type) => {
    const { got } = await exported(variables, { create });
    expect([got[0].headers['content-type'], got[0].body.includes(Buffer.from(ids.trace, 'hex'))]).toEqual([type, true]);
  });

  test.each([
    [{ EXPORTER_OTLP_ENDPOINT: '' }, ''],
    [{ SDK_DISABLED: 'TRUE' }, ''],
    [{ TRACES_EXPORTER: 'none' }, ''],
    [{ TRACES_EXPORTER: 'zipkin' }, 'OTEL_TRACES_EXPORTER'],
    [{ EXPORTER_OTLP_PROTOCOL: 'thrift' }, 'OTEL_EXPORTER_OTLP_PROTOCOL'],
    [{ EXPORTER_OTLP_ENDPOINT: '127.0.0.1' }, 'OTEL_EXPORTER_OTLP_ENDPOINT'],
  ])('is off with %j', async (variables, named) => {
    expect(await exported(variables)).toMatchObject({
      exporter: undefined,
      said: named && expect.stringContaining(named),
    });
  });

  test('samples a trace as a whole', async () => {
    expect((await exported({ TRACES_SAMPLER: 'parentbased_traceidratio', TRACES_SAMPLER_ARG: '0' })).got).toEqual([]);
  });

  test('says when the collector refuses', async () => {
    expect((await exported({}, { status: 403 })).said).toContain('cannot export traces');
  });
});
