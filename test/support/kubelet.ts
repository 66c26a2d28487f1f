import { once } from 'node:events';
import https from 'node:https';
import { loopbackCertificate } from './certificate.js';
import * as o from './objects.js';

// As much of a kubelet as logs, exec and port-forward need. An API server speaks SPDY to a kubelet, whatever its own
// client speaks. Streams come in a fixed order, so their compressed headers need not be read.

const [SYN_STREAM, SYN_REPLY, PING, FIN] = [1, 2, 6, 1];
const ZLIB_START = Buffer.from('7801', 'hex');
/** A count of zero, stored uncompressed and flushed. */
const NO_HEADERS = Buffer.from('000400fbff00000000' + '000000ffff', 'hex');

function frame(word, flags, payload) {
  const head = Buffer.alloc(8);
  head.writeUInt32BE(word);
  head.writeUInt32BE(((flags << 24) | payload.length) >>> 0, 4);
  return Buffer.concat([head, payload]);
}

const control = (type, payload) => frame(0x80030000 + type, 0, payload);

/** Accepts every stream, and calls back with the place of one, among all, that has sent something or has ended. */
function speakSpdy(socket, onData) {
  const streams = [];
  const send = (place, data, isLast) => socket.write(frame(streams[place], isLast ? FIN : 0, Buffer.from(data)));
  let unread = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 8 && unread.length >= 8 + unread.readUIntBE(5, 3)) {
      const [word, flags, end] = [unread.readUInt32BE(), unread[4], 8 + unread.readUIntBE(5, 3)];
      const payload = unread.subarray(8, end);
      unread = unread.subarray(end);
      if (word < 0x80000000) onData(streams.indexOf(word), payload, Boolean(flags & FIN), send);
      else if ((word & 0xffff) === PING) socket.write(control(PING, payload));
      else if ((word & 0xffff) === SYN_STREAM) {
        const start = streams.push(payload.readUInt32BE()) === 1 ? [ZLIB_START] : [];
        socket.write(control(SYN_REPLY, Buffer.concat([payload.subarray(0, 4), ...start, NO_HEADERS])));
      }
    }
  });
  socket.on('error', () => {}).on('end', () => socket.end());
}

const shout = (data) => data.toString().toUpperCase();

/** The streams are error, stdin, stdout and stderr. */
function exec(place, data, isLast, send) {
  if (place !== 1) return;
  send(2, shout(data), isLast);
  if (!isLast) return;
  send(3, '', true);
  send(0, JSON.stringify({ status: 'Success' }), true);
}

/** Each connection has an error stream and then a data stream. */
function forward(place, data, isLast, send) {
  if (place % 2 === 0) return;
  send(place, shout(data), isLast);
  if (isLast) send(place - 1, '', true);
}

/** Gives the server a pod whose log is one line, and whose command and ports repeat their input in capitals. */
export async function startKubelet(apiServer, pod) {
  const server = https.createServer(loopbackCertificate(), (request, response) => {
    response.write(`a line of ${pod}\n`);
    if (!request.url.includes('follow=true')) response.end();
  });
  server.on('upgrade', ({ url }, socket) => {
    const [protocol, behave] = url.startsWith('/exec/') ? ['v4.channel.k8s.io', exec] : ['portforward.k8s.io', forward];
    const head = ['Connection: Upgrade', 'Upgrade: SPDY/3.1', `X-Stream-Protocol-Version: ${protocol}`];
    socket.write(`HTTP/1.1 101 Switching Protocols\r\n${head.join('\r\n')}\r\n\r\n`);
    speakSpdy(socket, behave);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
  };
  const spec = { nodeName: 'loopback', containers: [{ name: 'app', image: 'app:1' }] };
  await apiServer.put(
    o.manifest('v1', 'Node', 'loopback', { status }),
    o.manifest('v1', 'Pod', `default/${pod}`, { spec, status: { phase: 'Running' } }),
  );
  return server.unref();
}
