import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import { connect as dial, createServer } from 'node:net';
import path from 'node:path';
import { S3Client } from '@aws-sdk/client-s3';
import { WebSocketServer } from 'ws';
import { freePort, until } from '../../src/cli/dev/processes.js';
import { locateTool } from '../../src/cli/dev/programs.js';
import { loopbackCertificate } from './certificate.js';
import * as o from './objects.js';
import { expanded } from './seaweed.js';

// Runs the workloads of a Seaweed as real weed processes on loopback, for an API server that has no nodes.

const GRPC = 10_000;
const [DATA, ERRORS] = [0, 1];
const DEFAULT_PORTS = { master: 9333, volume: 8444, filer: 8888, s3: 8333 };

/** weed also takes the port that is 10000 above. */
export async function freePorts() {
  for (;;) {
    const port = await freePort();
    if (port >= 20_000) continue;
    const probe = createServer().listen(port + GRPC, '127.0.0.1');
    const isFree = await once(probe, 'listening').then(
      () => true,
      () => false,
    );
    if (isFree) return once(probe.close(), 'close').then(() => port);
  }
}

/** Serves port-forwards over WebSocket as a container runtime does. `routes` maps `NAMESPACE/POD:PORT` to a local port. */
export async function startForwarder(apiServer, node) {
  const routes = new Map();
  const server = https.createServer(loopbackCertificate());
  const { clients } = new WebSocketServer({ server }).on('connection', (webSocket, { url }) => {
    const [, pod, port] = /^\/portForward\/(.+)\?port=(\d+)$/.exec(url);
    const send = (channel, data) => webSocket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]));
    const fail = () => send(ERRORS, `error forwarding port ${port} to pod ${pod}: connect: connection refused`);
    for (const channel of [DATA, ERRORS]) send(channel, [port & 0xff, port >> 8]);
    webSocket.on('error', () => {});
    const local = routes.get(`${pod}:${port}`);
    if (!local) return (fail(), webSocket.close());
    const socket = dial({ host: '127.0.0.1', port: local, noDelay: true });
    socket.on('data', (data) => send(DATA, data)).on('close', () => webSocket.close());
    socket.on('error', ({ code }) => code === 'ECONNREFUSED' && fail());
    webSocket.on('message', (message) => socket.write(message.subarray(1))).on('close', () => socket.destroy());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
  };
  await apiServer.put(o.manifest('v1', 'Node', node, { status }));
  return { routes, connections: () => clients.size };
}

/** One master, one volume server, the filers, and one gateway if the spec has `s3`. They end with the fleet. */
export class Weed {
  /** By the name of the pod: its component, its local ports, and its process while it runs. */
  pods = new Map();

  /** Applies the Seaweed, waits for Troupe to create its workloads, and resolves once they are running and ready. */
  static async start(server, seaweed) {
    const weed = new Weed(server, seaweed);
    const { name, namespace } = seaweed.metadata;
    const { filer, s3 } = seaweed.spec;
    await server.put(seaweed);
    weed.forwarder = await startForwarder(server, `${namespace}-${name}`);
    const counts = { master: 1, volume: 1, filer: filer?.replicas ?? 0, s3: s3 ? 1 : 0 };
    for (const [component, count] of Object.entries(counts)) {
      for (let i = 0; i < count; i++) {
        const ports = { http: await freePorts(), s3: component === 'filer' ? await freePorts() : undefined };
        weed.pods.set(`${name}-${component}-${i}`, { component, ports });
      }
    }
    // A server that misses the one that it depends on waits for seconds before it tries again.
    // A filer exits if it finds a peer that does not listen yet, and nothing here would restart it.
    const startAll = async (wanted) => {
      for (const [pod, { component }] of weed.pods) if (component === wanted) await weed.restart(pod);
    };
    for (const stage of [['master'], ['volume', 'filer'], ['s3']]) await Promise.all(stage.map(startAll));
    return weed;
  }

  constructor(server, { metadata }) {
    Object.assign(this, { server, ref: { name: metadata.name, namespace: metadata.namespace } });
  }

  /** A master that has a volume assigns nothing in its first 15 s, and writes that wait side by side can then fail. */
  async untilWarm() {
    const ask = async (route) => (await (await fetch(`${this.url('master')}${route}`)).json()).error;
    await until('the master has a volume', async () => !(await ask('/vol/grow?count=1')));
    await until('the master assigns', async () => !(await ask('/dir/assign')));
  }

  /** Such as `url('filer')`, of the component's first pod. */
  url(component) {
    return `http://127.0.0.1:${this.#portOf(component)}`;
  }

  /** Of the gateway, or else of the first filer's own. */
  get s3Url() {
    const port = this.#portOf('s3') ?? this.pods.get(`${this.ref.name}-filer-0`).ports.s3;
    return `http://127.0.0.1:${port}`;
  }

  /** A real S3 client, which tries each request once. */
  s3({ accessKey, secretKey }) {
    const credentials = { accessKeyId: accessKey, secretAccessKey: secretKey };
    return new S3Client({
      endpoint: this.s3Url,
      region: 'us-east-1',
      forcePathStyle: true,
      maxAttempts: 1,
      credentials,
    });
  }

  pod(name) {
    return this.#object('v1', 'Pod', name);
  }

  /** Kills the process and deletes its pod. Its disk stays. */
  async stop(name) {
    const pod = this.pods.get(name);
    await pod.process?.stop();
    pod.process = undefined;
    if (await this.server.get(this.pod(name))) await this.server.delete(this.pod(name), { gracePeriodSeconds: 0 });
  }

