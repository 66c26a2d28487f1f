import { compareEnvelopes, type Envelope } from './envelope.js';

/** How often standing facts are repeated, in case one was lost. */
export const RESYNC_MS = 5 * 60_000;
export const MAILBOX_LIMIT = 100_000;
export const CRASHES_BEFORE_SET_ASIDE = 3;

export interface Letter {
  readonly envelope: Envelope;
  heardAt: number;
  crashes: number;
}

/**
 * The newest message of each topic. It keeps what was read too: to recognise late mail, and to brief a restarted
 * actor.
 */
export class Mailbox {
  readonly #letters = new Map<string, Letter>();
  readonly #unread = new Set<string>();

  put(envelope: Envelope, now: number): 'accepted' | 'outdated' | 'full' {
    const known = this.#letters.get(envelope.topic);
    if (!known && this.#letters.size >= MAILBOX_LIMIT) return 'full';
    if (known) {
      const order = compareEnvelopes(envelope, known.envelope);
      if (order === 0) known.heardAt = now;
      if (order <= 0) return 'outdated';
    }
    this.#letters.set(envelope.topic, { envelope, heardAt: now, crashes: 0 });
    this.#unread.add(envelope.topic);
    return 'accepted';
  }

  take(): Letter | undefined {
    for (const topic of this.#unread) {
      this.#unread.delete(topic);
      return this.#letters.get(topic);
    }
    return undefined;
  }

  /** Marks everything unread, except what has been set aside. */
  rewind(): void {
    for (const [topic, { crashes }] of this.#letters) {
      if (crashes < CRASHES_BEFORE_SET_ASIDE) this.#unread.add(topic);
    }
  }

  /**
   * Forgets what its sender no longer repeats. That bounds the mailbox, and lets versions start again from a lower
   * number, as they do when a hub's etcd is restored.
   */
  expire(now: number): void {
    for (const [topic, { heardAt }] of this.#letters) {
      if (now - heardAt > 2.5 * RESYNC_MS && !this.#unread.has(topic)) this.#letters.delete(topic);
    }
  }
}
