import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { rootCertificates } from 'node:tls';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { memberConnector } from '../../src/adapters/kubernetes/connect.js';
import { hubAddressOf, hubProfile } from '../../src/adapters/kubernetes/hub-profile.js';
import { addressOf, KUBECONFIG_LIMIT, parseKubeconfig, profileOf } from '../../src/adapters/kubernetes/kubeconfig.js';
import { KubeconfigRefused } from '../../src/resources/kubeconfig.js';

const TOKEN = 'very-secret-token';
const SERVER = 'https://127.0.0.1:6443';
const YAML = `apiVersion: v1
kind: Config
clusters:
- name: c
  cluster:
    server: ${SERVER}
users:
- name: u
  user:
    token: ${TOKEN}
contexts:
- name: x
  context:
    cluster: c
    user: u
current-context: x
`;
const folder = mkdtempSync(path.join(tmpdir(), 'troupe-'));
afterAll(() => rmSync(folder, { recursive: true }));

const base64 = (text) => Buffer.from(text).toString('base64');
const read = (text) => profileOf(parseKubeconfig(Buffer.from(text)));
const json = ({ cluster, user, others = [] } = {}) =>
  JSON.stringify({
    clusters: [{ name: 'c', cluster: { server: SERVER, ...cluster } }],
    users: [{ name: 'u', user: { token: TOKEN, ...user } }, ...others],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  });

function refusalOf(text, allowed = [], author = 'operator') {
  try {
    memberConnector({ allowed, passed: [], environment: {} })(Buffer.from(text), author).close();
    return undefined;
  } catch (error) {
    expect(error).toBeInstanceOf(KubeconfigRefused);
    expect(error.message).not.toContain(TOKEN);
    return error.message;
  }
}

describe('a kubeconfig as people save it', () => {
  test.each(
    Object.entries({
      YAML,
      JSON: json(),
      'JSON with a BOM and tabs': `\ufeff${JSON.stringify(JSON.parse(json()), undefined, '\t')}`,
      CRLF: YAML.replaceAll('\n', '\r\n'),
      'CR alone': YAML.replaceAll('\n', '\r'),
      'a BOM': `\ufeff${YAML}`,
      'UTF-16LE': Buffer.from(`\ufeff${YAML}`, 'utf16le'),
      'UTF-16BE': Buffer.from(`\ufeff${YAML}`, 'utf16le').swap16(),
      'comments and document marks': `# made by hand\n---\n${YAML.replaceAll('\n', ' # note\n')}---\n`,
      'indented as a whole': YAML.replace(/^/gm, '    '),
      'no current-context': YAML.replace('current-context: x', ''),
      'an empty current-context': YAML.replace('current-context: x', 'current-context: ""'),
      'a trailing slash': YAML.replace(SERVER, `${SERVER}/`),
      'no scheme': YAML.replace('https://', ''),
      'numbers in quotes as names': YAML.replaceAll(': c\n', ': "007"\n'),
      'a token in a block': YAML.replace(TOKEN, `|\n      ${TOKEN}`),
      'anchors and merges': `base: &base {token: ${TOKEN}}\n${YAML.replace(`token: ${TOKEN}`, '<<: *base')}`,
      'unknown and null fields': json({ cluster: { extensions: [{ name: 'e' }] }, user: { exec: null, as: null } }),
      'another context first': YAML.replace('contexts:', 'contexts:\n- {name: z, context: {cluster: elsewhere}}'),
    }),
  )('%s', (_, text) => {
    const { server, user } = read(text);
    expect([addressOf(server), user.token.trim(), refusalOf(text)]).toEqual([SERVER, TOKEN, undefined]);
  });

  test('a path stays in the address', () => {
    expect(addressOf(read(YAML.replace(SERVER, `${SERVER}/k8s/c-1/`)).server)).toBe(`${SERVER}/k8s/c-1`);
  });

  test.each(['0123456', '1e3', '0x1f', '12345678901234567890123', 'yes'])(
    'the token %s needs quotes, as for kubectl',
    (token) => {
      expect(refusalOf(YAML.replace(TOKEN, token))).toMatch(/at users.0.user.token: .* put it in quotes/);
      expect(read(YAML.replace(TOKEN, `"${token}"`)).user.token).toBe(token);
    },
  );

  test('a token that is too large to be a number needs none', () => {
    expect(read(YAML.replace(TOKEN, '12e45678')).user.token).toBe('12e45678');
  });

  test.each(Object.entries({ true: true, yes: true, '"true"': true, False: false, off: false }))(
    'insecure-skip-tls-verify: %s',
    (word, meaning) => {
      const { cluster } = read(YAML.replace('    server:', `    insecure-skip-tls-verify: ${word}\n    server:`));
      expect(cluster['insecure-skip-tls-verify']).toBe(meaning);
    },
  );
});

