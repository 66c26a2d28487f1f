import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FairSemaphore, REQUESTS_PER_USER } from '../../src/api/fair-semaphore.js';
import { BACKLOG, Backlogs } from '../../src/api/rest/backlogs.js';
import { ApiRouter } from '../../src/api/router.js';
import { until } from '../../src/cli/dev/processes.js';
import { childOf } from '../../src/system/signals.js';
import { listening, log } from '../support/relays.js';
import { VirtualClock } from '../support/virtual-time.js';

describe('pipelined requests', () => {
  /** `/job/endless` is never answered. */
  async function connect() {
    const profile = { server: new URL('http://127.0.0.1:1'), cluster: {}, user: {} };
    const router = new ApiRouter({ profile, kinds: [], observeOnly: false, log });
    onTestFinished(() => router.close());
    const infos = [];
    router.openMount({
      path: '/job',
      request(info, _, response) {
        infos.push(info);
        if (info.url === '/job/endless') response.flushHeaders();
        else response.end(info.url);
      },
    });
    const server = await listening(http.createServer(router.handle));
    const client = net.connect(server.port, '127.0.0.1').on('error', () => {});
    const send = (...jobs) => client.write(jobs.map((job) => `GET /job/${job} HTTP/1.1\r\nhost: a\r\n\r\n`).join(''));
    return { client, infos, send };
  }

  test('are answered in order', async () => {
    const { client, send } = await connect();
    send('a', 'b');
    client.write('GET /job/c HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n');
    expect((await text(client)).match(/\/job\/./g)).toEqual(['/job/a', '/job/b', '/job/c']);
  });

  test('leave nothing running when their connection closes', async () => {
    const { client, infos, send } = await connect();
    send('endless', 'endless', 'change');
    await once(client, 'data');
    client.destroy();
    await until('the first has ended', () => infos[0].signal.aborted);
    expect(infos).toHaveLength(1);
  });

  test('cannot pile up', async () => {
    const { client, send } = await connect();
    send(...Array(100).fill('endless'));
    await until('the connection is cut', () => client.resume().destroyed);
  });
});

describe("a user's concurrent requests", () => {
  function setUp() {
    const clock = new VirtualClock();
    const semaphore = new FairSemaphore(clock);
    const request = (user) => {
      const over = childOf();
      const each = { state: 'waiting', end: () => over.abort() };
      semaphore.acquire(user, over.signal).then(
        () => (each.state = 'running'),
        ({ status }) => (each.state = status ?? 'left'),
      );
      return each;
    };
    return { clock, request, running: Array.from({ length: REQUESTS_PER_USER.atOnce }, () => request('ann')) };
  }

  test('hold up nobody else, and pass on when a request ends, skipping those that have left', async () => {
    const { clock, request, running } = setUp();
    const later = [request('ann'), request('ann'), request('ann'), request('bob')];
    later[0].end();
    running[0].end();
    await clock.advance(0);
    expect(later.map(({ state }) => state)).toEqual(['left', 'running', 'waiting', 'running']);
  });

  test('are waited for only so long, and by only so many', async () => {
    const { clock, request } = setUp();
    await clock.advance(0);
    const waiting = Array.from({ length: REQUESTS_PER_USER.longestQueue }, () => request('ann'));
    await clock.advance(0);
    const late = request('ann');
    await clock.advance(0);
    expect([waiting.at(-1).state, late.state]).toEqual(['waiting', 429]);
    await clock.advance(REQUESTS_PER_USER.withinMs);
    expect(new Set(waiting.map(({ state }) => state))).toEqual(new Set([429]));
  });
});

describe('subscribers that fall behind', () => {
  function cutAmong(sizes) {
    const [backlogs, cut] = [new Backlogs(), []];
    sizes.forEach((bufferedAmount, i) => backlogs.check({ bufferedAmount, terminate: () => cut.push(i) }));
    return cut;
  }

  test('are cut off at their own limit', () => {
    expect(cutAmong([BACKLOG.each, BACKLOG.each + 1, 0])).toEqual([1]);
  });

  test('are cut off from the furthest behind when together they hold too much', () => {
    const half = BACKLOG.each / 2;
    expect(cutAmong([half, BACKLOG.each, ...Array(BACKLOG.inAll / half - 2).fill(half)])).toEqual([1]);
  });
});
