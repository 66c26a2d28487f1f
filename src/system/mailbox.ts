import type { ActorEvent } from './actor.js';
import { compareEnvelopes, type Envelope, isSameStatement } from './envelope.js';
import { newestCause, type Span } from './tracing.js';

/** How often facts are repeated, in case one was lost. */
export const RESYNC_MS = 5 * 60_000;
export const MAILBOX_LIMIT = 100_000;
export const CRASHES_BEFORE_DEAD_LETTER = 3;

export interface EventEntry {
  readonly is: 'event';
  readonly event: ActorEvent;
  readonly cause: Span | undefined;
}

export interface MailEntry {
  readonly is: 'mail';
  envelope: Envelope;
  heardAt: number;
  /** How many times in a row reading this topic has crashed the actor. */
  crashes: number;
}

/**
 * The newest message of each topic and the newest unread event of each type and key, in the order of arrival. It keeps
 * messages that were read, to recognise late mail and to replay them to a restarted actor.
 */
export class Mailbox {
  readonly #mail = new Map<string, MailEntry>();
  #unread = new Map<string, MailEntry | EventEntry>();
  /** A new iterator would step over every slot that was deleted before, which makes a long queue quadratic. */
  #cursor = this.#unread.entries();

  get unread(): number {
    return this.#unread.size;
  }

  get deadLetters(): number {
    let count = 0;
    for (const { crashes } of this.#mail.values()) if (crashes >= CRASHES_BEFORE_DEAD_LETTER) count++;
    return count;
  }

  put(envelope: Envelope, now: number): 'accepted' | 'repeated' | 'outdated' | 'full' {
    const known = this.#mail.get(envelope.topic);
    if (!known && this.#mail.size >= MAILBOX_LIMIT) return 'full';
    if (known) {
      const order = compareEnvelopes(envelope, known.envelope);
      if (order < 0) return 'outdated';
      if (order === 0 || isSameStatement(envelope, known.envelope)) {
        known.envelope = envelope;
        known.heardAt = now;
        return 'repeated';
      }
    }
    // A sender that keeps replacing one bad message with another gets one more try each time, not a fresh count.
    const crashes = Math.min(known?.crashes ?? 0, CRASHES_BEFORE_DEAD_LETTER - 1);
    const entry: MailEntry = { is: 'mail', envelope, heardAt: now, crashes };
    this.#mail.set(envelope.topic, entry);
    this.#unread.set(envelope.topic, entry);
    return 'accepted';
  }

  /** A merged event takes the later place, and its trace follows the newest change. */
  putEvent(event: ActorEvent, cause: Span | undefined): 'accepted' | 'full' {
    // The first character keeps events apart from topics.
    const slot = `\0${event.is} ${event.key ?? ''}`;
    const merged = this.#unread.get(slot);
    if (merged) this.#unread.delete(slot);
    else if (this.#unread.size >= 2 * MAILBOX_LIMIT) return 'full';
    const older = merged?.is === 'event' ? merged.cause : undefined;
    this.#unread.set(slot, { is: 'event', event, cause: newestCause(older, cause) });
    return 'accepted';
  }

  take(): MailEntry | EventEntry | undefined {
    // An iterator that has reached the end never sees later entries, so it is not advanced while there is none.
    const next = this.#unread.size > 0 ? this.#cursor.next().value : undefined;
    if (next) this.#unread.delete(next[0]);
    return next?.[1];
  }

  /** Gives a dead letter one more try. */
  retry(topic: string): void {
    const entry = this.#mail.get(topic);
    if (!entry || entry.crashes < CRASHES_BEFORE_DEAD_LETTER) return;
    entry.crashes = CRASHES_BEFORE_DEAD_LETTER - 1;
    this.#unread.set(topic, entry);
  }

  /**
   * Drops the events and marks every message unread, except dead letters. Messages that have crashed the actor come
   * first, so that many bad ones become dead letters one after another instead of taking turns.
   */
  rewind(): void {
    const readable = [...this.#mail].filter(([, { crashes }]) => crashes < CRASHES_BEFORE_DEAD_LETTER);
    this.#unread = new Map(readable.sort(([, a], [, b]) => b.crashes - a.crashes));
    this.#cursor = this.#unread.entries();
  }

  /**
   * Forgets what its sender no longer repeats. That bounds the mailbox, and lets versions start again from a lower
   * number, as they do when a hub's etcd is restored.
   */
  expire(now: number): void {
    for (const [topic, { heardAt }] of this.#mail) {
      if (now - heardAt > 2.5 * RESYNC_MS && !this.#unread.has(topic)) this.#mail.delete(topic);
    }
  }
}
