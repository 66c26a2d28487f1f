import { execFile } from 'node:child_process';
import { once } from 'node:events';
import https from 'node:https';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { loadAll } from 'js-yaml';
import { beforeAll, describe, test } from 'vitest';
import { loopbackCertificate } from '../support/certificate.js';
import { CLI, until, useFleet } from '../support/fleet.js';
import { startKubelet } from '../support/kubelet.js';
import * as o from '../support/objects.js';

// One replica runs every cluster, and has no API. Requests and agents come in at two others, which run nothing, so
// all that works here has been forwarded. The hub is its own member.

const RBAC = 'rbac.authorization.k8s.io';
const AVAILABLE = 'ManagedClusterConditionAvailable';
const USER = 'system:serviceaccount:default:dev';
const MAPS = '/api/v1/namespaces/default/configmaps';

const fleet = useFleet({ members: 0, replicas: 0, redis: true });
const { cert, key } = loopbackCertificate();
const kubeconfigs = {};
let owner, front, spare, devToken, agent;

const grant = (name, user, rules) => [
  o.manifest(`${RBAC}/v1`, 'ClusterRole', name, { rules }),
  o.manifest(`${RBAC}/v1`, 'ClusterRoleBinding', name, {
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
    subjects: [{ apiGroup: RBAC, kind: 'User', name: user }],
  }),
];

async function open(path, { replica = front, token = devToken, body, headers, method = body && 'POST' } = {}) {
  const all = { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...headers };
  const request = https.request(replica.url, { path, method, headers: all, ca: cert, agent: false });
  return (await once(request.end(body && JSON.stringify(body)), 'response'))[0];
}

async function call(path, options) {
  const reply = await open(path, options);
  return { status: reply.statusCode, headers: reply.headers, text: await text(reply) };
}

async function startFront(id) {
  const { lab, hub, redis } = fleet;
  const tls = ['--tls-cert', lab.write('tls.crt', cert), '--tls-key', lab.write('tls.key', key)];
  const flags = ['--redis', redis.url, '--api-only', '--agent-image', 'troupe:test', ...tls];
  const { url, child } = await lab.startReplica(id, hub, flags);
  const replica = { child, url: url.replace('http:', 'https:') };
  await child.until('is ready', async () => (await call('/readyz', { replica })).status === 200);
  return replica;
}

async function register(cluster, fields) {
  const reply = await call('/v1/tunnels', { token: fleet.lab.adminToken, body: { cluster, ...fields } });
  if (reply.status !== 201) throw new Error(reply.text);
  const { data } = loadAll(reply.text).find(({ kind }) => kind === 'Secret');
  return { manifest: reply.text, token: atob(data.token), ca: atob(data['ca.crt']) };
}

/** Each `name` keeps its key apart, as agents in different clusters would. */
function startAgent(name, { cluster, token, ca, servers = [front], kubeconfig = fleet.hub.file }) {
  const { lab } = fleet;
  const flags = {
    ...{ cluster, kubeconfig, namespace: name, server: servers.map(({ url }) => url).join() },
    ...{ 'token-file': lab.write(`${name}.token`, token), ca: lab.write(`${name}.crt`, ca) },
  };
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  return lab.processes.start(name, [process.execPath, CLI, 'agent', ...args]);
}

const says = (child, words) => child.until(`says ${words}`, () => child.log().includes(words));

function kubectlCommand(cluster, args) {
  const { lab } = fleet;
  return [lab.programs.kubectl, `--kubeconfig=${kubeconfigs[cluster]}`, `--cache-dir=${lab.folder}/cache`, ...args];
}

function kubectl(cluster, args, { input, env } = {}) {
  const [program, ...rest] = kubectlCommand(cluster, args);
  const run = promisify(execFile)(program, rest, { env: { ...process.env, ...env } });
  run.child.stdin.end(input);
  return run;
}

const logOf = ({ child }) =>
  child
    .log()
    .split('\n')
    .filter((line) => line.startsWith('{') && line.endsWith('}'))
    .map((line) => JSON.parse(line));

