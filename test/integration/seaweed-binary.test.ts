import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { freePort, Processes } from '../../src/cli/dev/processes.js';
import { locateTool } from '../../src/cli/dev/programs.js';
import { balancerOf, drainJobOf } from '../../src/seaweed/render/jobs.js';
import { expanded, FULL_SPECS, rendered, scriptOf, storeOf } from '../support/seaweed.js';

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

afterAll(() => rmSync(folder, { recursive: true, force: true }));

describe('each flag that Troupe can emit', () => {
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

/** weed also takes the port that is 10000 above. */
async function freePorts() {
  for (;;) {
    const port = await freePort();
    if (port >= 20_000) continue;
    const probe = createServer().listen(port + 10_000, '127.0.0.1');
    const isFree = await once(probe, 'listening').then(
      () => true,
      () => false,
    );
    if (isFree) return once(probe.close(), 'close').then(() => port);
  }
}

describe('a rendered cluster', () => {
  const processes = new Processes(folder);
  const ports = {};
  const servers = {};
  const files = new Map(Array.from({ length: 24 }, (_, i) => [`/files/${i}`, randomBytes(20_000 + i)]));
  const spec = {
    // weed takes ten seconds to move a volume, so there is to be only one.
    master: {
      config: '[master.volume_growth]\ncopy_1 = 1\n',
      volumeSizeLimitMB: 8,
      persistence: { enabled: true },
      extraArgs: ['-telemetry=false'],
    },
    volume: { replicas: 2, maxVolumeCounts: 20, rack: 'rack one' },
    filer: { replicas: 1, config: '[leveldb2]\nenabled = true\ndir = "/data/filerldb2"\n' },
  };
  const [store, children] = [storeOf(spec), rendered(spec)];
  const url = (pod, route) => `http://127.0.0.1:${ports[pod]}${route}`;

  /** Changes addresses, ports and directories, and nothing else. */
  const local = (text, pod = '') =>
    expanded(text, { POD_NAME: pod })
      .replace(
        /(s-\w+-\d)\\?\.s-\w+-peer\\?\.ns(:\d+)?/g,
        (_, name, port) => `127.0.0.1${port ? `:${ports[name]}` : ''}`,
      )
      .replace('0.0.0.0', '127.0.0.1')
      .replace(/ -port=\d+/, ` -port=${ports[pod]}`)
      .replace(/(?<=[=",])\/data/g, path.join(folder, pod, 'data'));

  function start(pod, more = '') {
    const home = path.join(folder, pod);
    for (const disk of ['data', 'data0']) mkdirSync(path.join(home, disk), { recursive: true });
    const set = pod.slice(0, -2);
    // weed looks for its configuration in the working directory too.
    for (const [name, text] of Object.entries(children[`ConfigMap ${set}`]?.fields ?? {})) {
      writeFileSync(path.join(home, name), local(text, pod));
    }
    const script = `cd "$POD_HOME"; exec ${local(scriptOf(children[`StatefulSet ${set}`]), pod)}${more}`;
    return (servers[pod] = processes.start(pod, ['/bin/sh', '-ec', script], { ...env, POD_HOME: home }));
  }

  const join = (pod) =>
    start(pod).until('has joined', async () =>
      (await (await fetch(url('s-master-0', '/dir/status'))).text()).includes(`:${ports[pod]}"`),
    );
  const volumesOn = (pod) => readdirSync(path.join(folder, pod, 'data0')).filter((name) => name.endsWith('.dat'));
  const drain = (ordinal, faults = '') => run(`${faults}\n${local(scriptOf(drainJobOf(store, 's-volume', ordinal)))}`);

  async function expectEveryFile() {
    for (const [name, content] of files) {
      const reply = await fetch(url('s-filer-0', name));
      expect(Buffer.from(await reply.arrayBuffer()).equals(content), name).toBe(true);
    }
  }

  beforeAll(async () => {
    for (const pod of ['s-master-0', 's-volume-0', 's-volume-1', 's-volume-2', 's-filer-0'])
      ports[pod] = await freePorts();
    const master = start('s-master-0', ` -port=${ports['s-master-0']}`);
    await master.until(
      'leads',
      async () => (await (await fetch(url('s-master-0', '/cluster/status'))).json()).IsLeader,
    );
    start('s-filer-0');
    await join('s-volume-1');
    await servers['s-filer-0'].until('answers', async () => (await fetch(url('s-filer-0', '/'))).ok);
  });
  afterAll(() => processes.close());

  test('stores files and gives them back', async () => {
    for (const [name, body] of files) {
      const reply = await fetch(url('s-filer-0', name), { method: 'PUT', body });
      expect(reply.status, await reply.text()).toBe(201);
    }
    await expectEveryFile();
  });

  test.each([
    ['the master has never heard of', 2, 'not found'],
    ['has volumes with nowhere to go', 1, 'failed to move volume'],
  ])('fails to drain a server that %s, also if weed shell reports nothing', async (_, ordinal, cause) => {
    expect(await drain(ordinal)).toMatchObject({ code: 1, output: expect.stringContaining(cause) });
    const silent = await drain(ordinal, 'weed() { :; }; sleep() { :; }');
    expect(silent).toMatchObject({ code: 1, output: expect.stringContaining('no master lists') });
  });

  test('has every file after a server has been drained and stopped', async () => {
    await join('s-volume-0');
    expect(volumesOn('s-volume-1')).not.toEqual([]);
    const { code, output } = await drain(1);
    expect(code, output).toBe(0);
    expect(volumesOn('s-volume-1')).toEqual([]);
    await servers['s-volume-1'].stop();
    await expectEveryFile();
  });

  test('takes the command that balances its volumes', async () => {
    const { code, output } = await run(local(scriptOf(balancerOf(store, '@daily', false))));
    expect(code, output).toBe(0);
  });
});
