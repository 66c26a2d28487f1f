import http from 'node:http';
import { PassThrough } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Bodies, IN_FLIGHT, LARGE_BODY, SMALL_BODY, TRANSFER_MS } from '../../src/api/bodies.js';
import { HttpError } from '../../src/api/errors.js';
import { ApiRouter } from '../../src/api/router.js';
import { childOf } from '../../src/system/signals.js';
import { clientOf } from '../support/api.js';
import { listening, log } from '../support/relays.js';
import { VirtualClock } from '../support/virtual-time.js';

const MIB = 1024 * 1024;
const FULL = Buffer.from('{}'.padEnd(LARGE_BODY.bytes));

function setUp() {
  const clock = new VirtualClock();
  const bodies = new Bodies(clock);

  /** A request whose handler runs until `finish` is called. Without `body`, nothing arrives. */
  function send(user, { body, limit = LARGE_BODY, headers = { 'content-length': body?.length ?? limit.bytes } } = {}) {
    const [stream, over] = [Object.assign(new PassThrough(), { headers }), childOf()];
    const request = { stream, leave: () => over.abort(), isRead: () => stream.readableFlowing === true };
    request.state = 'waiting';
    request.handled = new Promise((handled) => {
      const use = () =>
        new Promise((finish) => {
          Object.assign(request, { state: 'running', finish });
          handled();
        });
      request.outcome = bodies
        .receive(stream, { user, signal: over.signal, limit }, use)
        .catch(({ status, message }) => (request.state = `${status} ${message}`));
    });
    if (body) stream.end(body);
    return request;
  }

  function reply(user, bytes) {
    const [response, over] = [new PassThrough(), childOf()];
    const outcome = bodies.reserve(response, { user, signal: over.signal }, bytes).then(
      () => 'sent',
      ({ status, message }) => `${status} ${message}`,
    );
    return { response, outcome, read: () => over.abort() };
  }
  return { clock, send, reply };
}

describe("a request's body", () => {
  test('is refused unread if its length is over the limit', async () => {
    const request = setUp().send('ann', { limit: SMALL_BODY, headers: { 'content-length': SMALL_BODY.bytes + 1 } });
    expect([await request.outcome, request.isRead()]).toEqual(['413 this body may have 32 KiB at most', false]);
  });

  test('has 8 KiB of YAML at most while no right is known, which needs no worker', async () => {
    const body = Buffer.from('a: b'.padEnd(8 * 1024 + 1));
    const headers = { 'content-length': body.length, 'content-type': 'application/yaml' };
    expect(await setUp().send('ann', { body, limit: SMALL_BODY, headers }).outcome).toBe(
      '413 this body may have 8 KiB at most',
    );
  });

  test('is refused as soon as its chunks pass the limit', async () => {
    const request = setUp().send('ann', { limit: SMALL_BODY, headers: { 'transfer-encoding': 'chunked' } });
    request.stream.write(Buffer.alloc(SMALL_BODY.bytes + 1));
    expect(await request.outcome).toBe('413 this body may have 32 KiB at most');
  });

  test('has a minute to arrive', async () => {
    const { clock, send } = setUp();
    const request = send('ann');
    await clock.advance(0);
    await clock.advance(TRANSFER_MS);
    expect(await request.outcome).toBe('408 a body must arrive within 60 s');
  });

  test("waits unread while its user's share, or the replica's, is arriving", async () => {
    const { clock, send } = setUp();
    const { atOnce, inAll, withinMs } = IN_FLIGHT.arriving;
    const fill = (user) => Array.from({ length: atOnce / LARGE_BODY.bytes }, () => send(user));
    const [own, beyondOwn] = [fill('ann'), send('ann')];
    const others = Array.from({ length: inAll / atOnce - 1 }, (_, i) => fill(`user-${i}`)).flat();
    const beyondAll = send('bob');
    await clock.advance(0);
    expect([...own, ...others].every(({ isRead }) => isRead())).toBe(true);
    expect([beyondOwn.isRead(), beyondAll.isRead()]).toEqual([false, false]);
    await send('ann', { body: Buffer.from('{}') }).handled;
    await clock.advance(withinMs);
    expect(beyondAll.state).toBe('429 a replica holds 8 MiB of bodies that are arriving for a user, and 64 MiB in all');
  });

  test('is parsed only when there is room, which a handler keeps even if its client has left', async () => {
    const { clock, send } = setUp();
    const [first, second] = [send('ann', { body: FULL }), send('ann', { body: FULL })];
    await Promise.all([first.handled, send('bob', { body: FULL }).handled]);
    const third = send('cy', { body: Buffer.from('{}') });
    first.leave();
    await clock.advance(1000);
    expect([second.state, third.state]).toEqual(['waiting', 'waiting']);
    second.leave();
    first.finish();
    await third.handled;
    expect(second.state).not.toBe('running');
  });

  test('counts as the largest if it has YAML aliases', async () => {
    const { clock, send } = setUp();
    const body = Buffer.from('[&a b, *a]');
    const headers = { 'content-length': body.length, 'content-type': 'application/yaml' };
    const [first, second] = [send('ann', { body, headers }), send('ann', { body, headers })];
    await first.handled;
    await clock.advance(IN_FLIGHT.parsed.withinMs);
    expect(second.state).toMatch(/^429 a replica holds 2 MiB of bodies that are being worked on/);
  });

  test('is not read for a route that refuses its sender first', async () => {
    const profile = { server: new URL('http://127.0.0.1:1'), cluster: {}, user: {} };
    const router = new ApiRouter({ profile, kinds: [], observeOnly: false, log });
    onTestFinished(() => router.close());
    router.openRoute({
      ...{ method: 'POST', path: '/echo', handle: ({ body }) => body },
      beforeBody({ query }) {
        if (query.has('stranger')) throw new HttpError('PermissionDenied', 'not you');
        return SMALL_BODY;
      },
    });
    const client = clientOf(`http://127.0.0.1:${(await listening(http.createServer(router.handle))).port}`);
    expect((await client.post('/echo?stranger', '{'.repeat(MIB))).status).toBe(403);
    expect((await client.post('/echo', '{'.repeat(MIB))).status).toBe(413);
    expect((await client.post('/echo', { a: 1 })).body).toEqual({ a: 1 });
  });
});

describe('a large reply', () => {
  test("is refused while its user's share is unread, and holds up no small one and nobody else", async () => {
    const { clock, reply } = setUp();
    const first = reply('ann', IN_FLIGHT.unread.atOnce);
    const later = [reply('ann', MIB), reply('ann', 100), reply('bob', MIB)];
    await clock.advance(0);
    expect(await Promise.all(later.map(({ outcome }) => outcome))).toEqual([
      '429 a replica holds 32 MiB of replies that have not been read for a user, and 128 MiB in all',
      'sent',
      'sent',
    ]);
    first.read();
    expect(await reply('ann', MIB).outcome).toBe('sent');
  });

  test('is cut off if it has not been read within a minute', async () => {
    const { clock, reply } = setUp();
    const [read, unread] = [reply('ann', MIB), reply('ann', MIB)];
    await Promise.all([read.outcome, unread.outcome]);
    read.read();
    await clock.advance(TRANSFER_MS);
    expect([read.response.destroyed, unread.response.destroyed]).toEqual([false, true]);
  });
});
