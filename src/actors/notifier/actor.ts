import { testNotificationOf } from '../../domain/notification/compose.js';
import type { KubeApi } from '../../kube/api.js';
import type { Cache } from '../../kube/cache.js';
import { Warnings } from '../../kube/events.js';
import { settleStatus } from '../../kube/status.js';
import { withVerdicts } from '../../resources/conditions.js';
import { annotationOf, timestampOf } from '../../resources/meta.js';
import { type Notifier, Notifiers, type NotifierStatus, TEST_REQUESTED } from '../../resources/notifier.js';
import { InvalidField } from '../../resources/selectors.js';
import type { ActorContext, Behaviour } from '../../system/actor.js';
import { childOf } from '../../system/signals.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import type { FleetView } from './fleet.js';
import { Gatherer, type GathererOptions } from './gatherer.js';
import { readReceiver, type Receiver } from './receiver.js';
import { Sender, type SenderOptions } from './sender.js';
import { deliveryProblemOf, type Problem, readinessOf } from './status.js';

/** A rollout changes its add-on many times a second, and each review goes over the whole fleet. */
const REVIEW_GAP_MS = 200;
/** The Secret is read this often, since Troupe may not be allowed to watch it. */
const POLL_MS = { inTrouble: 5000, otherwise: 60_000 };

export interface NotifierEvent {
  readonly is: 'Notifier changed' | 'fleet changed';
}

export interface NotifierOptions extends SenderOptions, GathererOptions {
  readonly api: KubeApi;
  readonly notifiers: Cache<Notifier>;
  readonly fleet: FleetView;
}

/** All that is remembered of one Notifier. One that is made anew under the same name starts afresh. */
interface State {
  readonly uid: string;
  readonly lifetime: AbortController;
  readonly gatherer: Gatherer;
  readonly sender: Sender;
  secret?: { readonly found: Receiver | Problem; readonly generation: number | undefined; readonly at: number };
  test?: NotifierStatus['test'];
}

/** Tells one Notifier's receiver of each occurrence once, and writes its status. */
export class NotifierActor implements Behaviour<NotifierEvent> {
  readonly #api: KubeApi;
  readonly #warnings: Warnings;
  readonly #reviews: WorkQueue<'Notifier'>;
  /** Apart from the reviews, which a slow receiver or a slow Redis must not hold up. */
  readonly #tasks: WorkQueue<'test' | 'enqueue'>;
  #state: State | undefined;
  #reviewedAt = -Infinity;

