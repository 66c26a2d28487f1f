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
import { samples } from './figures.js';
import { RawWriter } from './raw-writer.js';

const CONCURRENCY = 32;
const LONGEST_WAIT_MS = 30 * 60_000;
const WRITES = 'verb="(POST|PUT|PATCH|APPLY|DELETE)"';

export async function inParallel<T>(items: readonly T[], work: (item: T, index: number) => unknown): Promise<void> {
  const limit = pLimit(CONCURRENCY);
  await Promise.all(items.map((item, index) => limit(() => work(item, index))));
}

export const wait = (what: string, check: () => boolean | Promise<boolean>): Promise<unknown> =>
  until(what, check, LONGEST_WAIT_MS);

export const metricsOf = async ({ url }: Running): Promise<string> => (await fetch(`${url}/metrics`)).text();
export const apiServerMetricsOf = (server: ApiServer): Promise<string> => server.kubectl(['get', '--raw', '/metrics']);

/** Write requests that the servers have counted, dry runs included, for the groups or resources that match. */
export async function writesTo(servers: readonly ApiServer[], what: string): Promise<number> {
  const pages = await Promise.all(servers.map(apiServerMetricsOf));
  return samples(pages.join('\n'), new RegExp(`^apiserver_request_total.*${what}.*${WRITES}`));
}

/** Resolves with the count once it has not changed for two seconds. */
export async function untilStable(count: () => Promise<number>): Promise<number> {
  for (let before = NaN; ;) {
    const now = await count();
    if (now === before) return now;
    before = now;
    await sleep(2000);
  }
}

/** A fresh hub with the CRDs, and a Redis. */
export class TestEnv {
  readonly #stopping = childOf();

  private constructor(
    readonly lab: Lab,
    readonly hub: ApiServer,
    readonly redis: Running & { readonly port: number },
  ) {}

  static async with<T>(work: (env: TestEnv, api: KubeApi) => Promise<T>): Promise<T> {
    const node = [process.execPath, '--expose-gc', '--import', new URL('live-heap.js', import.meta.url).href];
    // npm runs a script in the package's folder.
    const lab = new Lab(locatePrograms(console.error), [...node, path.resolve('dist/cli/main.js')]);
    let env: TestEnv | undefined;
    try {
      env = new TestEnv(lab, await lab.startApiServer('hub'), await lab.startRedis());
      const api = env.apiOf(env.hub);
      await api.create(Namespaces, { metadata: { name: 'troupe-system' } });
      for (const kind of CUSTOM_KINDS) await installCrd(api, kind, pino({ enabled: false }));
      await wait('the CRDs are served', async () => (await unserved(api, CUSTOM_KINDS)).length === 0);
      const result = await work(env, api);
      env.#stopping.abort();
      await lab.close();
      return result;
    } catch (error) {
      if (env) env.#stopping.abort();
      console.error(`The logs are in ${lab.folder}`);
      await lab.close({ keepLogs: true });
      throw error;
    }
  }

  apiOf({ file }: ApiServer): KubeApi {
    const { signal } = this.#stopping;
    const connection = connectTo(profileFromFile(file), { concurrency: 2 * CONCURRENCY });
    signal.addEventListener('abort', () => connection.close());
    return connection.api.within({ signal, assertEntitled: () => undefined });
  }

  writerTo(server: ApiServer): RawWriter {
    return new RawWriter(server, this.lab.adminToken, this.#stopping.signal);
  }

  /** Calls back with each version of each object, from now on. */
  watch<T extends Stored>(
    server: ApiServer,
    kind: Kind<T>,
    query: Query,
    onObject: (object: T) => void,
  ): Promise<void> {
    return new Promise((resolve) => {
      this.apiOf(server).watch(kind, query, (event) => {
        if (event.is === 'put') onObject(event.object);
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
