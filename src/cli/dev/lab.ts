import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { connectTo } from '../../adapters/kubernetes/connect.js';
import { profileFromFile } from '../../adapters/kubernetes/hub-profile.js';
import { statusAt } from '../../adapters/streams/exchange.js';
import type { Connection, KubeApi } from '../../kube/api.js';
import { Namespaces } from '../../resources/core.js';
import { childOf } from '../../system/signals.js';
import { servingCertificate } from './certificate.js';
import { type Child, freePort, Processes, runTool } from './processes.js';
import type { Programs } from './programs.js';
import { simulateNode } from './simulated-node.js';

const LOOPBACK = '127.0.0.1';
const CONTROLLERS = [
  'garbagecollector',
  'namespace',
  'serviceaccount',
  'clusterrole-aggregation',
  'pvc-protection',
  'pv-protection',
  'ttl-after-finished',
];
const WORKLOAD_CONTROLLERS = ['deployment', 'replicaset', 'daemonset', 'statefulset', 'job', 'cronjob'];

export interface ApiServer extends Running {
  readonly name: string;
  readonly certificate: string;
  /** A kubeconfig for its administrator. */
  readonly file: string;
  readonly api: KubeApi;
  kubectl(args: readonly string[], input?: string): Promise<string>;
}

export interface Running {
  readonly url: string;
  readonly child: Child;
}

type Address = Pick<ApiServer, 'name' | 'url' | 'certificate'>;

/** A context for each server, all with one user. The first is the current one. */
export function kubeconfigFor(first: Address, user: object, others: readonly Address[] = []): string {
  const servers = [first, ...others];
  const entries = {
    clusters: servers.map(({ name, url, certificate }) => ({
      name,
      cluster: { server: url, 'certificate-authority-data': Buffer.from(certificate).toString('base64') },
    })),
    users: [{ name: first.name, user }],
    contexts: servers.map(({ name }) => ({ name, context: { cluster: name, user: first.name } })),
  };
  return JSON.stringify({ apiVersion: 'v1', kind: 'Config', 'current-context': first.name, ...entries }, undefined, 2);
}

const asFlags = (flags: Readonly<Record<string, string | number | boolean>>): string[] =>
  Object.entries(flags).map(([name, value]) => `--${name}=${String(value)}`);

/** Real Kubernetes API servers, Redis and Troupe replicas on loopback, with their files in one temporary folder. */
export class Lab {
  readonly folder = mkdtempSync(path.join(tmpdir(), 'troupe-'));
  readonly processes = new Processes(this.folder);
  readonly adminToken = randomBytes(24).toString('hex');
  readonly #connections: Connection[] = [];
  readonly #closing = childOf();
  #etcd: Promise<string> | undefined;

  constructor(
    readonly programs: Programs,
    /** The command that starts Troupe's CLI. */
    readonly troupe: readonly string[],
  ) {}

  write(name: string, content: string | Uint8Array): string {
    const file = path.join(this.folder, name);
    writeFileSync(file, content, { mode: 0o600 });
    return file;
  }

