import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { sendRequest } from '../../src/adapters/streams/request.js';
import { type HttpRequest, NoReply } from '../../src/system/http.js';

async function serving(handler: http.RequestListener): Promise<HttpRequest> {
  const server = http.createServer(handler).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const url = new URL(`http://me:p%40ss@127.0.0.1:${(server.address() as AddressInfo).port}/hook?key=1`);
  return { method: 'POST', url, body: 'é', withinMs: 10_000, mostBytes: 1000, signal: new AbortController().signal };
}

test("a request has the URL's path, query and credentials, and a body of stated length", async () => {
  const request = await serving(async (incoming, response) => {
    const { url, headers } = incoming;
    response.end(JSON.stringify([url, headers.authorization, headers['content-length'], await text(incoming)]));
  });
  const { body, isCut } = await sendRequest(request);
  expect([JSON.parse(body.toString()), isCut]).toEqual([['/hook?key=1', `Basic ${btoa('me:p@ss')}`, '2', 'é'], false]);
});

test('a redirect is a reply, and is not followed', async () => {
  const request = await serving((_, response) => response.writeHead(307, { location: '/hook' }).end());
  expect(await sendRequest(request)).toMatchObject({ status: 307, headers: { location: ['/hook'] } });
});

test('a body that does not end is read up to the limit', async () => {
  const request = await serving((_, response) => response.write('x'.repeat(5000)));
  const { body, isCut } = await sendRequest(request);
  expect([body.length, isCut]).toEqual([1000, true]);
});

test.each<[string, http.RequestListener]>([
  ['the head', () => undefined],
  ['the body', (_, response) => response.write('x')],
])('the deadline covers %s of the reply', async (_, handler) => {
  const sent = sendRequest({ ...(await serving(handler)), withinMs: 200 });
  await expect(sent).rejects.toEqual(new NoReply('no answer within 0.2 s'));
});

test('a failure names its cause, and no part of the address', async () => {
  const request = await serving(({ socket }) => socket.destroy());
  await expect(sendRequest(request)).rejects.toEqual(new NoReply('ECONNRESET'));
});
