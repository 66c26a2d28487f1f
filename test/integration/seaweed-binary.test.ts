import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { Processes } from '../../src/cli/dev/processes.js';
import { locateTool } from '../../src/cli/dev/programs.js';
import { balancerOf, drainJobOf } from '../../src/seaweed/render/jobs.js';
import { loadJobOf, saveJobOf } from '../../src/seaweed/render/migration.js';
import { expanded, FULL_SPECS, rendered, scriptOf, seaweedOf } from '../support/seaweed.js';
import { freePorts } from '../support/weed.js';

// The rendered commands, on the real SeaweedFS.

const folder = mkdtempSync(path.join(tmpdir(), 'troupe-weed-'));
const env = {
  PATH: `${path.dirname(locateTool('weed', console.log))}${path.delimiter}${process.env.PATH}`,
  TMPDIR: folder,
};

const run = (script) =>
  new Promise((resolve) => {
    execFile('/bin/sh', ['-ec', script], { env, cwd: folder }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr }),
    );
  });

const processes = new Processes(folder);
afterAll(async () => {
  await processes.close();
  rmSync(folder, { recursive: true, force: true });
});

describe.concurrent('each flag that Troupe can emit', () => {
  // weed reads the flags in order, so it reaches -h, and starts nothing, only if it has taken all the others.
  const complaintOf = async (script) => {
    const { output } = await run(`${expanded(script, { POD_NAME: 'pod', POD_IP: '127.0.0.1' })} -h`);
    expect(output).toMatch(/usage|Default Parameters/i);
    return /^(flag provided but not defined|invalid .*value|bad flag syntax).*/m.exec(output)?.[0];
  };
  const workloads = FULL_SPECS.flatMap((spec) => Object.entries(rendered(spec)).filter(([, child]) => child.template));

  test.each(workloads)('is taken by weed: %s', async (_, child) => {
    expect(await complaintOf(scriptOf(child))).toBeUndefined();
  });

  test('would be refused if weed did not know it', async () => {
    const child = rendered({ master: { extraArgs: ['-noSuchFlag=5'] } })['StatefulSet s-master'];
    expect(await complaintOf(scriptOf(child))).toContain('-noSuchFlag');
  });
});

const spec = {
  master: {
    // weed takes ten seconds to move a volume, so there is to be only one.
    config: '[master.volume_growth]\ncopy_1 = 1\n',
    ...{ volumeSizeLimitMB: 8, persistence: { enabled: true }, extraArgs: ['-telemetry=false'] },
  },
  volume: { replicas: 2, maxVolumeCounts: 20, rack: 'rack one' },
  filer: { replicas: 1, config: '[leveldb2]\nenabled = true\ndir = "/data/filerldb2"\n' },
};
const [seaweed, children] = [seaweedOf(spec), rendered(spec)];
const MASTER = 's-master-0';
const SHORT_SLEEPS = 'sleep() { command sleep 0.2; }';
const failure = (cause) => ({ code: 1, output: expect.stringContaining(cause) });
const endOf = (job) => job.exited.then(() => ({ code: job.exitCode, output: job.log() }));

/** The pods of that Seaweed, as processes on loopback. Each test has its own, since weed shell takes a lock. */
class Cluster {
  home = mkdtempSync(path.join(folder, 'cluster-'));
  ports = {};

  static async start() {
    const cluster = new Cluster();
    for (const pod of [MASTER, 's-volume-0', 's-volume-1', 's-filer-0', 's-filer-1', 'load']) {
      cluster.ports[pod] = await freePorts();
    }
    const master = cluster.start(MASTER, ` -port=${cluster.ports[MASTER]}`);
    await master.until('leads', async () => (await (await cluster.fetch(MASTER, '/cluster/status')).json()).IsLeader);
    return cluster;
  }

  fetch(pod, route, options) {
    return fetch(`http://127.0.0.1:${this.ports[pod]}${route}`, options);
  }

