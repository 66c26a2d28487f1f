// Runs inside the node's namespaces, in the run's folder. It starts the node's programs, prints a line once the node is
// ready, and ends when its standard input closes or one of them ends.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { text } from 'node:stream/consumers';
import { type Child, Processes } from '../../../../src/cli/dev/processes.js';
import { ADMIN_TOKEN, HUB_URL, NODE_IP, NODE_NAME, POD_RANGE, REGISTRY_PORT, SERVICE_RANGE } from '../names.js';

const processes = new Processes('logs');
process.stdin.on('close', () => process.exit(0)).resume();

function start(name: string, flags: Readonly<Record<string, string | number | boolean>>): Child {
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${String(value)}`);
  const child = processes.start(name, [name, ...args]);
  void child.exited.then(() => {
    console.error(`${name} has ended:\n${child.log().trim().split('\n').slice(-10).join('\n')}`);
    process.exit(1);
  });
  return child;
}

const kubeconfig = 'kubeconfig';

/** Rejects unless the hub answers with 200. Polling with kubectl would take much of the CPU that the servers need. */
async function read(path: string): Promise<string> {
  const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
  const request = get(HUB_URL + path, { ca: readFileSync('hub.crt'), headers, signal: AbortSignal.timeout(20_000) });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(body);
  return body;
}

// A registry that has nothing, so that a pull fails as it does for a mistyped tag.
createServer((_, response) => response.writeHead(404).end()).listen(REGISTRY_PORT, '127.0.0.1');

const containerd = start('containerd', { config: 'containerd.toml' });
start('etcd', { 'data-dir': '/var/lib/etcd', 'heartbeat-interval': 20, 'election-timeout': 100 });
const apiServer = start('kube-apiserver', {
  'etcd-servers': 'http://127.0.0.1:2379',
  'advertise-address': NODE_IP,
  'service-cluster-ip-range': SERVICE_RANGE,
  'tls-cert-file': 'hub.crt',
  'tls-private-key-file': 'hub.key',
  'token-auth-file': 'tokens.csv',
  'authorization-mode': 'RBAC',
  'service-account-issuer': 'https://kubernetes.default.svc',
  'service-account-key-file': 'accounts.key',
  'service-account-signing-key-file': 'accounts.key',
  'kubelet-preferred-address-types': 'InternalIP',
});
await containerd.until('listens', () => existsSync('containerd.sock'));
await apiServer.until('is ready', () => read('/readyz'));

const controlPlane = { kubeconfig, 'leader-elect': false, 'secure-port': 0, 'kube-api-qps': 200 };
start('kube-controller-manager', {
  ...controlPlane,
  'root-ca-file': 'hub.crt',
  'service-account-private-key-file': 'accounts.key',
  'flex-volume-plugin-dir': '/var/lib/volume-plugins',
});
start('kube-scheduler', controlPlane);
const kubelet = start('kubelet', { kubeconfig, config: 'kubelet.json', 'node-ip': NODE_IP });
start('coredns', { conf: 'Corefile' });
await kubelet.until('is ready', async () => (await read(`/api/v1/nodes/${NODE_NAME}`)).includes('"KubeletReady"'));
start('kube-proxy', {
  kubeconfig,
  'proxy-mode': 'nftables',
  'cluster-cidr': POD_RANGE,
  'oom-score-adj': 0,
  // Zero leaves the machine's connection tracking as it is.
  'conntrack-max-per-core': 0,
  'conntrack-tcp-timeout-established': 0,
  'conntrack-tcp-timeout-close-wait': 0,
});
console.log('ready');