/** Gives the server a pod whose kubelet does not accept the API server's credentials. */
async function startRefusingKubelet(server, name) {
  const kubelet = https.createServer({ cert, key }, (_, response) => response.writeHead(401).end());
  await once(kubelet.unref().listen(0, '127.0.0.1'), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: kubelet.address().port } },
  };
  const spec = { nodeName: name, containers: [{ name, image: 'app:1' }] };
  await server.put(o.manifest('v1', 'Node', name, { status }), o.manifest('v1', 'Pod', `default/${name}`, { spec }));
}

beforeAll(async () => {
  const { hub, lab } = fleet;
  [owner, front, spare] = await Promise.all([
    fleet.startReplica('owner', ['--api', 'off']),
    startFront('front'),
    startFront('spare'),
  ]);
  await hub.put(
    o.binding('global'),
    o.manifest('v1', 'ServiceAccount', 'default/dev'),
    ...grant('dev', USER, [
      {
        ...{ apiGroups: [o.CLUSTER], resources: ['managedclusters/proxy'], verbs: ['get'] },
        resourceNames: ['direct', 'edge', 'absent', 'gone'],
      },
    ]),
    ...grant('hub-dev', `hub:${USER}`, [
      { apiGroups: [''], resources: ['configmaps', 'pods', 'pods/log', 'pods/exec', 'pods/portforward'], verbs: ['*'] },
    ]),
  );
  devToken = (await hub.api.requestToken({ namespace: 'default', name: 'dev' }, 3600)).token;
  await Promise.all([
    startKubelet(hub, 'app'),
    startRefusingKubelet(hub, 'guarded'),
    fleet.register('direct', ['direct'], hub),
  ]);

  // The agent gets no more than its manifest gives it: the token, the authority, and that account's rights.
  const registration = await register('edge', { labels: { group: 'edge' } });
  await hub.kubectl(['apply', '--validate=strict', '-f', '-'], registration.manifest);
  const { token } = await hub.api.requestToken({ namespace: 'troupe-agent', name: 'troupe-agent' }, 3600);
  const kubeconfig = lab.write('edge.kubeconfig', hub.kubeconfig({ user: { token } }));
  const settings = { ...registration, cluster: 'edge', kubeconfig, servers: [spare, front] };
  agent = { settings, child: startAgent('troupe-agent', settings) };

  for (const cluster of ['direct', 'edge']) {
    await hub.expectCondition(o.managedCluster(cluster), AVAILABLE);
    kubeconfigs[cluster] = lab.write(`${cluster}.yaml`, (await call('/v1/kubeconfigs', { body: { cluster } })).text);
  }
});

