import { once } from 'node:events';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import tls from 'node:tls';
import { deadline } from '../../adapters/kubernetes/deadline.js';
import { exchange } from '../../adapters/streams/exchange.js';
import { Pool } from '../../adapters/streams/pool.js';
import { switchingHead } from '../../adapters/streams/serve.js';
import type { RawReply, RawRequest } from '../../kube/relay.js';
import { childOf, onAbort } from '../../system/signals.js';

// Replicas meet on the port that everyone uses, and then start a TLS session of their own with a pre-shared key. That
// proves each to the other and hides what follows, whether or not the port has a certificate, and whatever it names.

export const PEER_PATH = '/peer';
export const PEER_PROTOCOL = 'troupe-peer/1';
/** Forward-secret, and unlike TLS 1.3 it cannot fall back to a certificate. */
const SUITE = { ciphers: 'ECDHE-PSK-CHACHA20-POLY1305', minVersion: 'TLSv1.2', maxVersion: 'TLSv1.2' } as const;
const HANDSHAKE_MS = 5000;
const INNER = new URL('http://peer');

/** Returns what takes the connections on which another replica has asked for `PEER_PROTOCOL`. */
export function peerAcceptor(
  key: Buffer,
  accept: (link: Duplex) => void,
  until: AbortSignal,
): (socket: Duplex) => void {
  const server = tls.createServer({ ...SUITE, pskCallback: () => key, handshakeTimeout: HANDSHAKE_MS }, (link) => {
    const open = childOf(until);
    onAbort(open.signal, () => link.destroy());
    accept(link.once('close', () => open.abort()));
  });
  server.on('tlsClientError', (_, link) => link.destroy());
  return (socket) => {
    socket.on('error', () => socket.destroy());
    if (socket instanceof Socket) socket.setKeepAlive(true, 10_000);
    socket.write(switchingHead(PEER_PROTOCOL));
    server.emit('connection', socket);
  };
}

/** The connections to one other replica. Each request has one to itself, so one that stalls holds up no other. */
export class PeerLink {
  readonly #pool = new Pool(() => this.#dial());
  readonly #closing = childOf();

  constructor(
    readonly origin: string,
    private readonly key: Buffer,
  ) {}

  relay(request: RawRequest): Promise<RawReply> {
    return exchange(INNER, { agent: this.#pool }, request);
  }

  close(): void {
    this.#closing.abort(new Error(`the replica at ${this.origin} has left`));
    this.#pool.destroy();
  }

  async #dial(): Promise<Duplex> {
    const open = childOf(this.#closing.signal);
    const { signal } = open;
    const cancel = deadline(HANDSHAKE_MS, (timeout) => open.abort(timeout));
    try {
      // Nothing secret is sent before the inner handshake, which is what verifies the other end.
      const outer = { agent: false, rejectUnauthorized: false };
      const request = { method: 'GET', path: PEER_PATH, headers: {}, upgrade: PEER_PROTOCOL, signal };
      const reply = await exchange(new URL(this.origin), outer, request);
      if (reply.is !== 'switch') throw new Error(`it answered with status ${reply.status}`);
      const link = tls.connect({
        ...SUITE,
        socket: reply.socket,
        pskCallback: () => ({ identity: 'replica', psk: this.key }),
        checkServerIdentity: () => undefined,
      });
      onAbort(signal, () => link.destroy());
      link.on('error', () => undefined).once('close', () => open.abort());
      await once(link, 'secureConnect', { signal });
      return link.setNoDelay();
    } catch (error) {
      open.abort(error);
      throw signal.reason;
    } finally {
      cancel();
    }
  }
}
