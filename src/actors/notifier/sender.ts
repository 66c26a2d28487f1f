import { LRUCache } from 'lru-cache';
import type { KubeApi } from '../../kube/api.js';
import { type Notification, type Notifier, Notifiers } from '../../resources/notifier.js';
import type { ActorContext } from '../../system/actor.js';
import { addressOf } from '../../system/address.js';
import { type Backoff, backoffMs } from '../../system/backoff.js';
import type { JobQueue, JobQueues, Retry } from '../../system/ports.js';
import { onAbort } from '../../system/signals.js';
import { type Failure, type Outbound, post, readReceiver, type Receiver } from './receiver.js';

const RETRY: Backoff = { firstMs: 1000, longestMs: 60_000 };
/** Slack takes one message a second. */
const GAP_MS = 1000;
const KEEP_TRYING_MS = 24 * 3_600_000;
/** For a message whose content the receiver refuses. */
const MOST_REFUSALS = 5;
/** One failure may be a blip, unless the message has waited for a while. */
const REPORT_AFTER = { failures: 2, ms: 10_000 };

export interface SenderOptions extends Outbound {
  readonly jobs: JobQueues;
  /** The replica's count of attempts, and of messages that were given up. */
  readonly counts: Record<'sent' | 'failed' | 'dropped', number>;
}

/** What has happened since this actor started. Until then, the status knows best. */
export type Delivery =
  { readonly is: 'unknown' } | { readonly is: 'delivered' } | { readonly is: 'failing'; readonly message: string };

/**
 * Sends the messages of one Notifier's outbox, in order.
 *
 * A job only says that it is time for an attempt. The message, the address and the earliest time for a retry come from the hub
 * and from here, so whoever can write to Redis cannot make Troupe send anything else, or more often.
 */
export class Sender {
  delivery: Delivery = { is: 'unknown' };
  lastSentAt: Date | undefined;
  /** By id. The outbox still has them until the status is written, and an attempt may have read it before that. */
  readonly #ended = new LRUCache<string, 'sent' | 'dropped'>({ max: 100 });
  #queue: JobQueue | undefined;
  #receiverVersion: string | undefined;
  #notBefore = -Infinity;
  #isRetryDue = false;
  #failures = 0;
  #refusals = 0;
  #attempt: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly context: Pick<ActorContext, 'key' | 'signal' | 'clock' | 'log' | 'assertEntitled'>,
    private readonly api: KubeApi,
    private readonly options: SenderOptions,
    private readonly onChange: () => void,
  ) {}

  /** Whether the job should not wait out its backoff. */
  get isRetryDue(): boolean {
    return this.#isRetryDue;
  }

  /** Gives up the messages that have waited too long, and says what is left of the outbox. */
  review(outbox: readonly Notification[]): { readonly waiting: Notification[]; readonly dropped: number } {
    for (const { id, at } of outbox) {
      if (!this.#ended.has(id) && Date.now() - Date.parse(at) > KEEP_TRYING_MS) this.#end(id, 'dropped');
    }
    return {
      waiting: outbox.filter(({ id }) => !this.#ended.has(id)),
      dropped: outbox.filter(({ id }) => this.#ended.get(id) === 'dropped').length,
    };
  }

  /** A receiver that someone has changed is tried at once. */
  noteReceiver({ version }: Receiver): void {
    if (this.#receiverVersion !== undefined && this.#receiverVersion !== version) this.#forgetFailures();
    this.#receiverVersion = version;
  }

  /** Makes sure that there is a job for this message. */
  async enqueue({ id }: Notification): Promise<void> {
    const queue = (this.#queue ??= this.#open());
    await queue.add(id);
    if (this.#isRetryDue) await queue.retryNow();
    this.#isRetryDue = false;
  }

  /** Sends a message that is not in the outbox, once. */
  async test(notification: Notification, receiver: Receiver): Promise<Failure | undefined> {
    const failure = await this.#post(notification, receiver);
    if (failure) this.delivery = { is: 'failing', message: failure.message };
    else this.#forgetFailures();
    return failure;
  }

  #open(): JobQueue {
    const { key, signal } = this.context;
    const queue = this.options.jobs.open(addressOf('notifier', key), (id) => {
      // A job that is taken for stalled runs again while it is still running.
      const attempt = this.#attempt.then(() => this.#run(id));
      this.#attempt = attempt.catch(() => undefined);
      return attempt;
    });
    onAbort(signal, () => void queue.close());
    return queue;
  }

  #forgetFailures(): void {
    this.#isRetryDue ||= this.#failures > 0;
    [this.#notBefore, this.#failures] = [-Infinity, 0];
  }

  #end(id: string, how: 'sent' | 'dropped'): void {
    this.#ended.set(id, how);
    this.#refusals = 0;
    if (how === 'sent') return;
    this.options.counts.dropped++;
    this.context.log.warn({ id }, 'giving up a notification');
  }

  #nextIn(notifier: Notifier | undefined): Notification | undefined {
    return notifier?.status?.outbox?.find(({ id }) => !this.#ended.has(id));
  }

  async #post(notification: Notification, receiver: Receiver): Promise<Failure | undefined> {
    const { signal, assertEntitled } = this.context;
    assertEntitled();
    const failure = await post(notification, receiver, this.options, signal);
    this.options.counts[failure ? 'failed' : 'sent']++;
    if (!failure) [this.delivery, this.lastSentAt] = [{ is: 'delivered' }, new Date()];
    return failure;
  }

  async #run(id: string): Promise<Retry | undefined> {
    const { key, clock, log } = this.context;
    const afterMs = this.#notBefore - clock.now();
    if (afterMs > 0) return { afterMs, why: 'It is too soon after the last attempt' };
    // The cache may not know yet that the last owner has sent it.
    const notifier = await this.api.get(Notifiers, { name: key });
    const notification = this.#nextIn(notifier);
    if (!notifier || notification?.id !== id) return undefined;
    const failure = await this.#post(notification, await readReceiver(this.api, notifier.spec));
    this.#failures = failure ? this.#failures + 1 : 0;
    const waitMs = Math.max(GAP_MS, failure?.retryAfterMs ?? 0, backoffMs(RETRY, this.#failures));
    this.#notBefore = clock.now() + waitMs;
    if (!failure) this.#end(id, 'sent');
    else {
      log.info({ id, failures: this.#failures, cause: failure.message }, 'a notification was not delivered');
      const isLate = Date.now() - Date.parse(notification.at) >= REPORT_AFTER.ms;
      if (isLate || this.#failures >= REPORT_AFTER.failures) {
        this.delivery = { is: 'failing', message: failure.message };
      }
      if (failure.isAboutContent && ++this.#refusals >= MOST_REFUSALS) this.#end(id, 'dropped');
    }
    this.onChange();
    return failure && !this.#ended.has(id) ? { afterMs: waitMs, why: failure.message } : undefined;
  }
}