  async startApiServer(name: string, moreFlags: Readonly<Record<string, string>> = {}): Promise<ApiServer> {
    const [etcd, port] = [await (this.#etcd ??= this.#startEtcd()), await freePort()];
    const inFolder = (file: string): string => path.join(this.folder, file);
    const { certificate, key } = await servingCertificate(name);
    mkdirSync(inFolder(name), { recursive: true });
    const flags = asFlags({
      'etcd-servers': etcd,
      'etcd-prefix': `/${name}`,
      'tls-cert-file': this.write(`${name}/apiserver.crt`, certificate),
      'tls-private-key-file': this.write(`${name}/apiserver.key`, key),
      'secure-port': port,
      'bind-address': LOOPBACK,
      'advertise-address': LOOPBACK,
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': '10.96.0.0/16',
      'service-account-issuer': `https://${name}.invalid`,
      'service-account-key-file': inFolder('accounts.key'),
      'service-account-signing-key-file': inFolder('accounts.key'),
      'token-auth-file': inFolder('tokens.csv'),
      'authorization-mode': 'RBAC',
      'disable-admission-plugins': 'ServiceAccount',
      'allow-privileged': true,
      ...moreFlags,
    });
    const child = this.processes.start(name, [this.programs['kube-apiserver'], ...flags]);
    const url = `https://${LOOPBACK}:${port}`;
    const file = this.write(
      `${name}.kubeconfig`,
      kubeconfigFor({ name, url, certificate }, { token: this.adminToken }),
    );
    const connection = connectTo(profileFromFile(file));
    this.#connections.push(connection);
    const api = connection.api.within({ signal: childOf().signal, assertEntitled: () => undefined });
    await child.until(
      'is ready',
      async () => (await statusAt(connection, 'GET', '/readyz', AbortSignal.timeout(10_000))) === 200,
    );
    await child.until(
      'has its namespaces',
      async () => (await api.get(Namespaces, { name: 'kube-system' })) && api.get(Namespaces, { name: 'default' }),
    );
    const kubectlFlags = asFlags({ kubeconfig: file, 'cache-dir': inFolder('kubectl'), 'request-timeout': '30s' });
    const kubectl: ApiServer['kubectl'] = (args, input) =>
      runTool({ program: this.programs.kubectl, args: [...kubectlFlags, ...args], input, env: process.env });
    return { name, url, certificate, file, api, child, kubectl };
  }

  /** Runs the controllers that need no nodes: the garbage collector and its like. */
  startControllerManager({ name, file }: ApiServer, more: readonly string[] = []): Child {
    const flags = asFlags({
      kubeconfig: file,
      controllers: [...CONTROLLERS, ...more].join(),
      'secure-port': 0,
      'leader-elect': false,
    });
    return this.processes.start(`${name}-controllers`, [this.programs['kube-controller-manager'], ...flags]);
  }

  /** Makes a cluster of the server: workloads get pods from their real controllers, on a node that is simulated. */
  async startWorkloads(server: ApiServer): Promise<Child> {
    await simulateNode(server, this.#closing.signal);
    return this.startControllerManager(server, WORKLOAD_CONTROLLERS);
  }

  /** It keeps nothing on disk, so starting it again on the same port brings it back empty. */
  async startRedis(port?: number, settings: readonly string[] = []): Promise<Running & { readonly port: number }> {
    port ??= await freePort();
    const name = `redis-${port}`;
    const flags = { port: String(port), bind: LOOPBACK, save: '', dir: this.folder, dbfilename: `${name}.rdb` };
    const args = Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, value]);
    this.write(`${name}.log`, '');
    const child = this.processes.start(name, [this.programs['redis-server'], ...args, ...settings]);
    await child.until('accepts connections', () => child.log().includes('Ready to accept connections'));
    return { url: `redis://${LOOPBACK}:${port}`, port, child };
  }

  /** Resolves as soon as the process is started. See `ready`. */
  async startReplica(id: string, hub: Pick<ApiServer, 'file'>, flags: readonly string[]): Promise<Running> {
    const listen = `${LOOPBACK}:${await freePort()}`;
    const own = asFlags({ kubeconfig: hub.file, 'replica-id': id, listen });
    return { url: `http://${listen}`, child: this.processes.start(id, [...this.troupe, 'run', ...own, ...flags]) };
  }

  async ready(replica: Running): Promise<Running> {
    await replica.child.until('is ready', async () => {
      const reply = await fetch(`${replica.url}/readyz`);
      const reasons = await reply.text();
      if (!reply.ok) throw new Error(reasons.trim());
      return true;
    });
    return replica;
  }

  async close({ keepLogs = false } = {}): Promise<void> {
    this.#closing.abort();
    for (const connection of this.#connections) connection.close();
    await this.processes.close();
    rmSync(keepLogs ? path.join(this.folder, 'etcd') : this.folder, { recursive: true, force: true });
  }

  async #startEtcd(): Promise<string> {
    const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    this.write('accounts.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
    this.write('tokens.csv', `${this.adminToken},admin,admin,system:masters\n`);
    const [url, peers] = [`http://${LOOPBACK}:${await freePort()}`, `http://${LOOPBACK}:${await freePort()}`];
    const flags = asFlags({
      'data-dir': path.join(this.folder, 'etcd'),
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peers,
      'unsafe-no-fsync': true,
      // It starts by waiting out an election, which a lone member always wins.
      'heartbeat-interval': 20,
      'election-timeout': 100,
    });
    // etcd 3.4 refuses to start on Arm without this.
    const env = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};
    const child = this.processes.start('etcd', [this.programs.etcd, ...flags], env);
    await child.until('is healthy', async () => (await fetch(`${url}/health`)).ok);
    return url;
  }
}
