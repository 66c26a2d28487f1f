import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { HelmProgram } from '../../src/adapters/helm/program.js';
import { POOL_LIMITS, ProgramPool } from '../../src/adapters/programs/pool.js';
import { sha256 } from '../../src/resources/hash.js';
import { valuesIn } from '../../src/sources/helm/values.js';
import { childOf } from '../../src/system/signals.js';
import { loopbackCertificate } from '../support/certificate.js';
import { ChartShop, HELM } from '../support/charts.js';

const shop = new ChartShop();
const spy = shop.spy();
const helm = new HelmProgram(spy.program);
let archive;

beforeAll(async () => {
  await shop.open();
  const template = `kind: Seen
values: {{ toJson .Values | b64enc }}
found: {{ (lookup "a.io/v1" "B" "n" "a:b c").asked }}
release: {{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}
version: {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.KubeVersion.Minor }}
cluster: {{ .Capabilities.APIVersions.Has "policy/v1beta1" }} {{ .Capabilities.APIVersions.Has "a.io/v1/B" }} {{ .Release.Namespace }}
`;
  archive = readFileSync(await shop.publish('app', '1.0.0', { 'templates/seen.yaml': template }));
});
afterAll(() => shop.close());

const { signal } = childOf();
const pull = (request, from = helm, until = signal) => from.pull({ plainHttp: false, access: {}, ...request }, until);

async function render(program, values = {}, bytes = archive) {
  const cluster = {
    kubeVersion: { gitVersion: 'v1.31.2-eks-1', major: '1', minor: '31+' },
    apiVersions: ['a.io/v1', 'a.io/v1/B'],
    releaseRevision: 7,
    lookup: (asked) => JSON.stringify({ apiVersion: 'a.io/v1', kind: 'B', asked: Object.values(asked).join() }),
  };
  const packaged = { digest: sha256(bytes), content: bytes.toString('base64') };
  const request = { archive: packaged, releaseName: 'app', namespace: 'web', values, ...cluster };
  return (await program.template(request, signal)).output;
}

const chartOf = async (name, template) =>
  readFileSync(await shop.publish(name, '1.0.0', { 'templates/a.yaml': template }));

test("a render is for the member, and has neither this process's variables nor values in its arguments", async () => {
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
  const values = { password: 'hunter2 \u0085\u2028 😀 a/b "\\', big: 12345678 };
  const seen = valuesIn(await render(helm, values).finally(() => vi.unstubAllEnvs()));
  expect({ ...seen, values: JSON.parse(Buffer.from(seen.values, 'base64')) }).toEqual({
    kind: 'Seen',
    values,
    found: 'a.io/v1,B,n,a:b c',
    release: '7 false true',
    version: 'v1.31.2-eks-1 31+',
    cluster: 'false true web',
  });
  expect(spy.calls().join()).not.toMatch(/hunter2|KUBERNETES_SERVICE_HOST/);
});

test.each(['http', 'oci'])('a private chart is pulled over %s, with no password in the arguments', async (scheme) => {
  const request = {
    repository: `${scheme}://${shop.host}/private`,
    chart: 'app',
    version: '1.0.0',
    plainHttp: true,
    access: shop.credentials,
  };
  expect(await pull(request)).toEqual(archive);
  await expect(pull({ ...request, access: {} })).rejects.toThrow(/401|credential/);
  await expect(pull({ ...request, version: '2.0.0' })).rejects.toThrow(/not found/);
  expect(spy.calls().join()).not.toContain(shop.credentials.password);
});

test.each(['https', 'oci'])('over %s, a certificate is checked against the authority that is given', async (scheme) => {
  const tls = loopbackCertificate();
  const secure = await new ChartShop().open(tls);
  onTestFinished(() => secure.close());
  secure.stock('app', '1.0.0', archive);
  const request = { repository: `${scheme}://${secure.host}/open`, chart: 'app', version: '1.0.0', plainHttp: false };
  expect(await pull({ ...request, access: { certificateAuthority: tls.cert } })).toEqual(archive);
  await expect(pull({ ...request, access: {} })).rejects.toThrow(/x509/);
});

test.each([
  ['a list that grows', '{{ len (until 200000000) }}'],
  ['one allocation', '{{ len (repeat 1200000000 "x") }}'],
])('a template that takes gigabytes with %s is stopped at the limit on memory', async (_, template) => {
  const greedy = await chartOf('greedy', `a: ${template}`);
  const render512 = { ...POOL_LIMITS.large.render, memoryBytes: 512 * 1024 * 1024 };
  const pool = new ProgramPool({ ...POOL_LIMITS, large: { ...POOL_LIMITS.large, render: render512 } });
  await expect(render(new HelmProgram(HELM, pool), {}, greedy)).rejects.toMatchObject({
    kind: 'exceeded',
    message: 'helm needed more memory than the limit of 512 MiB',
  });
});

test('a chart that needs more memory than usual is rendered, and the next time at the first try', async () => {
  const large = await chartOf('large', 'size: {{ len (repeat 500000000 "x") }}');
  const before = spy.calls().length;
  for (let i = 0; i < 2; i++) expect(await render(helm, {}, large)).toContain('size: 500000000');
  expect(spy.calls().length - before).toBe(3);
});

test("a chart's own error that speaks of memory is reported as it is", async () => {
  const failing = await chartOf('failing', '{{ fail "x\\nfatal error: out of memory" }}');
  await expect(render(helm, {}, failing)).rejects.toMatchObject({
    kind: 'refused',
    message: expect.stringContaining('fatal error'),
  });
});

test('a render may print 16 MiB, and an archive may have 8', async () => {
  const wordy = await chartOf('wordy', '{{ range until 17 }}\n# {{ repeat 1048576 "x" }}{{ end }}\na: 1');
  await expect(render(helm, {}, wordy)).rejects.toThrow('printed more than the limit of 16 MiB');
  shop.stock('heavy', '1.0.0', randomBytes(8 * 1024 * 1024 + 1));
  await expect(pull({ repository: shop.urlOf('open'), chart: 'heavy', version: '1.0.0' })).rejects.toThrow(
    'larger than the limit of 8 MiB',
  );
});

test('pulls that come together share one download of the index, and each has its own outcome', async () => {
  const other = await chartOf('other', 'a: 1');
  const [repository, leaving] = [shop.urlOf('together'), new AbortController()];
  const before = spy.calls().length;
  const pulls = [
    pull({ repository, chart: 'app', version: '1.0.0' }, helm, leaving.signal),
    ...['absent', 'app', 'other'].map((chart) => pull({ repository, chart, version: '1.0.0' })),
  ];
  leaving.abort(new Error('no longer wanted'));
  const outcomes = (await Promise.allSettled(pulls)).map(({ value, reason }) => value ?? reason.message);
  expect(outcomes).toEqual(['no longer wanted', expect.stringContaining('not found'), archive, other]);
  expect(
    spy
      .calls()
      .slice(before)
      .map((call) => call.split(' ')[0]),
  ).toEqual(['repo', 'pull', 'pull', 'pull']);
});

test('a pull shares no index that came with other credentials', async () => {
  const request = { repository: shop.urlOf('private'), chart: 'app', version: '1.0.0' };
  const outcomes = await Promise.allSettled([pull({ ...request, access: shop.credentials }), pull(request)]);
  expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
});

test('without helm, the reason says what to do', async () => {
  await expect(render(new HelmProgram(path.join(shop.folder, 'absent')))).rejects.toThrow(
    /could not be started.*--helm/,
  );
});
