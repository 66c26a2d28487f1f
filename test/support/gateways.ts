import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';

// Loopback servers that stand in front of a real API server, and fail on demand.

const ignore = () => {};

/** Listens on a free port, and keeps track of the connections. */
async function listen(server) {
  const gateway = {
    connections: 0,
    sockets: new Set(),
    drop: () => gateway.sockets.forEach((socket) => socket.destroy()),
    close() {
      server.close();
      gateway.drop();
    },
  };
  server.on('connection', (socket) => {
    gateway.connections++;
    gateway.sockets.add(socket.on('error', ignore).on('close', () => gateway.sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(gateway, { port: server.address().port, url: `https://127.0.0.1:${server.address().port}` });
}

function relay(socket, target) {
  const upstream = net.connect(Number(new URL(target.url).port), '127.0.0.1').on('error', ignore);
  socket.on('close', () => upstream.destroy());
  upstream.on('close', () => socket.destroy());
  socket.pipe(upstream).pipe(socket);
  return upstream;
}

/** Passes bytes on. `silence` makes the open connections swallow them, and `mode` says what new ones meet. */
export async function tcpGateway(target, mode = 'open') {
  const silencers = [];
  const gateway = await listen(
    net.createServer((socket) => {
      if (gateway.mode === 'refusing') socket.destroy();
      else if (gateway.mode === 'silent') socket.resume();
      else {
        const upstream = relay(socket, target);
        silencers.push(() => [socket, upstream].forEach((end) => end.unpipe().resume()));
      }
    }),
  );
  return Object.assign(gateway, { mode, silence: () => silencers.splice(0).forEach((silence) => silence()) });
}

/** A forward proxy whose every tunnel leads to the target. */
export async function tunnelGateway(target) {
  const gateway = await listen(
    http.createServer().on('connect', (_, socket) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      relay(socket, target);
    }),
  );
  return Object.assign(gateway, { url: `http://127.0.0.1:${gateway.port}` });
}

export const keyPairOf = ({ lab, name, certificate }) => ({
  cert: certificate,
  key: readFileSync(`${lab.folder}/${name}/apiserver.key`, 'utf8'),
});

/** Ends TLS with the target's own certificate and forwards each request, unless `intercept` returns true. */
export async function httpGateway(target, { protocol = 'HTTP/2', prefix = '', ...options } = {}) {
  const agent = new https.Agent({ ca: target.certificate, keepAlive: true });
  const handle = (request, response) => {
    const { method, url, headers, socket } = request;
    const isWatch = url.includes('watch=true');
    const seen = { method, url, headers, isWatch, response, at: Date.now(), peer: socket.getPeerCertificate() };
    gateway.requests.push(seen);
    if (gateway.intercept?.(seen)) return;
    const passed = Object.entries(headers).filter(([name]) => !/^(:|host$|connection$)/.test(name));
    const upstream = https.request(target.url + url.slice(prefix.length), {
      method,
      agent,
      headers: Object.fromEntries(passed),
    });
    upstream.on('error', () => response.destroy());
    upstream.on('response', (reply) => {
      const kept = Object.entries(reply.headers).filter(([name]) => /^(content-(type|encoding)|audit-id)$/.test(name));
      response.writeHead(reply.statusCode, Object.fromEntries(kept)).flushHeaders();
      reply.on('error', ignore).pipe(response.on('error', ignore));
      response.on('close', () => reply.complete || upstream.destroy());
    });
    request.pipe(upstream);
  };
  const create = protocol === 'HTTP/2' ? http2.createSecureServer : https.createServer;
  const server = create({ ...keyPairOf(target), ...options }, handle).on('close', () => agent.destroy());
  server.on('session', (session) => session.on('ping', () => gateway.pings++));
  const gateway = await listen(server);
  return Object.assign(gateway, {
    url: gateway.url + prefix,
    pings: 0,
    requests: [],
    intercept: undefined,
    watches: () => gateway.requests.filter(({ isWatch }) => isWatch),
    lists: () => gateway.requests.filter(({ url }) => url.includes('limit=')),
    /** Answers the next `times` requests that match, in the server's place. */
    answer(matches, { times = 1, status = 200, headers = {}, body = '' }) {
      gateway.intercept = (seen) => {
        if (!matches(seen) || times-- <= 0) return false;
        seen.response.writeHead(status, headers).end(typeof body === 'string' ? body : `${JSON.stringify(body)}\n`);
        return true;
      };
    },
  });
}
