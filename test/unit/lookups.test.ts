import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { withLoopbackApi } from '../../src/adapters/helm/loopback-api.js';
import { ApiError } from '../../src/kube/api.js';
import { kindNamed } from '../../src/resources/kind.js';
import { MIB } from '../../src/resources/size.js';
import { LOOKUP_LIMITS, Lookups } from '../../src/sources/helm/lookups.js';
import { ChartRenderer } from '../../src/sources/helm/renderer.js';
import * as o from '../support/objects.js';

const secret = (name) => ({ apiVersion: 'v1', kind: 'Secret', namespace: 'web', name });
const LIST = secret('');

/** A member that checks each object against the kind's schema as it arrives, as the real client does. */
const member = (objects) => ({
  discover: async (_, kind) => kindNamed('', kind),
  get: async ({ schema }, { name }) => schema.parse(await objects(name)),
  list: async ({ schema }) => Array.from(objects(), (each) => schema.parse(each)),
});
const sized = (mib) => () => o.configMap('web/a', { a: 'x'.repeat(mib * MIB) });
const lookupsOf = (held = { bytes: 0 }, clock = { now: () => 0 }) => new Lookups(held, clock);
const failureOf = (confirming) => confirming.catch((error) => error.state);

describe('lookups', () => {
  test('a member that fails postpones the render, and one that forbids refuses it', async () => {
    const failing = (code) => member(() => Promise.reject(new ApiError(code, 'no')));
    const states = [503, 403].map((code) => failureOf(lookupsOf().confirm(failing(code), [secret('a')])));
    const message = "the chart's lookup of Secret web/a failed: no";
    expect(await Promise.all(states)).toMatchObject([
      { is: 'waiting', message },
      { is: 'refused', message },
    ]);
  });

  test('an object that keeps changing is read once, so that the render ends', async () => {
    let reads = 0;
    const [lookups, api] = [lookupsOf(), member(() => o.configMap('web/a', { read: ++reads }))];
    expect([await lookups.confirm(api, [secret('a')]), await lookups.confirm(api, [secret('a')])]).toEqual([
      false,
      true,
    ]);
    expect(reads).toBe(1);
  });

  test('a list that never ends is stopped at the limit on size, and at that on time', async () => {
    const endless = (next) =>
      member(function* () {
        for (;;) yield next();
      });
    expect(await failureOf(lookupsOf().confirm(endless(sized(1)), [LIST]))).toMatchObject({
      is: 'refused',
      message: expect.stringContaining('limit of 16 MiB'),
    });
    let now = 0;
    const slow = lookupsOf(undefined, { now: () => (now += 1000) });
    expect(await failureOf(slow.confirm(endless(sized(0)), [LIST]))).toMatchObject({
      is: 'waiting',
      message: expect.stringContaining('limit of 60 s'),
    });
  });

  test("an add-on's clusters wait while the others hold too much, and no longer", async () => {
    const [held, api] = [{ bytes: LOOKUP_LIMITS.addonBytes - 1.5 * MIB }, member(sized(1))];
    const first = lookupsOf(held);
    await first.confirm(api, [secret('a')]);
    expect(await failureOf(lookupsOf(held).confirm(api, [secret('a')]))).toMatchObject({ is: 'waiting' });
    first.close();
    expect(await lookupsOf(held).confirm(api, [secret('a')])).toBe(false);
  });

  test('there is a limit on how many there are, and on how many depend on each other', async () => {
    const many = Array.from({ length: LOOKUP_LIMITS.count + 1 }, (_, i) => secret(`s${i}`));
    const [lookups, api] = [lookupsOf(), member(sized(0))];
    await expect(lookups.confirm(api, many)).rejects.toThrow('limit of 500 different lookups');
    for (const each of many.slice(0, LOOKUP_LIMITS.rounds)) await lookups.confirm(api, [each]);
    await expect(lookups.confirm(api, [secret('last')])).rejects.toThrow('depend on each other');
  });

  test("a list leaves out Troupe's records, credentials for clusters and the tunnel's token", async () => {
    const record = o.secret('troupe-system/release.a.b', {}, { labels: { 'app.kubernetes.io/managed-by': 'troupe' } });
    const all = [
      record,
      o.remoteSecret('east', {}),
      o.secret('troupe-agent/troupe-agent'),
      o.secret('troupe-system/other'),
    ];
    const lookups = lookupsOf();
    await lookups.confirm(
      member(() => all),
      [{ ...LIST, namespace: '' }],
    );
    expect([...lookups.answers.values()].map(({ json }) => JSON.parse(json).items)).toEqual([[all[3]]]);
  });
});

test('the API that helm is given answers only reads, at its own address, and only while helm runs', async () => {
  const cluster = { kubeVersion: {}, apiVersions: ['v1', 'v1/Secret'], lookup: () => '{}' };
  const statusOf = (url, method = 'GET') => fetch(`${url}/api/v1/Secret`, { method }).then(({ status }) => status);
  const server = await withLoopbackApi(cluster, async (url) => {
    const statuses = [statusOf(url), statusOf(url, 'DELETE'), statusOf(new URL(url).origin)];
    expect(await Promise.all(statuses)).toEqual([200, 404, 404]);
    return url;
  });
  await expect(statusOf(server)).rejects.toThrow();
});

test.each([
  [1, '{{ .Release.Name }} {{ include "a" (dict "Release" $.Release "b" 1) }} {{ .Values.revisionHistoryLimit }}'],
  [2, '{{ if .Release.IsUpgrade }}'],
  [2, '{{ with .Values }}{{ $.Release.IsInstall }}'],
  [7, '{{ .Release.Revision }}'],
  [7, '{{ get (get . "Release") "Revision" }}'],
  [7, '{{ toYaml .Release }}'],
  [7, 'charts/packed.tgz\0'],
])(
  'the 7th revision of a release shares the render of number %i if its chart or values have %s',
  async (lowest, text) => {
    const lowestWith = (files, values) => {
      const archive = { digest: 'a', content: gzipSync(files).toString('base64') };
      return new ChartRenderer({}).lowestLike(7, { archive }, values);
    };
    expect(await lowestWith(text, {})).toBe(lowest);
    if (!/["\0]/.test(text)) expect(await lowestWith('', { text })).toBe(lowest);
  },
);