  /** Changes addresses, ports and directories, and nothing else. */
  local(text, pod = '') {
    const address = (_, name, port) => `127.0.0.1${port ? `:${this.ports[name]}` : ''}`;
    return expanded(text, { POD_NAME: pod })
      .replace(/(s-\w+-\d)\\?\.s-\w+-peer\\?\.ns(:\d+)?/g, address)
      .replace('0.0.0.0', '127.0.0.1')
      .replace(/ -port=\d+/, ` -port=${this.ports[pod]}`)
      .replace(/(?<=[=",])\/data/g, path.join(this.home, pod, 'data'));
  }

  start(pod, more = '') {
    const [home, set] = [path.join(this.home, pod), pod.slice(0, -2)];
    for (const disk of ['data', 'data0']) mkdirSync(path.join(home, disk), { recursive: true });
    // weed looks for its configuration in the working directory too.
    for (const [name, text] of Object.entries(children[`ConfigMap ${set}`]?.fields ?? {})) {
      writeFileSync(path.join(home, name), this.local(text, pod));
    }
    const script = `cd "$POD_HOME"; exec ${this.local(scriptOf(children[`StatefulSet ${set}`]), pod)}${more}`;
    return processes.start(`${pod}-${this.ports[pod]}`, ['/bin/sh', '-ec', script], { ...env, POD_HOME: home });
  }

  async lists(pod) {
    return (await (await this.fetch(MASTER, '/dir/status')).text()).includes(`:${this.ports[pod]}"`);
  }

  async join(pod) {
    const server = this.start(pod);
    await server.until('has joined', () => this.lists(pod));
    return server;
  }

  /** Makes a volume now. Left to itself, the master makes one only after the first write has had to wait. */
  async grow() {
    expect(await (await this.fetch(MASTER, '/vol/grow?count=1')).json()).toEqual({ count: 1 });
  }

  volumesOn(pod) {
    return readdirSync(path.join(this.home, pod, 'data0')).filter((name) => name.endsWith('.dat'));
  }

  /** Starts a Job that mounts the claim of saves. */
  startJob(job, faults = '') {
    const script = this.local(scriptOf(job), 'load')
      .replaceAll('127.0.0.1:8888', `127.0.0.1:${this.ports.load}`)
      .replaceAll('/tmp/following', path.join(this.home, 'following'))
      .replace(/(?<= )\/save\//g, `${this.home}/save/`);
    rmSync(path.join(this.home, 'following'), { force: true });
    const name = `${job.name}-${randomBytes(4).toString('hex')}`;
    return processes.start(name, ['/bin/sh', '-ec', `${faults}\n${script}`], env);
  }

  /** Resolves with the Job once its readiness probe would pass. */
  async save(ordinals) {
    const job = this.startJob(saveJobOf(seaweed, 'one', ordinals), SHORT_SLEEPS);
    await job.until('has saved', () => existsSync(path.join(this.home, 'following')));
    return job;
  }

  load(replicas, faults = '') {
    return endOf(this.startJob(loadJobOf(seaweed, 'one', replicas), `${SHORT_SLEEPS}\n${faults}`));
  }

  /** Starts a filer with an empty disk, as a new pod has. */
  async startFiler(pod, more) {
    rmSync(path.join(this.home, pod), { recursive: true, force: true });
    const filer = this.start(pod, more);
    await filer.until('answers', async () => (await this.fetch(pod, '/')).ok);
    return filer;
  }

  async write(pod, name) {
    const reply = await this.fetch(pod, encodeURI(name), { method: 'PUT', body: `the content of ${name}` });
    expect(reply.status, await reply.text()).toBe(201);
  }

  /** Those of the files that this filer serves, with the content that they were given. */
  async readable(pod, names) {
    const texts = await Promise.all(names.map(async (name) => (await this.fetch(pod, encodeURI(name))).text()));
    return names.filter((name, i) => texts[i] === `the content of ${name}`);
  }

  run(job, faults = '') {
    return run(`${faults}\n${this.local(scriptOf(job))}`);
  }
}

describe.concurrent('a rendered cluster', () => {
  const drain = drainJobOf(seaweed, 's-volume', 1);
  const SILENT_SHELL = 'weed() { :; }; sleep() { :; }';

  test('stores files, and still has every one after their server has been drained and stopped', async () => {
    const cluster = await Cluster.start();
    const filer = cluster.start('s-filer-0');
    const leaving = await cluster.join('s-volume-1');
    await cluster.grow();
    await filer.until('answers', async () => (await cluster.fetch('s-filer-0', '/')).ok);
    const files = Array.from({ length: 10 }, (_, i) => [`/files/${i}`, randomBytes(20_000 + i)]);
    const expectEveryFile = async () => {
      for (const [name, content] of files) {
        const reply = await cluster.fetch('s-filer-0', name);
        expect(Buffer.from(await reply.arrayBuffer()).equals(content), name).toBe(true);
      }
    };
    for (const [name, body] of files) {
      const reply = await cluster.fetch('s-filer-0', name, { method: 'PUT', body });
      expect(reply.status, await reply.text()).toBe(201);
    }
    await expectEveryFile();

    await cluster.join('s-volume-0');
    expect(cluster.volumesOn('s-volume-1')).not.toEqual([]);
    const { code, output } = await cluster.run(drain);
    expect(code, output).toBe(0);
    expect(cluster.volumesOn('s-volume-1')).toEqual([]);
    // The master can give it no more volumes, and its liveness probe would restart it if it were wanted after all.
    expect(await cluster.lists('s-volume-1')).toBe(false);
    expect((await cluster.fetch('s-volume-1', '/healthz')).status).toBe(503);
    await leaving.stop();
    await expectEveryFile();
  });

  test('does not report as drained a server that is unknown, or whose volumes have nowhere to go', async () => {
    const cluster = await Cluster.start();
    expect(await cluster.run(drain, SILENT_SHELL)).toMatchObject(failure('no master lists'));
    await cluster.join('s-volume-1');
    await cluster.grow();
    expect(await cluster.run(drain, SILENT_SHELL)).toMatchObject(failure('no master lists'));
    expect(await cluster.run(drain)).toMatchObject(failure('failed to move volume'));
  });

  test('does not report as drained a server that is given a volume at the last moment', async () => {
    const cluster = await Cluster.start();
    await cluster.join('s-volume-1');
    const grow = `wget -q -O - 'http://127.0.0.1:${cluster.ports[MASTER]}/vol/grow?count=1'`;
    const growingShell = `sleep() { :; }
      weed() { input=$(cat); case $input in *leave*) ${grow};; esac; echo "$input" | command weed "$@"; }`;
    expect(await cluster.run(drain, growingShell)).toMatchObject(failure('does not say that it is empty'));
    expect(cluster.volumesOn('s-volume-1')).toHaveLength(1);
  });

  test('is balanced by its scheduled Job', async () => {
    const cluster = await Cluster.start();
    const full = await cluster.join('s-volume-1');
    // weed balances bytes, which it counts in whole volumes.
    const size = (spec.master.volumeSizeLimitMB + 1) * 2 ** 20;
    for (let i = 0; i < 2; i++) await cluster.grow();
    for (const file of cluster.volumesOn('s-volume-1')) {
      const body = new FormData();
      body.set('file', new Blob([randomBytes(size)]), 'data.zip');
      const reply = await cluster.fetch('s-volume-1', `/${parseInt(file)},0112345678`, { method: 'POST', body });
      expect(reply.status, await reply.text()).toBe(201);
    }
    await cluster.join('s-volume-0');
    await full.until('has told its sizes', async () => {
      const sizes = (await (await cluster.fetch(MASTER, '/vol/status')).text()).matchAll(/"Size":(\d+)/g);
      return [...sizes].filter(([, bytes]) => Number(bytes) >= size).length === 2;
    });
    const { code, output } = await cluster.run(balancerOf(seaweed, '@daily', false));
    expect(code, output).toBe(0);
    expect(cluster.volumesOn('s-volume-0'), output).not.toEqual([]);
    expect(['s-volume-0', 's-volume-1'].flatMap((pod) => cluster.volumesOn(pod))).toHaveLength(2);
  });
});

describe.concurrent('the metadata of a filer', () => {
  const [FIRST, SECOND] = ['s-filer-0', 's-filer-1'];

  async function withVolume() {
    const cluster = await Cluster.start();
    await cluster.join('s-volume-0');
    await cluster.grow();
    return cluster;
  }

  /** Passes the commands of weed shell through a filter. */
  const withShellInput = (filter) =>
    `WEED=$(command -v weed); weed() { [ $1 = shell ] || exec "$WEED" "$@"; { ${filter}; } | "$WEED" "$@"; }`;
  const expectSuccess = ({ code, output }) => expect(code, output).toBe(0);

  test('survives its disk, with every change up to the moment at which the filer stopped', async () => {
    const cluster = await withVolume();
    const old = await cluster.startFiler(FIRST);
    const early = [
      '/top',
      "/a b/it's $HOME",
      '/etc/a/b/frozen/c/file',
      ...[...'abcdefghij'].map((name) => `/x/${name}`),
    ];
    for (const name of [...early, '/deleted']) await cluster.write(FIRST, name);
    const freeze = 'fs.configure -locationPrefix=/etc/a/b/frozen/ -readOnly -apply';
    await run(`echo '${freeze}' | weed shell -master=127.0.0.1:${cluster.ports[MASTER]}`);

    const save = await cluster.save([0]);
    await cluster.fetch(FIRST, '/deleted', { method: 'DELETE' });
    await cluster.write(FIRST, '/late');
    await old.stop('SIGTERM');
    expectSuccess(await endOf(save));

    await cluster.startFiler(FIRST);
    const names = [...early, '/late'];
    expect(await cluster.readable(FIRST, names)).toEqual([]);
    expectSuccess(await cluster.load(1));
    expect(await cluster.readable(FIRST, names)).toEqual(names);
    const root = await (await cluster.fetch(FIRST, '/', { headers: { accept: 'application/json' } })).text();
    expect(root).not.toMatch(/deleted|troupe/);
    expect(await (await cluster.fetch(FIRST, '/etc/seaweedfs/filer.conf')).text()).toContain('frozen');
  });

  test('is saved from filers that differ, and loaded into each, also by a load that is run twice', async () => {
    const cluster = await withVolume();
    // Filers of different groups do not copy each other.
    const startBoth = () => Promise.all([cluster.startFiler(FIRST), cluster.startFiler(SECOND, ' -filerGroup=other')]);
    const old = await startBoth();
    await cluster.write(FIRST, '/first');
    await cluster.write(SECOND, '/second');
    const save = await cluster.save([0, 1]);
    for (const filer of old) await filer.stop();
    expectSuccess(await endOf(save));

    await startBoth();
    expectSuccess(await cluster.load(1));
    expectSuccess(await cluster.load(2));
    const names = ['/first', '/second'];
    for (const pod of [FIRST, SECOND]) expect(await cluster.readable(pod, names)).toEqual(names);
  });

  test('is not taken for saved or loaded when it is not, and a later save never loses an earlier', async () => {
    const cluster = await withVolume();
    const unanswered = await endOf(cluster.startJob(saveJobOf(seaweed, 'one', [0]), SHORT_SLEEPS));
    expect(unanswered).toMatchObject({ code: 1, output: expect.stringMatching(/cannot copy|does not answer/) });
    expect(await cluster.load(1)).toMatchObject(failure('no complete save'));

    const old = await cluster.startFiler(FIRST);
    await cluster.write(FIRST, '/file');
    await (await cluster.save([0])).stop('SIGTERM');
    await old.stop();
    await cluster.startFiler(FIRST);
    await (await cluster.save([0])).stop('SIGTERM');

    expect(await cluster.load(1, withShellInput('grep -v fs.meta.load'))).toMatchObject(failure('has 0 files of 1'));
    const masterRestarts = `echo 'I0101 00:00:00.0 masterclient.go:1 rpc error: code = Unavailable' >&2; cat`;
    expectSuccess(await cluster.load(1, withShellInput(masterRestarts)));
    expect(await cluster.readable(FIRST, ['/file'])).toEqual(['/file']);
  });
});
