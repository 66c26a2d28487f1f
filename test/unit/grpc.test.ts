import { once } from 'node:events';
import http2 from 'node:http2';
import net from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { GrpcConnection, GrpcError } from '../../src/adapters/streams/grpc.js';
import { Channel } from '../../src/seaweed/filer/channel.js';
import { GrpcIamService } from '../../src/seaweed/filer/iam-service.js';

// Servers that misbehave, and a weed of another version. The real one is in the integration tests.

const framed = (text, length = Buffer.byteLength(text)) => {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(length, 1);
  return Buffer.concat([prefix, Buffer.from(text)]);
};

async function socketTo(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = net.connect(server.address().port, '127.0.0.1');
  onTestFinished(() => void (socket.destroy(), server.close()));
  return socket;
}

const serving = (onStream) =>
  socketTo(
    http2.createServer().on('stream', (stream, headers) => onStream(stream.on('error', () => {}).resume(), headers)),
  );

const replying =
  (chunks, trailers = { 'grpc-status': '0' }) =>
  (stream) => {
    stream.respond({ ':status': 200 }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers(trailers));
    for (const chunk of chunks) stream.write(chunk);
    stream.end();
  };
const refusing = (code, message) => (stream) =>
  stream.respond({ ':status': 200, 'grpc-status': code, 'grpc-message': message }, { endStream: true });

async function ask(connection, timeoutMs = 30_000) {
  const messages = [];
  for await (const message of connection.call({ method: 'a.B/C', request: Buffer.of(), timeoutMs })) {
    messages.push(String(message));
  }
  return messages;
}

describe('a gRPC connection', () => {
  test('yields whole messages, however they are cut', async () => {
    const messages = ['one', '', 'x'.repeat(100_000), 'last'];
    const all = Buffer.concat(messages.map((each) => framed(each)));
    const socket = await serving(replying([all.subarray(0, 2), all.subarray(2, 15), all.subarray(15)]));
    expect(await ask(new GrpcConnection(socket))).toEqual(messages);
  });

  test('stays usable after a refusal, whose message it decodes', async () => {
    const answers = [refusing('5', 'no %C3%BC + 100%25 & 5%'), replying([framed('yes')])];
    const connection = new GrpcConnection(await serving((stream) => answers.shift()(stream)));
    await expect(ask(connection)).rejects.toStrictEqual(new GrpcError(5, 'no ü + 100% & 5%'));
    expect(await ask(connection)).toEqual(['yes']);
  });

  test.each([
    ['is cut short', replying([framed('abc', 10)]), /cut short/],
    ['has no status', replying([framed('abc')], {}), /no gRPC status/],
    ['is too large', replying([framed('abc', 2 ** 30)]), /larger than 32 MiB/],
    ['is a web page', replying(['<html></html>']), /not gRPC/],
    ['is reset', (stream) => stream.close(http2.constants.NGHTTP2_INTERNAL_ERROR), /STREAM_ERROR/],
    ['never comes', () => {}, /no answer within 1 s/, 1000],
  ])('ends for good when a reply %s', async (_, onStream, cause, timeoutMs) => {
    const socket = await serving(onStream);
    const connection = new GrpcConnection(socket);
    await expect(ask(connection, timeoutMs)).rejects.toThrow(cause);
    await expect(ask(connection)).rejects.toThrow(cause);
    expect(socket.destroyed).toBe(true);
  });

  test.each([
    ['protocol', undefined],
    ['tls', {}],
  ])('gives the reason %s if the server speaks something else', async (reason, tls) => {
    const server = net.createServer((socket) =>
      socket
        .on('error', () => {})
        .resume()
        .write('HTTP/1.1 400 Bad Request\r\n\r\n'),
    );
    await expect(ask(new GrpcConnection(await socketTo(server), tls))).rejects.toMatchObject({ reason });
  });
});

describe("a filer's IAM service", () => {
  async function iamOf(onStream, signingKey) {
    const api = { portForward: () => serving(onStream) };
    return new GrpcIamService(await Channel.open(api, { namespace: 'ns', name: 'pod' }, 1, { signingKey }));
  }

  test('is sent a token that is signed with the key, and expires', async () => {
    let token;
    const iam = await iamOf((stream, headers) => {
      token = headers.authorization.replace('Bearer ', '');
      refusing('16', 'invalid admin token')(stream);
    }, 'signing');
    await expect(iam.read()).rejects.toMatchObject({ reason: 'TokenRejected' });
    const key = await crypto.subtle.importKey('raw', Buffer.from('signing'), { name: 'HMAC', hash: 'SHA-256' }, false, [
      'verify',
    ]);
    const [header, claims, signature] = token.split('.');
    const signed = Buffer.from(`${header}.${claims}`);
    expect(await crypto.subtle.verify('HMAC', key, Buffer.from(signature, 'base64url'), signed)).toBe(true);
    expect(JSON.parse(Buffer.from(header, 'base64url')).alg).toBe('HS256');
    expect(JSON.parse(Buffer.from(claims, 'base64url')).exp).toBeCloseTo(Date.now() / 1000 + 3600, -3);
  });

  test('is reported as missing from an old weed', async () => {
    await expect((await iamOf(refusing('12', 'unknown service'))).read()).rejects.toMatchObject({
      reason: 'WeedTooOld',
    });
  });

  test.each([
    ['AKIA1 and AKIA1-secret are taken', '[redacted] and [redacted] are taken'],
    ['cannot load: proto: invalid value OTHERKEY', 'cannot load: proto: [redacted]'],
  ])('is not quoted with a key: %s', async (said, shown) => {
    const credentials = [{ accessKey: 'AKIA1', secretKey: 'AKIA1-secret', status: '' }];
    const refused = (await iamOf(refusing('13', said))).createUser('a', { credentials });
    await expect(refused).rejects.toMatchObject({ message: `weed refused CreateUser: ${shown}` });
  });
});