describe('a refusal names its cause and no credential', () => {
  const pem = base64(rootCertificates[0]);
  const nested = Array.from({ length: 9 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`);
  test.each([
    ['is empty', ' \n# nothing\n'],
    ['size limit is 256 KiB', YAML.padEnd(KUBECONFIG_LIMIT + 1)],
    ['not valid YAML (line', YAML.replace(TOKEN, `"${TOKEN}`)],
    ['not valid YAML (line', json().slice(0, -3)],
    ['base64 applied twice', base64(YAML)],
    ['2 YAML documents', `${YAML}---\n${YAML}`],
    ['(line 17): duplicated mapping key', YAML + YAML],
    ['expected object', '[1]'],
    ['at users.0.user.token', json({ user: { token: [TOKEN] } })],
    ['it has no context', '{}'],
    ['2 contexts and no current-context', YAML.replace('current-context: x', '- {name: z, context: {cluster: c}}')],
    ['has no context "z"', YAML.replace('current-context: x', 'current-context: z')],
    ['has no context "x …"', `${YAML}  ${TOKEN}`],
    ['has no cluster "d"', YAML.replace('cluster: c', 'cluster: d')],
    ['has no user "v"', YAML.replace('user: u', 'user: v')],
    ['2 users named "u"', json({ others: [{ name: 'u' }] })],
    ['has no server', json({ cluster: { server: '' } })],
    ['is not a URL', json({ cluster: { server: `${SERVER}/ ${TOKEN}` } })],
    ['not an https or http URL', json({ cluster: { server: 'ftp://127.0.0.1' } })],
    ['URL holds credentials', json({ cluster: { server: `https://me:${TOKEN}@127.0.0.1` } })],
    ['URL has a query', json({ cluster: { server: `${SERVER}?token=${TOKEN}` } })],
    ['proxy-url is not', json({ cluster: { 'proxy-url': `me:${TOKEN}@127.0.0.1` } })],
    ['kubectl config view --raw', json({ user: { token: 'REDACTED' } })],
    ['token holds a line break', json({ user: { token: `${TOKEN}\n${TOKEN}` } })],
    ['not a PEM certificate', json({ cluster: { 'certificate-authority-data': pem.slice(0, 400) } })],
    ['only one of', json({ user: { 'client-certificate-data': pem } })],
    ['not a matching PEM pair', json({ user: { 'client-certificate-data': pem, 'client-key-data': base64(TOKEN) } })],
    ['larger than the limit', ['a0: &a0 x', ...nested].join('\n')],
    ['limit of 100 levels', '['.repeat(KUBECONFIG_LIMIT)],
    ['limit of 100 levels', '- '.repeat(KUBECONFIG_LIMIT / 2)],
    ['limit of 10,000 maps', '- b\n'.repeat(KUBECONFIG_LIMIT / 4)],
    ['limit of 100 levels', '? '.repeat(5000)],
    ['unidentified alias', `a: *${TOKEN}`],
    ['not valid UTF-8', Buffer.from(`# caf\xe9\n${YAML}`, 'latin1')],
  ])('%s', (cause, text) => expect(refusalOf(text)).toContain(cause));

  test('whatever is cut out of a kubeconfig or put into it', () => {
    const edit = fc.tuple(fc.nat(YAML.length), fc.nat(20), fc.string({ unit: fc.constantFrom(...' \n\t:-"[{&*!|#') }));
    const holds = ([at, cut, put]) => {
      expect(refusalOf(YAML.slice(0, at) + put + YAML.slice(at + cut)) ?? 'the kubeconfig').toMatch(/^the kubeconfig/);
    };
    fc.assert(fc.property(edit, holds), { seed: 1, numRuns: 500 });
  });
});

