import { once } from 'node:events';
import tls from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { connectTo } from '../../src/adapters/kubernetes/connect.js';
import { kindNamed } from '../../src/resources/kind.js';
import { loopbackCertificate } from '../support/certificate.js';

const [DATA, HEADERS, RST_STREAM, SETTINGS, PING] = [0, 1, 3, 4, 6];
const FIRST = 1;
const [END_STREAM, END_HEADERS] = [1, 4];
const [PREFACE_BYTES, HEAD_BYTES] = [24, 9];
const STATUS_200 = [0x88];

function frame(type, flags, stream, payload) {
  const head = Buffer.from([0, 0, Buffer.from(payload).length, type, flags, 0, 0, 0, stream]);
  return Buffer.concat([head, Buffer.from(payload)]);
}

/**
 * Answers the first request once the second has come, and the second never. The body follows when the client has read
 * the headers. Resolves with the streams that the client has reset by the time it hangs up.
 */
async function answerFirst(socket, body) {
  const reset = [];
  let [unread, at] = [Buffer.alloc(0), PREFACE_BYTES];
  socket.write(frame(SETTINGS, 0, 0, ''));
  for await (const chunk of socket) {
    unread = Buffer.concat([unread, chunk]);
    for (; at + HEAD_BYTES <= unread.length; at += HEAD_BYTES + unread.readUIntBE(at, 3)) {
      const [type, stream] = [unread[at + 3], unread.readUInt32BE(at + 5)];
      if (type === RST_STREAM) reset.push(stream);
      if (type === PING) socket.write(frame(DATA, END_STREAM, FIRST, body));
      if (type !== HEADERS || stream === FIRST) continue;
      socket.write(Buffer.concat([frame(HEADERS, END_HEADERS, FIRST, STATUS_200), frame(PING, 0, 0, 'readyet?')]));
    }
  }
  return reset;
}

// Node resets a stream that has ended only while nghttp2 is still reading its last frame. nghttp2 then writes to the
// stream that the reset has freed, and the process may crash at any later time.
test('a connection that is closed as a reply ends does not reset the stream that is being read', async () => {
  const server = tls.createServer({ ...loopbackCertificate(), ALPNProtocols: ['h2'] });
  onTestFinished(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const reset = once(server, 'secureConnection').then(([socket]) => answerFirst(socket, '{"gitVersion":"v1.34.0"}'));
  const url = new URL(`https://127.0.0.1:${server.address().port}`);
  const connection = connectTo({ server: url, cluster: { 'insecure-skip-tls-verify': true }, user: {} });

  // Closing the connection does not abort a POST, so its stream is still open.
  const [answered, unanswered] = [connection.api.version(), connection.api.review(kindNamed('', 'Review'))];
  const version = await answered;
  connection.close();
  await expect(unanswered).rejects.toThrow();
  expect(version).toBe('v1.34.0');
  expect(await reset).not.toContain(FIRST);
});
