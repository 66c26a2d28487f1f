import { batchesOf, detailedIn, notificationOf } from '../../domain/notification/compose.js';
import { compileFilter } from '../../domain/notification/filter.js';
import {
  asOf,
  idsOf,
  ledgerWith,
  MOST_OCCURRENCES,
  readLedger,
  reviewOccurrences,
} from '../../domain/notification/ledger.js';
import type { Details, Occurrence } from '../../domain/notification/occurrence.js';
import { Pace } from '../../domain/notification/pace.js';
import type { KubeApi } from '../../kube/api.js';
import type { KindName } from '../../resources/kind.js';
import { memoized } from '../../resources/memoized.js';
import type { Notification, Notifier } from '../../resources/notifier.js';
import { checked } from '../../resources/selectors.js';
import type { Clock } from '../../system/clock.js';
import type { FleetView } from './fleet.js';
import type { Problem } from './status.js';

const DETAILS_POLL_MS = 2000;

export interface GathererOptions {
  readonly fleet: Pick<FleetView, 'occurrences' | 'detailsOf' | 'addonNamed' | 'addons' | 'decisions'>;
  readonly addonKind: KindName;
  readonly commandSuffix: string;
}

/** What to write in one go, so that an occurrence is in the ledger exactly when a message has it. */
export interface Gathering {
  readonly ledger: string | undefined;
  readonly messages: readonly Notification[];
  readonly problem?: Problem | undefined;
  /** When more messages will be due. */
  readonly dueAt?: number;
  /** Call it once that is written. */
  readonly commit?: () => void;
}

const ledgerOf = memoized((notifier: Notifier) => readLedger(notifier.status?.ledger));

/** Finds the occurrences that one Notifier has to tell, and keeps them until it is time to make messages of them. */
export class Gatherer {
  readonly #gathered = new Map<string, Occurrence>();
  readonly #pace = new Pace();
  #detailsAt = -Infinity;

  constructor(
    private readonly api: KubeApi,
    private readonly clock: Clock,
    private readonly options: GathererOptions,
  ) {}

  /** While the receiver has not taken the last messages, it makes no more, so that an outage ends in few. */
  async review(notifier: Notifier, mayCompose: boolean): Promise<Gathering> {
    const [{ fleet }, stored, gathered] = [this.options, notifier.status?.ledger, this.#gathered];
    const { value: isWanted, problem: invalid = '' } = checked(() => compileFilter(notifier.spec, fleet));
    if (!isWanted) return { ledger: stored, messages: [], problem: { reason: 'InvalidSpec', message: invalid } };

    const [all, ledger] = [fleet.occurrences(), ledgerOf(notifier)];
    const current = all.slice(0, MOST_OCCURRENCES);
    const createdAt = stored === undefined ? (notifier.metadata.creationTimestamp ?? '') : undefined;
    // A write whose reply was lost may have recorded them.
    for (const id of gathered.keys()) if (ledger.has(id)) gathered.delete(id);
    const { due, passed } = reviewOccurrences(current, { ledger, gathered, isWanted, createdAt });
    for (const occurrence of due) this.#gather(occurrence);

    const told = [...gathered.values()];
    const isDue = mayCompose && this.#dueAt <= this.clock.now();
    const messages = isDue ? await this.#compose(asOf(current, told), notifier) : undefined;
    const added = [...passed, ...(messages ? told.flatMap(idsOf) : [])];
    const excess = `The hub has ${all.length} occurrences on record, and those beyond ${MOST_OCCURRENCES} are not told`;
    return {
      ledger: added.length > 0 ? ledgerWith(ledger, added, current) : (stored ?? ''),
      messages: messages ?? [],
      problem: all.length > current.length ? { reason: 'TooManyOccurrences', message: excess } : undefined,
      ...(messages ? { commit: () => this.#commit(messages) } : mayCompose && { dueAt: this.#dueAt }),
    };
  }

  get #dueAt(): number {
    return this.#gathered.size > 0 ? Math.max(this.#pace.dueAt, this.#detailsAt) : Infinity;
  }

  #gather(occurrence: Occurrence): void {
    const isNew = !this.#gathered.has(occurrence.id);
    if (isNew && this.#gathered.size >= MOST_OCCURRENCES) return;
    if (isNew) this.#pace.found(occurrence, this.clock.now());
    this.#gathered.set(occurrence.id, occurrence);
  }

  #commit(messages: readonly Notification[]): void {
    this.#gathered.clear();
    this.#pace.composed(messages.length, this.clock.now());
  }

  /** Nothing comes back while a message would name only some of its clusters. */
  async #compose(occurrences: readonly Occurrence[], notifier: Notifier): Promise<Notification[] | undefined> {
    const batches = batchesOf(occurrences, notifier);
    const details = new Map<Occurrence, Details>();
    for (const occurrence of batches.flatMap(detailedIn)) {
      const found = await this.options.fleet.detailsOf(occurrence, this.api);
      if (!found.isExact && this.clock.now() < this.#pace.deadline) {
        this.#detailsAt = this.clock.now() + DETAILS_POLL_MS;
        return undefined;
      }
      details.set(occurrence, found);
    }
    return batches.map((batch) => notificationOf(batch, { ...this.options, notifier, details, now: new Date() }));
  }
}