describe('programs and files', () => {
  test.each([
    ['exec', { user: { exec: { command: 'aws' } } }, 'exec'],
    ['tokenFile', { user: { tokenFile: 'absent' } }, 'tokenFile'],
    ['token-file', { user: { 'token-file': 'absent' } }, 'tokenFile'],
    ['client-key', { others: [{ name: 'unused', user: { 'client-key': 'absent' } }] }, 'clientKey'],
    ['client-certificate', { others: [{ name: 'v', user: { 'client-certificate': 'absent' } }] }, 'clientCertificate'],
    ['certificate-authority', { cluster: { 'certificate-authority': 'absent' } }, 'certificateAuthority'],
  ])('%s is refused unless it is allowed, and always for a tenant', (field, parts, word) => {
    expect(refusalOf(json(parts))).toMatch(new RegExp(`uses ${field}, .*--allow-kubeconfig ${word}`));
    expect(refusalOf(json(parts), [word])).toBeUndefined();
    expect(refusalOf(json(parts), [word], 'tenant')).toContain(`uses ${field}, `);
  });

  test.each([
    { name: 'gcp' },
    { name: 'oidc', config: { exec: { command: 'x' } } },
    { name: 'oidc', config: { tokenFile: 'x' } },
  ])('the auth-provider %j is never run', (provider) => {
    const text = json({ user: { 'auth-provider': provider } });
    expect(refusalOf(text, ['exec', 'tokenFile'])).toContain('not supported');
  });

  test('a refused command is not run', () => {
    const trace = path.join(folder, 'ran');
    expect(refusalOf(json({ user: { exec: { command: 'touch', args: [trace] } } }))).toContain('runs a program');
    expect(existsSync(trace)).toBe(false);
  });

  const EKS = 'exec:aws eks get-token --cluster-name *';
  const eks = (...more) => ({ command: 'aws', args: ['eks', 'get-token', '--cluster-name', ...more] });
  const setting = (name) => ({ command: 'aws', env: [{ name, value: TOKEN }] });
  test.each([
    [['exec:aws'], eks('prod'), undefined],
    [['exec:aws'], { command: '/tmp/aws' }, 'exec:/tmp/aws permits it'],
    [['exec:aws'], { command: `aws ${TOKEN}` }, 'with arguments'],
    [[EKS], eks('prod'), undefined],
    [[EKS], eks('--debug'), 'with arguments'],
    [[EKS], eks('prod', '--endpoint-url', TOKEN), 'with arguments'],
    [[EKS], { command: 'aws' }, 'with arguments'],
    [['exec:aws'], setting('AWS_PROFILE'), undefined],
    [['exec:aws'], setting('LD_PRELOAD'), 'sets LD_PRELOAD'],
    [['exec:aws'], setting('PATH'), 'sets PATH'],
    [['exec:aws', 'env:REALM'], setting('REALM'), undefined],
  ])('allowing %j, the command %j gives: %s', (allowed, exec, cause) => {
    expect(refusalOf(json({ user: { exec } }), allowed)).toEqual(cause && expect.stringContaining(cause));
  });
});

describe("the hub's kubeconfig", () => {
  const file = path.join(folder, 'hub');
  const cluster = { 'certificate-authority': 'ca.crt', 'tls-server-name': 'hub.internal' };
  writeFileSync(file, json({ cluster, user: { tokenFile: 'token', exec: { command: './sign-in' } } }));
  writeFileSync(path.join(folder, 'ca.crt'), rootCertificates[0]);

  test('its paths are relative to the file', () => {
    const { user } = hubProfile(undefined, { KUBECONFIG: file, KUBERNETES_SERVICE_HOST: '127.0.0.2' });
    expect([user.tokenFile, user.exec.command]).toEqual([path.join(folder, 'token'), path.join(folder, 'sign-in')]);
  });

  test("in a pod it is the ServiceAccount's", () => {
    const { server, user } = hubProfile(undefined, { KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443' });
    expect([server.href, path.basename(user.tokenFile)]).toEqual(['https://[::1]:6443/', 'token']);
  });

  test('agents get its address and authority, unless another address is published', async () => {
    const address = hubAddressOf(hubProfile(file, {}), undefined);
    expect(address).toMatchObject({ server: SERVER, tlsServerName: 'hub.internal', insecure: false });
    expect(await address.certificateAuthority()).toBe(rootCertificates[0]);
    const published = hubAddressOf(hubProfile(file, {}), new URL('https://hub.example/'));
    expect(published).toMatchObject({ server: 'https://hub.example', tlsServerName: undefined });
  });

  test.for([
    ['in-cluster', '10.96.0.1', undefined],
    ['in-cluster', 'fd00::1', undefined],
    ['in-cluster', 'kubernetes.default.svc', undefined],
    ['kubeconfig', 'hub.provider.example', undefined],
    ['flag', '10.96.0.1', new URL('https://10.96.0.1')],
  ])("the agents' address counts as %s in a pod that is given %s", ([origin, host, published]) => {
    const env = { KUBERNETES_SERVICE_HOST: host };
    expect(hubAddressOf(hubProfile(undefined, env), published, env).origin).toBe(origin);
  });
});
