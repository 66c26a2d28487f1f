// `npm run e2e [-- --keep] [ARGUMENTS FOR VITEST]`
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { messageOf } from '../../../src/system/errors.js';
import { pruneCache, withCacheLock } from './cache.js';
import { installChart } from './chart.js';
import { interruption } from './commands.js';
import { buildImages } from './image/all.js';
import { copyOut } from './image/image.js';
import { KubeNode } from './node/node.js';
import { fetchPrograms, type Programs } from './programs.js';
import { CANNOT_RUN, CannotRun, checkRequirements } from './requirements.js';

const INTERRUPTED = 130;
const VITEST = [process.execPath, 'node_modules/vitest/vitest.mjs', 'run', '--config', 'test/e2e/vitest.config.js'];

const isKept = process.argv.includes('--keep');
const vitestArgs = process.argv.slice(2).filter((arg) => arg !== '--keep');

const say = (line: string): void => console.log(`[${process.uptime().toFixed(0).padStart(3)} s] ${line}`);

async function installAndTest(node: KubeNode, programs: Programs): Promise<void> {
  const { troupe, archives } = await withCacheLock(async () => {
    const images = await buildImages(programs);
    await pruneCache();
    return images;
  });
  say('The images are built');
  await node.ready;
  await Promise.all([copyOut(troupe, '/app', path.join(node.folder, 'app')), ...archives.map((it) => node.load(it))]);
  say('The node is ready');
  await installChart(node);
  say('The chart is installed');
  await node.run([...VITEST, ...vitestArgs], { isShown: true });
}

async function saveLogs(node: KubeNode): Promise<void> {
  const state = await node.run(['kubectl', 'get', 'pods,events', '--all-namespaces', '--output=wide']);
  const folder = mkdtempSync(path.join(tmpdir(), 'troupe-e2e-logs-'));
  writeFileSync(path.join(folder, 'pods-and-events.txt'), state);
  await node.run(['cp', '-r', `${node.folder}/logs/.`, folder]);
  say(`The logs of the node and its pods are in ${folder}`);
}

async function keep(node: KubeNode): Promise<void> {
  say(`The node stays until Ctrl-C. In another terminal:
  ${node.enter} kubectl get pods --all-namespaces
  ${node.enter} ${VITEST.join(' ')}`);
  await Promise.race([node.ended, once(interruption.signal, 'abort')]);
}

function report(error: unknown): number {
  if (interruption.signal.aborted) return INTERRUPTED;
  const cannotRun = error instanceof CannotRun;
  console.error(`The end-to-end tests ${cannotRun ? 'cannot run here' : 'failed'}: ${messageOf(error)}`);
  return cannotRun ? CANNOT_RUN : 1;
}

async function main(): Promise<number> {
  checkRequirements();
  const programs = await withCacheLock(() => fetchPrograms(say));
  const node = new KubeNode(programs);
  try {
    const code = await Promise.race([node.ended, installAndTest(node, programs)]).then(() => 0, report);
    if (code === 1) await saveLogs(node).catch(() => undefined);
    if (isKept && code <= 1) await keep(node);
    return code;
  } finally {
    interruption.abort();
    await node.stop();
  }
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort());
process.exit(await main().catch(report));
