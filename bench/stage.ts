import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { CUSTOM_KINDS, installCrd, unserved } from '../src/actors/singleton/crds.js';
import { connectTo } from '../src/adapters/kubernetes/connect.js';
import { profileFromFile } from '../src/adapters/kubernetes/hub-profile.js';
import { type ApiServer, Lab, type Running } from '../src/cli/dev/lab.js';
import { until } from '../src/cli/dev/processes.js';
import { locatePrograms } from '../src/cli/dev/programs.js';
import type { KubeApi, Query } from '../src/kube/api.js';
import { Namespaces } from '../src/resources/core.js';
import type { Kind } from '../src/resources/kind.js';
import type { Stored } from '../src/resources/meta.js';
import { childOf } from '../src/system/signals.js';
import { BareWriter } from './bare.js';
import { samples } from './figures.js';

const WIDTH = 32;
const LONGEST_WAIT_MS = 30 * 60_000;
const WRITES = 'verb="(POST|PUT|PATCH|APPLY|DELETE)"';

export async function inParallel<T>(items: readonly T[], work: (item: T, index: number) => unknown): Promise<void> {
  const limit = pLimit(WIDTH);
  await Promise.all(items.map((item, index) => limit(() => work(item, index))));
}

export const wait = (what: string, check: () => boolean | Promise<boolean>): Promise<unknown> =>
  until(what, check, LONGEST_WAIT_MS);

export const metricsOf = async ({ url }: Running): Promise<string> => (await fetch(`${url}/metrics`)).text();
export const pageOf = (server: ApiServer): Promise<string> => server.kubectl(['get', '--raw', '/metrics']);

/** Write requests that the servers have counted, dry runs included, for the groups or resources that match. */
export async function writesTo(servers: readonly ApiServer[], what: string): Promise<number> {
  const pages = await Promise.all(servers.map(pageOf));
  return samples(pages.join('\n'), new RegExp(`^apiserver_request_total.*${what}.*${WRITES}`));
}

/** Resolves with the count once it has not changed for two seconds. */
export async function steady(count: () => Promise<number>): Promise<number> {
  for (let before = NaN; ;) {
    const now = await count();
    if (now === before) return now;
    before = now;
    await sleep(2000);
  }
}

/** A fresh hub with the CRDs, and a Redis. */
export class Stage {
  readonly #ending = childOf();

  private constructor(
    readonly lab: Lab,
    readonly hub: ApiServer,
    readonly redis: Running & { readonly port: number },
  ) {}

  static async with<T>(work: (stage: Stage, api: KubeApi) => Promise<T>): Promise<T> {
    const node = [process.execPath, '--expose-gc', '--import', new URL('live-heap.js', import.meta.url).href];
    // npm runs a script in the package's folder.
    const lab = new Lab(locatePrograms(console.error), [...node, path.resolve('dist/cli/main.js')]);
    let stage: Stage | undefined;
    try {
      stage = new Stage(lab, await lab.startApiServer('hub'), await lab.startRedis());
      const api = stage.apiOf(stage.hub);
      await api.create(Namespaces, { metadata: { name: 'troupe-system' } });
      for (const kind of CUSTOM_KINDS) await installCrd(api, kind, pino({ enabled: false }));
      await wait('the CRDs are served', async () => (await unserved(api, CUSTOM_KINDS)).length === 0);
      const result = await work(stage, api);
      stage.#ending.abort();
      await lab.close();
      return result;
    } catch (error) {
      if (stage) stage.#ending.abort();
      console.error(`The logs are in ${lab.folder}`);
      await lab.close({ keepLogs: true });
      throw error;
    }
  }

  apiOf({ file }: ApiServer): KubeApi {
    const { signal } = this.#ending;
    const connection = connectTo(profileFromFile(file), { concurrency: 2 * WIDTH });
    signal.addEventListener('abort', () => connection.close());
    return connection.api.within({ signal, assertEntitled: () => undefined });
  }

  writerTo(server: ApiServer): BareWriter {
    return new BareWriter(server, this.lab.adminToken, this.#ending.signal);
  }

  /** Calls back with each version of each object, from now on. */
  follow<T extends Stored>(server: ApiServer, kind: Kind<T>, query: Query, see: (object: T) => void): Promise<void> {
    return new Promise((resolve) => {
      this.apiOf(server).watch(kind, query, (event) => {
        if (event.is === 'put') see(event.object);
        if (event.is === 'connected') resolve();
      });
    });
  }

  startReplicas(count: number, flags: readonly string[] = []): Promise<Running[]> {
    const start = async (_: unknown, i: number): Promise<Running> =>
      this.lab.ready(await this.lab.startReplica(`replica-${i}`, this.hub, ['--redis', this.redis.url, ...flags]));
    return Promise.all(Array.from({ length: count }, start));
  }
}