describe.concurrent.for(['direct', 'edge'])('kubectl with the generated kubeconfig for %s', (cluster) => {
  test('applies, gets and watches', async ({ expect }) => {
    const name = `applied-${cluster}`;
    const apply = (data) =>
      kubectl(cluster, ['apply', '-f', '-'], { input: JSON.stringify(o.configMap(`default/${name}`, data)) });
    await apply({ word: 'first' });
    const command = kubectlCommand(cluster, ['get', 'configmap', name, '--watch', '-o', 'jsonpath={.data.word} ']);
    const watch = fleet.lab.processes.start(`watch-${cluster}`, command);
    await says(watch, 'first');
    await apply({ word: 'second', bulk: 'x'.repeat(200_000) });
    await says(watch, 'second');
    await watch.stop();
    expect((await fleet.hub.get(o.configMap(`default/${name}`))).data.bulk).toHaveLength(200_000);
  });

  test('is the caller with the prefix hub:, whatever --as says', async ({ expect }) => {
    const args = ['auth', 'whoami', '-o', 'json', '--as=admin', '--as-group=system:masters'];
    const { stdout, stderr } = await kubectl(cluster, args);
    expect(JSON.parse(stdout).status.userInfo).toEqual({
      username: `hub:${USER}`,
      groups: ['hub:system:serviceaccounts', 'hub:system:serviceaccounts:default', 'system:authenticated'],
    });
    expect(stderr).toContain('ignores --as');
  });

  test('loses its watch when its token is revoked at another replica', async ({ expect }) => {
    const { token, id } = JSON.parse((await call('/v1/tokens', { body: { cluster } })).text);
    const watch = await open(`/k8s/clusters/${cluster}${MAPS}?watch=1&resourceVersion=0`, { token });
    const cut = expect(text(watch)).rejects.toThrow('aborted');
    expect((await call(`/v1/tokens/${id}`, { method: 'DELETE', replica: spare })).status).toBe(204);
    await cut;
  });

  test("gets a 401 that comes from behind the member's API server", async ({ expect }) => {
    const reply = await call(`/k8s/clusters/${cluster}/api/v1/namespaces/default/pods/guarded/log`);
    expect([reply.status, JSON.parse(reply.text).details]).toEqual([401, { name: 'guarded', kind: 'pods/log' }]);
  });

  test('follows a log', async () => {
    const logs = fleet.lab.processes.start(`logs-${cluster}`, kubectlCommand(cluster, ['logs', '--follow', 'app']));
    await says(logs, 'a line of app');
    await logs.stop();
  });

  // kubectl falls back to SPDY without a word, so the audit line is what shows which was used.
  describe.for([
    ['WebSocket', 'true', 'GET'],
    ['SPDY', 'false', 'POST'],
  ])('over %s', ([protocol, enabled, method]) => {
    const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: enabled, KUBECTL_PORT_FORWARD_WEBSOCKETS: enabled };
    const audited = (verb) => ({
      ...{ audit: true, user: USER, cluster, method, status: 101 },
      path: `/k8s/clusters/${cluster}/api/v1/namespaces/default/pods/app/${verb}`,
    });

    test('runs a command, and loses none of its output', async ({ expect }) => {
      const input = 'hello '.repeat(100_000);
      const { stdout } = await kubectl(cluster, ['exec', '-i', 'app', '--', 'shout'], { input, env });
      expect(stdout === input.toUpperCase()).toBe(true);
      await until(
        'it is audited',
        () => expect(logOf(front)).toContainEqual(expect.objectContaining(audited('exec'))) ?? true,
      );
    });

    test('forwards a port', async ({ expect }) => {
      const command = kubectlCommand(cluster, ['port-forward', '--address=127.0.0.1', 'pod/app', ':80']);
      const forward = fleet.lab.processes.start(`forward-${cluster}-${protocol}`, command, env);
      const [, port] = await forward.until('listens', () => /127\.0\.0\.1:(\d+) ->/.exec(forward.log()));
      expect(await text(net.connect(Number(port), '127.0.0.1').end('ping'))).toBe('PING');
      await forward.stop();
      expect(logOf(front)).toContainEqual(expect.objectContaining(audited('portforward')));
    });
  });
});

