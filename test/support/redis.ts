import { Redis } from 'ioredis';
import { afterAll } from 'vitest';
import { openRedisBackplane } from '../../src/adapters/redis/backplane.js';
import { redisSettings } from '../../src/adapters/redis/settings.js';
import { Lab } from '../../src/cli/dev/lab.js';
import { freePort } from '../../src/cli/dev/processes.js';
import { locatePrograms } from '../../src/cli/dev/programs.js';
import { systemClock as clock } from '../../src/system/clock.js';
import { Runtime } from '../../src/system/runtime.js';
import { recordingLog, silent } from './actors.js';

export const LIFETIME_MS = 1500;

/** Real Redis servers, and runtimes in this process that use them. */
class RedisLab {
  lab = new Lab(locatePrograms(console.log), []);
  #cleanups = [];

  defer(cleanup) {
    this.#cleanups.unshift(cleanup);
  }

  /** A server, with a client of its own as `admin`. */
  async server(settings = [], { port, password } = {}) {
    const server = await this.lab.startRedis(port, settings);
    return { ...server, admin: this.#client(server.port, password) };
  }

  async sentinel(master, password, more = []) {
    const port = await freePort();
    const lines = [
      `port ${port}`,
      'bind 127.0.0.1',
      `requirepass ${password}`,
      `sentinel monitor main 127.0.0.1 ${master.port} 1`,
      'sentinel down-after-milliseconds main 1000',
      'sentinel failover-timeout main 2000',
      ...more,
    ];
    const file = this.lab.write(`sentinel-${port}.conf`, `${lines.join('\n')}\n`);
    const child = this.lab.processes.start(`sentinel-${port}`, [this.lab.programs['redis-server'], file, '--sentinel']);
    await child.until('monitors the master', () => child.log().includes('+monitor'));
    return { port, child, admin: this.#client(port, password) };
  }

  async backplane(url, flags = {}) {
    const backplane = await openRedisBackplane(redisSettings({ url, prefix: 'troupe', ...flags }), LIFETIME_MS, silent);
    this.defer(() => backplane.close());
    return backplane;
  }

  /** `kindsOn` gives the kinds to host, and may use the backplane. */
  async runtime(url, kindsOn = () => [], flags = {}) {
    const [backplane, { log, lines }] = [await this.backplane(url, flags), recordingLog()];
    const runtime = new Runtime({ replica: 'test', backplane, clock, log, meter: { count() {} } });
    this.defer(() => runtime.stop());
    runtime.start();
    for (const kind of kindsOn(backplane)) runtime.host(kind);
    return { runtime, backplane, lines };
  }

  async close() {
    for (const cleanup of this.#cleanups) await cleanup();
    await this.lab.close();
  }

  #client(port, password) {
    const client = new Redis({ host: '127.0.0.1', port, password }).on('error', () => {});
    this.defer(() => client.disconnect());
    return client;
  }
}

export function useRedisLab() {
  const redis = new RedisLab();
  afterAll(() => redis.close());
  return redis;
}
