import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { documentsIn } from '../../src/actors/charts/yaml.js';
import { HELM_LIMITS, HelmProgram } from '../../src/adapters/helm/program.js';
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
found: {{ len (lookup "v1" "Secret" "" "") }}
cluster: {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "a.io/v1/B" }} {{ .Release.Namespace }}
`;
  archive = readFileSync(await shop.publish('app', '1.0.0', { 'templates/seen.yaml': template }));
});
afterAll(() => shop.close());

const render = (program, values = {}) =>
  program.template({
    archive,
    releaseName: 'app',
    namespace: 'web',
    values,
    kubeVersion: 'v1.31.2-eks-1',
    apiVersions: ['a.io/v1/B'],
  });

test("a render is for the member, and has neither this process's variables nor values in its arguments", async () => {
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
  const values = { password: 'hunter2 \u0085\u2028 😀 a/b "\\', big: 12345678 };
  const [seen] = documentsIn(await render(helm, values).finally(() => vi.unstubAllEnvs()));
  expect({ ...seen, values: JSON.parse(Buffer.from(seen.values, 'base64')) }).toEqual({
    kind: 'Seen',
    values,
    found: 0,
    cluster: '31 true web',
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
  expect(await helm.pull(request)).toEqual(archive);
  await expect(helm.pull({ ...request, access: {} })).rejects.toThrow(/401|credential/);
  await expect(helm.pull({ ...request, version: '2.0.0' })).rejects.toThrow(/not found/);
  expect(spy.calls().join()).not.toContain(shop.credentials.password);
});

test.each(['https', 'oci'])('over %s, a certificate is checked against the authority that is given', async (scheme) => {
  const tls = loopbackCertificate();
  const secure = await new ChartShop().open(tls);
  onTestFinished(() => secure.close());
  secure.stock('app', '1.0.0', archive);
  const request = { repository: `${scheme}://${secure.host}/open`, chart: 'app', version: '1.0.0', plainHttp: false };
  expect(await helm.pull({ ...request, access: { certificateAuthority: tls.cert } })).toEqual(archive);
  await expect(helm.pull({ ...request, access: {} })).rejects.toThrow(/x509/);
});

test('time, output and the size of an archive have limits', async () => {
  const hanging = path.join(shop.folder, 'hanging');
  writeFileSync(hanging, '#!/bin/sh\nsleep 600\n');
  chmodSync(hanging, 0o755);
  await expect(render(new HelmProgram(hanging, { ...HELM_LIMITS, templateMs: 50 }))).rejects.toThrow(
    'did not finish within',
  );
  const strict = new HelmProgram(HELM, { ...HELM_LIMITS, outputBytes: 10, archiveBytes: 10 });
  await expect(render(strict)).rejects.toThrow('printed more than the limit');
  await expect(
    strict.pull({ repository: shop.urlOf('open'), chart: 'app', version: '1.0.0', access: {} }),
  ).rejects.toThrow('larger than the limit');
});

test('without helm, the reason says what to do', async () => {
  await expect(render(new HelmProgram(path.join(shop.folder, 'absent')))).rejects.toThrow(/ENOENT.*--helm/);
});