  constructor(
    private readonly context: ActorContext<NotifierEvent>,
    private readonly options: NotifierOptions,
  ) {
    this.#api = options.api.within(context);
    this.#warnings = new Warnings(this.#api, context.log);
    this.#reviews = context.queue({ name: 'review', polls: true, run: () => this.#review() });
    this.#tasks = context.queue({
      name: 'notify',
      polls: true,
      concurrency: 2,
      run: (task) => (task === 'test' ? this.#test() : this.#enqueue()),
    });
    this.receive({ is: 'Notifier changed' });
  }

  receive({ is }: NotifierEvent): void {
    this.#reviews.add('Notifier');
    if (is === 'fleet changed') return;
    this.#tasks.add('test');
    this.#tasks.add('enqueue');
  }

  get #current(): { readonly notifier: Notifier; readonly state: State } | undefined {
    const { context, options } = this;
    const notifier = options.notifiers.get(context.key);
    if (!notifier) return undefined;
    const { uid } = notifier.metadata;
    if (this.#state?.uid !== uid) {
      this.#state?.lifetime.abort();
      const lifetime = childOf(context.signal);
      // Until a message is recorded as sent, a crash would repeat it.
      const onChange = (): void => {
        this.#reviewedAt = -Infinity;
        this.#reviews.add('Notifier');
      };
      const sender = new Sender({ ...context, signal: lifetime.signal }, this.#api, options, onChange);
      this.#state = { uid, lifetime, sender, gatherer: new Gatherer(this.#api, context.clock, options) };
    }
    return { notifier, state: this.#state };
  }

  async #readSecret({ spec, metadata: { generation } }: Notifier, state: State): Promise<Receiver | Problem> {
    const found = await readReceiver(this.#api, spec).catch((error: unknown): Problem => {
      if (error instanceof InvalidField) return { reason: 'SecretUnusable', message: error.message };
      throw error;
    });
    state.secret = { found, generation, at: this.context.clock.now() };
    if ('url' in found) state.sender.noteReceiver(found);
    if (state.sender.isRetryDue) this.#tasks.add('enqueue');
    return found;
  }

  async #review(): Promise<Outcome> {
    const [{ clock }, { fleet, notifiers }, current] = [this.context, this.options, this.#current];
    if (!current || !(fleet.synced || fleet.problem)) return settled;
    const gapMs = this.#reviewedAt + REVIEW_GAP_MS - clock.now();
    if (gapMs > 0) return revisit(gapMs);
    this.#reviewedAt = clock.now();

    const { notifier, state } = current;
    const [{ status = {}, metadata }, { sender, gatherer, secret }] = [notifier, state];
    const isWell = status.conditions?.every((each) => each.status === 'True') && !status.outbox?.length;
    const pollMs = isWell ? POLL_MS.otherwise : POLL_MS.inTrouble;
    const isFresh = secret && secret.generation === metadata.generation && clock.now() < secret.at + pollMs;
    const receiver = isFresh ? secret.found : await this.#readSecret(notifier, state);

    const { waiting, dropped } = sender.review(status.outbox ?? []);
    const gathering = fleet.synced ? await gatherer.review(notifier, waiting.length === 0) : undefined;
    const unreadable = fleet.synced ? undefined : { reason: 'HubUnreadable' as const, message: fleet.problem ?? '' };
    const problem =
      gathering?.problem ?? unreadable ?? ('url' in receiver ? deliveryProblemOf(notifier, sender.delivery) : receiver);
    const { generation: observedGeneration } = metadata;
    const written = await settleStatus(this.#api, Notifiers, notifier, {
      observedGeneration,
      conditions: withVerdicts(
        status.conditions,
        [{ ...readinessOf(problem ?? receiver), observedGeneration }],
        new Date(),
      ),
      outbox: [...waiting, ...(gathering?.messages ?? [])],
      ...(gathering && { ledger: gathering.ledger }),
      ...(dropped > 0 && { dropped: (status.dropped ?? 0) + dropped }),
      ...(sender.lastSentAt && { lastSentAt: timestampOf(sender.lastSentAt) }),
      ...(state.test && { test: state.test }),
    });
    gathering?.commit?.();
    notifiers.learn(written);
    if (problem) await this.#warnings.give({ kind: Notifiers, object: notifier, ...problem });
    return revisit(Math.min((state.secret?.at ?? 0) + pollMs, gathering?.dueAt ?? Infinity) - clock.now());
  }

  /** It is repeated while a message waits, because Redis may lose the job. */
  async #enqueue(): Promise<Outcome> {
    const { notifier, state } = this.#current ?? {};
    const [next] = notifier?.status?.outbox ?? [];
    if (!next || !state) return settled;
    if (!state.secret || 'url' in state.secret.found) await state.sender.enqueue(next);
    return revisit(POLL_MS.inTrouble);
  }

  async #test(): Promise<Outcome> {
    const { notifier, state } = this.#current ?? {};
    const request = annotationOf(notifier, TEST_REQUESTED);
    if (!notifier || !state || !request || request === (state.test ?? notifier.status?.test)?.request) return settled;
    const receiver = await this.#readSecret(notifier, state);
    const notification = testNotificationOf(notifier, request, new Date());
    const failure = 'url' in receiver ? await state.sender.test(notification, receiver) : receiver;
    state.test = { request, failure: failure?.message };
    this.receive({ is: 'Notifier changed' });
    return settled;
  }
}