  /** Replaces a pod with one from its workload's current template, and reports both as ready. */
  async restart(name) {
    await this.stop(name);
    const { server } = this;
    const pod = this.pods.get(name);
    const kind = pod.component === 's3' ? 'Deployment' : 'StatefulSet';
    const workload = await server.expect(this.#object('apps/v1', kind, `${this.ref.name}-${pod.component}`));
    const { metadata, spec } = workload.spec.template;
    pod.process = await this.#run(name, spec);

    const claims = (workload.spec.volumeClaimTemplates ?? []).map((claim) => ({
      name: claim.metadata.name,
      persistentVolumeClaim: { claimName: `${claim.metadata.name}-${name}` },
    }));
    const others = (spec.volumes ?? []).filter((volume) => !claims.some((claim) => claim.name === volume.name));
    const owner = { apiVersion: 'apps/v1', kind, name: workload.metadata.name, uid: workload.metadata.uid };
    const nodeName = `${this.ref.namespace}-${this.ref.name}`;
    const lastTransitionTime = new Date().toISOString().replace(/\.\d+/, '');
    await server.put({
      ...this.pod(name),
      metadata: { ...metadata, ...this.pod(name).metadata, ownerReferences: [{ ...owner, controller: true }] },
      spec: { ...spec, nodeName, volumes: [...others, ...claims] },
      status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True', lastTransitionTime }] },
    });
    await server.markReady(workload);
  }

  #object(apiVersion, kind, name) {
    return { apiVersion, kind, metadata: { name, namespace: this.ref.namespace } };
  }

  #portOf(component) {
    return this.pods.get(`${this.ref.name}-${component}-0`)?.ports.http;
  }

  /** Runs the pod's own command. Only addresses, ports and directories differ. */
  async #run(name, { containers: [container], volumes = [] }) {
    const { component, ports } = this.pods.get(name);
    const { lab } = this.server;
    const id = `${this.server.name}-${this.ref.namespace}-${name}`;
    const root = path.join(lab.folder, id);
    const local = (text) => text.replace(/(?<=[=",\s'])\/(data|etc)/g, `${root}/$1`);
    mkdirSync(path.join(root, 'data'), { recursive: true });
    for (const { name: volume, mountPath } of container.volumeMounts ?? []) {
      mkdirSync(path.join(root, mountPath), { recursive: true });
      for (const [file, text] of await this.#filesOf(volumes.find((each) => each.name === volume))) {
        const content = file.endsWith('.toml') ? local(text) : text;
        writeFileSync(path.join(root, mountPath, file), content);
        // weed looks in its working directory too.
        if (mountPath === '/etc/seaweedfs') writeFileSync(path.join(root, 'data', file), content);
      }
    }

    const master = `127.0.0.1:${this.#portOf('master')}`;
    const own = {
      master: '-peers=none -telemetry=false -volumeSizeLimitMB=64',
      volume: `-mserver=${master} -max=100 -publicUrl=127.0.0.1:${ports.http} -minFreeSpace=0`,
      filer: `-master=${master} -s3.port=${ports.s3} -s3.port.iceberg=0`,
      s3: `-filer=127.0.0.1:${this.#portOf('filer')} -port.iceberg=0`,
    }[component];
    const address = `${component === 's3' ? '' : '-ip=127.0.0.1 '}-ip.bind=127.0.0.1 -port=${ports.http}`;
    const command = local(expanded(container.command.at(-1), { POD_NAME: name, POD_IP: '127.0.0.1' }));
    const script = `cd "$HOME/data"\n${command.replace(/^weed /m, 'exec weed ')} ${address} ${own}`;
    const PATH = `${path.dirname(locateTool('weed', console.log))}${path.delimiter}${process.env.PATH}`;
    const env = Object.fromEntries((container.env ?? []).map((each) => [each.name, each.value]));
    const child = lab.processes.start(id, ['/bin/sh', '-ec', script], { ...env, PATH, HOME: root, TMPDIR: root });

    const route = (port, to) => {
      for (const offset of [0, GRPC]) {
        this.forwarder.routes.set(`${this.ref.namespace}/${name}:${port + offset}`, to + offset);
      }
    };
    const declared = (port) => container.ports?.find((each) => each.name === `${component}-${port}`)?.containerPort;
    route(declared('http') ?? DEFAULT_PORTS[component], ports.http);
    if (declared('s3')) route(declared('s3'), ports.s3);
    await child.until('serves', () => this.#serves(component, ports, Boolean(declared('s3'))));
    return child;
  }

  async #serves(component, ports, hasS3) {
    const get = (port, route) => fetch(`http://127.0.0.1:${port}${route}`, { signal: AbortSignal.timeout(5000) });
    if (component === 'master') return (await (await get(ports.http, '/cluster/status')).json()).IsLeader;
    if (component === 'volume') {
      return (await (await get(this.#portOf('master'), '/dir/status')).text()).includes(`:${ports.http}"`);
    }
    return (await get(ports.http, '/healthz')).ok && (!hasS3 || (await get(ports.s3, '/healthz')).ok);
  }

  /** The files of a volume, once its Secrets and ConfigMaps exist. */
  async #filesOf({ secret, configMap, projected } = {}) {
    const parts = projected?.sources ?? [{ secret: secret && { ...secret, name: secret.secretName }, configMap }];
    const files = [];
    for (const part of parts.filter((each) => each.secret ?? each.configMap)) {
      const { name, items, optional } = part.secret ?? part.configMap;
      const object = this.#object('v1', part.secret ? 'Secret' : 'ConfigMap', name);
      const { data = {} } = (await (optional ? this.server.get(object) : this.server.expect(object))) ?? {};
      for (const { key, path: file } of items ?? Object.keys(data).map((key) => ({ key, path: key }))) {
        if (key in data) files.push([file, Buffer.from(data[key], part.secret ? 'base64' : 'utf8').toString()]);
      }
    }
    return files;
  }
}