describe.concurrent('who gets through', () => {
  test("a kubeconfig's token ends with the hub token that asked for it, and the file says so", async ({ expect }) => {
    const { expiresAt } = JSON.parse((await call('/v1/whoami')).text);
    const { text: file } = await call('/v1/kubeconfigs', { body: { cluster: 'direct' } });
    expect(file).toMatch(new RegExp(`^# The token \\w+ expires at ${expiresAt}.\\n# Note: .*longlivedtokens`));
    expect((await call('/v1/kubeconfigs', { body: { cluster: 'direct', ttl: '2h' } })).status).toBe(403);
  });

  test("a kubeconfig's token is good for its own cluster alone, and needs the right to the proxy", async ({
    expect,
  }) => {
    const server = `--server=${front.url}/k8s/clusters/edge`;
    await expect(kubectl('direct', [server, 'get', '--raw', '/version'])).rejects.toThrow(/good only for/);
    expect((await call('/v1/kubeconfigs', { body: { cluster: 'other' } })).status).toBe(403);
    expect((await call('/v1/tunnels', { body: { cluster: 'mine' } })).status).toBe(403);
  });

  test('only those with the right learn whether a cluster exists, and why it is away', async ({ expect }) => {
    expect((await call('/k8s/clusters/other/version')).status).toBe(403);
    expect((await call('/k8s/clusters/gone/version')).status).toBe(404);
    await register('absent');
    const away = { status: 'Unknown', message: /its agent is not connected/ };
    await fleet.hub.expectCondition(o.managedCluster('absent'), AVAILABLE, away);
    expect(await call('/k8s/clusters/absent/version')).toMatchObject({
      status: 503,
      text: expect.stringContaining('not available (Unreachable)'),
    });
  });

  test('a copy of the manifest admits no second agent, and the attempt is audited', async ({ expect }) => {
    const copy = startAgent('copy', { ...agent.settings, kubeconfig: undefined });
    await says(copy, 'the registration token is missing, used');
    await copy.stop();
    await until('it is audited', () => logOf(spare).some(({ agent, status }) => agent && status === 401));
    expect(spare.child.log()).not.toContain(agent.settings.token);
  });

  test('an agent tells nothing to a server that it cannot verify', async ({ expect }) => {
    const { token } = await register('wary');
    const wary = startAgent('wary', { cluster: 'wary', token, ca: loopbackCertificate().cert });
    await says(wary, 'self-signed certificate');
    await wary.stop();
    expect(logOf(front).filter(({ cluster, agent }) => cluster === 'wary' && agent)).toEqual([]);
  });
});

describe('a tunnel that ends on another replica than the owner', () => {
  const holds = (replica) => logOf(replica).some(({ msg, cluster }) => msg === 'a tunnel opened' && cluster === 'edge');
  const hasVersion = (version) =>
    fleet.hub.expect(o.markerOn('edge', 'edge'), `is at ${version}`, ({ data }) => data.version === version);

  test('carries an add-on while more watches are open than the controller may have requests', async ({ expect }) => {
    expect([spare, front, owner].map(holds)).toEqual([true, false, false]);
    const unread = await Promise.all(
      Array.from({ length: 40 }, () => open(`/k8s/clusters/edge${MAPS}?watch=1&resourceVersion=0`)),
    );
    expect(new Set(unread.map(({ statusCode }) => statusCode))).toEqual(new Set([200]));
    await fleet.hub.put(o.placement('edge', o.selecting({ group: 'edge' })));
    await fleet.publish('edge', [o.marker('edge')]);
    await fleet.available('edge', ['edge']);
    await hasVersion('1');
    for (const watch of unread) watch.on('error', () => {}).destroy();
  });

  test("carries an executor's identity, so its add-on gets none of the agent's rights", async ({ expect }) => {
    const executor = { subject: { type: 'ServiceAccount', serviceAccount: { namespace: 'default', name: 'weak' } } };
    await fleet.publish('weak', [o.marker('weak')], { placements: ['edge'], spec: { agentSpec: { executor } } });
    await fleet.hub.expectCondition(o.install('weak', 'edge'), 'ManifestApplied', { message: /weak, may not get/ });
    expect(await fleet.hub.get(o.markerOn('weak', 'edge'))).toBeUndefined();
  });

  test('serves the cluster again after that replica dies', async ({ expect }) => {
    await spare.child.stop('SIGKILL');
    await until('the proxy answers', async () => (await call(`/k8s/clusters/edge${MAPS}?limit=1`)).status === 200);
    await fleet.publish('edge', [o.marker('edge', '2')]);
    await hasVersion('2');
    expect([front, owner].map(holds)).toEqual([true, false]);
  });

  test('lets a restarted agent in by its key, though its token is spent', async () => {
    await agent.child.stop('SIGTERM');
    agent.child = startAgent('troupe-agent', { ...agent.settings, servers: [front] });
    await until('the proxy answers', async () => (await call('/k8s/clusters/edge/version')).status === 200);
  });

  test('closes when its Secret is deleted', async () => {
    await fleet.hub.delete(o.secret('troupe-system/troupe-tunnel-edge'));
    await says(agent.child, 'the hub answered 401');
  });
});
