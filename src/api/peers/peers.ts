import type { Duplex } from 'node:stream';
import { LRUCache } from 'lru-cache';
import { deadline } from '../../adapters/kubernetes/deadline.js';
import { statusAt } from '../../adapters/streams/exchange.js';
import { relayServer } from '../../adapters/streams/serve.js';
import type { Relay } from '../../kube/relay.js';
import { messageOf } from '../../system/errors.js';
import { childOf, onAbort } from '../../system/signals.js';
import { linkKey, signedAddress, verifiedOrigin } from './address.js';
import type { ReplicaContext } from './key.js';
import { peerAcceptor, PeerLink } from './link.js';

const ASK_MS = { likely: 1000, everyone: 2000 };
const SWEEP_MS = 500;

/** Where replicas leave their addresses for each other. Nothing that it says is trusted. */
export interface Directory {
  advertise(address: string): void;
  advertised(): readonly string[];
}

export interface PeerOptions extends Pick<ReplicaContext, 'log' | 'signal'> {
  readonly directory: Directory;
  /** Answers what other replicas ask of this one. */
  readonly relay: Relay;
}

interface Membership {
  readonly origin: string;
  readonly key: Buffer;
  readonly accept: (socket: Duplex) => void;
  readonly ending: AbortController;
}

/**
 * The other replicas. What each of them holds is learnt by asking it, so the most that a forged directory can do is to
 * hide one.
 */
export class Peers {
  readonly #links = new Map<string, PeerLink>();
  /** Which origin last said yes to each question. */
  readonly #likely = new LRUCache<string, string>({ max: 20_000 });
  readonly #searches = new Map<string, Promise<PeerLink | undefined>>();
  readonly #unreachable = new WeakSet<PeerLink>();
  #membership: Membership | undefined;

  constructor(private readonly options: PeerOptions) {
    // A replica that vanishes with its machine closes nothing, so its connections end when its session does.
    const sweeper = setInterval(() => this.#links.size > 0 && this.#current(), SWEEP_MS).unref();
    onAbort(options.signal, () => {
      clearInterval(sweeper);
      this.#leave();
    });
  }

  /** Starts to dial and to accept with this key. Connections made with another end. */
  join(origin: string, key: Buffer): void {
    const { directory, relay, signal } = this.options;
    if (signal.aborted || this.#membership?.key.equals(key)) return;
    this.#leave();
    const ending = childOf();
    const accept = peerAcceptor(linkKey(origin, key), relayServer(relay), ending.signal);
    this.#membership = { origin, key, accept, ending };
    directory.advertise(signedAddress(origin, key));
  }

  /** Takes a connection that claims to come from another replica, unless there is no key yet to check it with. */
  accept(socket: Duplex): boolean {
    this.#membership?.accept(socket);
    return this.#membership !== undefined;
  }

  /** A replica that answers this path with 204. A burst shares one search, or each would open a connection to all. */
  find(path: string): Promise<PeerLink | undefined> {
    const search: Promise<PeerLink | undefined> =
      this.#searches.get(path) ??
      this.#search(path).finally(() => {
        if (this.#searches.get(path) === search) this.#searches.delete(path);
      });
    this.#searches.set(path, search);
    return search;
  }

  /** The next `find` of this path starts afresh. */
  forget(path: string): void {
    this.#likely.delete(path);
    this.#searches.delete(path);
  }

  /** Posts to every other replica, once. */
  announce(path: string): void {
    for (const link of this.#current()) void this.#ask(link, 'POST', path, ASK_MS.everyone);
  }

  async #search(path: string): Promise<PeerLink | undefined> {
    const links = this.#current();
    const likely = links.find(({ origin }) => origin === this.#likely.get(path));
    if (likely && (await this.#ask(likely, 'GET', path, ASK_MS.likely))) return likely;
    const answers = links.map(async (link) => {
      if (await this.#ask(link, 'GET', path, ASK_MS.everyone)) return link;
      throw new Error('not there');
    });
    const found = await Promise.any(answers).catch(() => undefined);
    this.#likely.set(path, found?.origin);
    return found;
  }

  async #ask(link: PeerLink, method: string, path: string, withinMs: number): Promise<boolean> {
    const asking = new AbortController();
    const cancel = deadline(withinMs, () => asking.abort(new Error('it does not answer')));
    try {
      const status = await statusAt(link, method, path, asking.signal);
      this.#unreachable.delete(link);
      return status === 204;
    } catch (error) {
      const cause = messageOf(error);
      if (!this.#unreachable.has(link) && !this.options.signal.aborted) {
        this.options.log.warn({ peer: link.origin, cause }, 'cannot reach another replica; see --advertise');
      }
      this.#unreachable.add(link);
      return false;
    } finally {
      cancel();
    }
  }

  #current(): PeerLink[] {
    if (!this.#membership) return [];
    const { key, origin: own } = this.#membership;
    const origins = new Set(
      this.options.directory.advertised().flatMap((address) => verifiedOrigin(address, key) ?? []),
    );
    origins.delete(own);
    for (const [origin, link] of this.#links) {
      if (origins.delete(origin)) continue;
      link.close();
      this.#links.delete(origin);
    }
    for (const origin of origins) this.#links.set(origin, new PeerLink(origin, linkKey(origin, key)));
    return [...this.#links.values()];
  }

  #leave(): void {
    this.#membership?.ending.abort();
    this.#membership = undefined;
    for (const link of this.#links.values()) link.close();
    this.#links.clear();
  }
}
