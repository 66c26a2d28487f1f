import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { get } from 'node:https';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { HEADER_BYTES, listen } from '../../src/adapters/http/listener.js';
import { until } from '../../src/cli/dev/processes.js';
import { loopbackCertificate } from '../support/certificate.js';

const folder = mkdtempSync(path.join(tmpdir(), 'troupe-tls-'));
afterAll(() => rmSync(folder, { recursive: true }));

const [cert, key] = ['tls.crt', 'tls.key'].map((name) => path.join(folder, name));
const warnings = [];
const log = { info: () => {}, warn: ({ cause }) => warnings.push(cause) };
const start = (files) =>
  listen({ handler: (_, reply) => reply.end(), upgrade: () => {} }, { host: '127.0.0.1', port: 0, log, ...files });

test('a new certificate is served once its key is there too, and the old one until then', async () => {
  const [first, second] = [loopbackCertificate(), loopbackCertificate()];
  writeFileSync(cert, first.cert);
  writeFileSync(key, first.key);
  const server = await start({ cert, key });
  const trusting = async ({ cert: ca }) => {
    const [reply] = await once(get(`https://127.0.0.1:${server.address().port}`, { ca, agent: false }), 'response');
    return reply.resume().statusCode;
  };
  try {
    writeFileSync(cert, second.cert);
    await until('the mismatch is noticed', () => warnings.some((cause) => cause.includes('matching pair')));
    expect(await trusting(first)).toBe(200);
    writeFileSync(key, second.key);
    await until('the new one is served', () => trusting(second));
    await expect(trusting(first)).rejects.toThrow();
  } finally {
    server.close();
  }
});

test('files that cannot serve stop the start, with the flag named', async () => {
  writeFileSync(cert, '');
  await expect(start({ cert })).rejects.toThrow('--tls-cert and --tls-key must be given together');
  await expect(start({ cert, key: `${key}.missing` })).rejects.toThrow(/^--tls-key: ENOENT/);
  await expect(start({ cert, key: cert })).rejects.toThrow('a file is empty');
});

test('requests that offer HTTP/2 in the clear are served as they are, on one connection', async () => {
  const handler = async (request, reply) => reply.end(`${request.url} ${(await text(request)).length}`);
  const server = await listen(
    { handler, upgrade: (_, socket) => socket.destroy() },
    { host: '127.0.0.1', port: 0, log },
  );
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => server.close().closeAllConnections());
  const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' };
  const ports = new Set();
  for (const size of [0, 5, 1_000_000, ...Array(12).fill(1)]) {
    const request = http.request(`http://127.0.0.1:${server.address().port}/a?b`, { method: 'POST', headers, agent });
    const [reply] = await once(request.end('x'.repeat(size)), 'response');
    ports.add(reply.socket.localPort);
    expect(await text(reply)).toBe(`/a?b ${size}`);
  }
  expect(ports.size).toBe(1);
});

test('the URL and the headers end at 32 KiB, and the refusal says so', async () => {
  const server = await start({});
  onTestFinished(() => server.close().closeAllConnections());
  const send = (size) => fetch(`http://127.0.0.1:${server.address().port}`, { headers: { note: 'x'.repeat(size) } });
  expect((await send(HEADER_BYTES - 1024)).status).toBe(200);
  const refusal = await send(HEADER_BYTES);
  expect([refusal.status, await refusal.text()]).toEqual([431, expect.stringContaining('32 KiB')]);
});
