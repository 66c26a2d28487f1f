import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { GetObjectCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { locateTool } from '../../src/cli/dev/programs.js';
import { childrenOf } from '../../src/seaweed/render/children.js';
import { poolsOf } from '../../src/seaweed/spec/pools.js';
import { expanded, scriptOf } from './seaweed.js';

/** Every object has two copies, and every component a second pod, so that one pod at a time can be away. */
export const REDUNDANT = {
  master: {
    replicas: 3,
    defaultReplication: '001',
    volumeSizeLimitMB: 64,
    config: '[master.volume_growth]\ncopy_2 = 6',
  },
  volume: { replicas: 3, maxVolumeCounts: 50 },
  filer: { replicas: 2, s3: { enabled: true }, iceberg: { enabled: false } },
};
const PODS = ['master-2', 'master-1', 'master-0', 'volume-2', 'volume-1', 'volume-0', 'filer-1', 'filer-0'];
const CREDENTIALS = { accessKeyId: 'tester', secretAccessKey: randomUUID() };
const PROBES = { master: ':9333/cluster/healthz', volume: ':8444/healthz', filer: ':8333/status' };
const componentOf = (pod) => pod.slice(0, -2);
const get = (url) => fetch(url, { signal: AbortSignal.timeout(30_000) });

/** The pods of a `Planned` Seaweed as weed processes, each on a loopback address of its own. It needs Linux. */
export class SecuredWeed {
  #subnet = `127.${randomInt(1, 255)}.${randomInt(255)}`;
  #running = new Map();
  /** The gateways that a Service would send requests to. */
  #endpoints = new Set();
  #inFlight = new Map();

  constructor(processes, folder, planned) {
    Object.assign(this, { processes, folder, planned });
  }

  addressOf(pod) {
    return `${this.#subnet}.${PODS.indexOf(pod) + 1}`;
  }

  #mount(pod, template) {
    for (const [file, text] of Object.entries(this.planned.filesFor(template))) {
      const target = path.join(this.folder, pod, file);
      mkdirSync(path.dirname(target), { recursive: true });
      writeFileSync(target, this.#local(text, pod));
    }
  }

  #local(text, pod) {
    return expanded(text, { POD_NAME: `s-${pod}` })
      .replace(/s-(\w+-\d)\\?\.s-\w+-peer\\?\.ns/g, (_, name) => this.addressOf(name))
      .replace('0.0.0.0', this.addressOf(pod))
      .replace(/(?<=[=",])\/(data|etc)/g, `${this.folder}/${pod}/$1`);
  }

  #spawn(pod, script, template) {
    const home = path.join(this.folder, pod);
    rmSync(path.join(home, 'etc'), { recursive: true, force: true });
    mkdirSync(path.join(home, 'data0'), { recursive: true });
    writeFileSync(path.join(home, 'master.toml'), REDUNDANT.master.config);
    this.#mount(pod, template);
    const PATH = `${path.dirname(locateTool('weed', console.log))}:${process.env.PATH}`;
    const argv = ['/bin/sh', '-ec', `cd "$HOME"\n${this.#local(script, pod)}`];
    const identity = { AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId, AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey };
    return this.processes.start(pod, argv, { ...identity, PATH, HOME: home, TMPDIR: home });
  }

  async #start(pod) {
    const [{ seaweed }, component] = [this.planned, componentOf(pod)];
    const pools = poolsOf('s', seaweed.spec).map((pool) => ({ ...pool, size: pool.settings.replicas }));
    const set = childrenOf(seaweed, pools).find(({ name, template }) => template && name === `s-${component}`);
    const more = {
      master: '-telemetry=false',
      volume: '-minFreeSpace=0',
      filer: '-localSocket=filer.sock -s3.localSocket=s3.sock',
    }[component];
    const template = this.planned.templateOf(component);
    const child = this.#spawn(pod, `exec ${scriptOf(set)} ${more}`, template);
    this.#running.set(pod, { child, template });
    await child.until('is ready', async () => (await get(`http://${this.addressOf(pod)}${PROBES[component]}`)).ok);
    // As long as the readiness probe takes.
    await sleep(component === 'volume' ? 6000 : 2000);
    if (component === 'filer') this.#endpoints.add(pod);
  }

  async #stop(pod, signal) {
    this.#endpoints.delete(pod);
    await this.#inFlight.get(pod);
    await this.#running.get(pod)?.child.stop(signal);
  }

  async stop() {
    await Promise.all(PODS.map((pod) => this.#stop(pod, 'SIGKILL')));
  }

  async start() {
    await Promise.all(PODS.map((pod) => this.#start(pod)));
  }

  /** Restarts the pods whose template has changed, in Troupe's order, and calls `after` each. */
  async restartInOrder(after) {
    for (const pod of PODS.filter((each) => this.#isOutdated(each))) {
      await this.#stop(pod, 'SIGTERM');
      await this.#start(pod);
      await after(pod);
    }
  }

  #isOutdated(pod) {
    return !isDeepStrictEqual(this.#running.get(pod).template, this.planned.templateOf(componentOf(pod)));
  }

  /** Writes an object through each gateway in service and reads it back, with no retry. Resolves with each outcome. */
  async exercise() {
    const attempts = [...this.#endpoints].map((pod) => {
      const attempt = this.#writeAndRead(pod);
      this.#inFlight.set(pod, attempt);
      return attempt;
    });
    return (await Promise.all(attempts)).flat();
  }

  async send(pod, command) {
    const options = { region: 'us-east-1', forcePathStyle: true, maxAttempts: 1, credentials: { ...CREDENTIALS } };
    const client = new S3Client({ ...options, endpoint: `http://${this.addressOf(pod)}:8333` });
    try {
      const reply = await client.send(command, { abortSignal: AbortSignal.timeout(30_000) });
      return await reply.Body?.transformToString();
    } finally {
      client.destroy();
    }
  }

  async #writeAndRead(pod) {
    const [object, Body] = [{ Bucket: 'bucket', Key: randomUUID() }, randomBytes(10_000).toString('hex')];
    const failed = (error) => `${pod}: ${error.name}`;
    const written = await this.send(pod, new PutObjectCommand({ ...object, Body })).then(() => 'ok', failed);
    if (written !== 'ok') return [`PUT ${written}`];
    const read = await this.send(pod, new GetObjectCommand(object)).then(
      (text) => (text === Body ? 'ok' : 'damaged'),
      failed,
    );
    return [written, read === 'ok' ? read : `GET ${read}`];
  }
}
