import {
  type ActorContext,
  Cache,
  childOf,
  type KindName,
  metadataOf,
  type Outcome,
  revisit,
  settled,
  type Stored,
  Warnings,
  type WorkQueue,
} from '../index.js';
import type { ClusterWatches } from './cluster-watches.js';
import { SEAWEED_KINDS } from './s3/kinds.js';
import { GROUP } from './s3/schema.js';

/** Troupe may not watch CRDs, so it asks discovery, which is one small request. */
const POLL_MS = 10_000;

interface Watched {
  readonly cache: Cache<Stored>;
  readonly lifetime: AbortController;
}

function summaryOf({ metadata: { name, namespace, uid, resourceVersion, finalizers } }: Stored): Stored {
  return { metadata: { name, namespace, uid, resourceVersion, finalizers } };
}

function messageFor({ kind }: KindName, { metadata }: Stored): string {
  const finalizer = metadata.finalizers?.find((each) => each.startsWith(`${GROUP}/`));
  const message = `Troupe does not run the kind ${kind}, and the SeaweedFS operator is not running, so nothing acts on this object`;
  return finalizer
    ? `${message}. That operator's finalizer ${finalizer} will block its deletion until you remove it`
    : message;
}

/** Gives one Event to each object of a kind that the SeaweedFS operator has and Troupe does not run. */
export class OtherKinds {
  readonly #work: WorkQueue<'discover' | 'warn'>;
  readonly #watched = new Map<string, Watched>();
  #watches: ClusterWatches | undefined;
  /** The uids of the objects that have had their Event. */
  #warned = new Set<string>();

  /** `actor` runs once for the cluster. */
  constructor(private readonly actor: ActorContext) {
    const run = async (task: 'discover' | 'warn'): Promise<Outcome> => {
      const watches = this.#watches;
      if (!watches || watches.cluster.signal.aborted) return settled;
      return (task === 'discover' ? this.#discover(watches) : this.#warn(watches)).catch((error: unknown) => {
        // The watch of Seaweeds reports a cluster that is away.
        actor.log.debug({ cause: String(error) }, 'cannot look for kinds that Troupe does not run');
        return revisit(POLL_MS);
      });
    };
    this.#work = actor.queue({ name: 'report kinds that are not run', polls: true, run });
  }

  /** Runs until these watches end, or the actor does. */
  start(watches: ClusterWatches): void {
    this.#watches = watches;
    watches.onOperatorChange = () => this.#work.add('warn');
    this.#work.add('discover');
  }

  async #discover(watches: ClusterWatches): Promise<Outcome> {
    const served = await watches.cluster.apiFor(this.actor).discoverKinds(`${GROUP}/v1`);
    const others = served.filter(({ plural }) => !SEAWEED_KINDS.some((own) => own.plural === plural));
    for (const [plural, { lifetime }] of this.#watched) {
      if (!others.some((kind) => kind.plural === plural)) lifetime.abort();
      if (lifetime.signal.aborted) this.#watched.delete(plural);
    }
    for (const kind of others.filter(({ plural }) => !this.#watched.has(plural))) {
      this.#watched.set(kind.plural, this.#watch(kind, watches.cluster));
    }
    return revisit(POLL_MS);
  }

  #watch(kind: KindName, { api, signal, onProblem }: ClusterWatches['cluster']): Watched {
    const lifetime = childOf(signal);
    this.actor.signal.addEventListener('abort', () => lifetime.abort(), { signal: lifetime.signal });
    const cache: Cache<Stored> = Cache.watch(api.within({ signal: lifetime.signal }), {
      kind: metadataOf(kind),
      project: summaryOf,
      onState: (cause) => {
        if (cause && !cache.isUnserved) onProblem(kind.plural, cause);
      },
    });
    cache.subscribe(({ after }) => {
      if (after && !this.#warned.has(after.metadata.uid)) this.#work.add('warn');
    }, lifetime.signal);
    return { cache, lifetime };
  }

  async #warn(watches: ClusterWatches): Promise<Outcome> {
    const all = [...this.#watched.values()].flatMap(({ cache }) =>
      cache.values().map((object) => ({ kind: cache.kind, object })),
    );
    const pending = all.filter(({ object }) => !this.#warned.has(object.metadata.uid));
    if (pending.length === 0) return settled;
    const api = watches.cluster.apiFor(this.actor);
    if (await watches.operator.find(api)) return revisit(POLL_MS);
    const warnings = new Warnings(api, this.actor.log);
    for (const { kind, object } of pending) {
      const message = messageFor(kind, object);
      await warnings.give({ kind, object, reason: 'UnsupportedKind', message, key: kind.kind });
    }
    this.#warned = new Set(all.map(({ object }) => object.metadata.uid));
    return settled;
  }
}
