import type { ActorKind } from './actor.js';
import { type Address, addressOf } from './address.js';
import type { Peer, SessionId } from './ports.js';
import { assign } from './rendezvous.js';

/** A replica whose watch is behind does not know of an actor that belongs to it. After this long, another takes it. */
export const UNCLAIMED_MS = 4000;
const ADOPTED_MS = 60_000;

export interface ActorSpec {
  readonly kind: ActorKind;
  readonly key: string;
}

export interface ShardingInput {
  readonly kinds: Iterable<ActorKind>;
  readonly peers: readonly Peer[];
  readonly holderOf: (address: Address) => SessionId | undefined;
  readonly now: number;
}

/** An actor that runs here for a while, because the session that it belongs to did not claim it. */
interface Adoption {
  readonly belongsTo: SessionId;
  readonly keptUntil: number;
}

/** Decides which actors one session should run: its share of each kind, and those that it has adopted. */
export class Sharder {
  #unclaimedSince = new Map<Address, number>();
  readonly #adopted = new Map<Address, Adoption>();

  constructor(private readonly session: SessionId) {}

  /** Whether the passing of time alone may change the assignment. */
  get isProvisional(): boolean {
    return this.#unclaimedSince.size + this.#adopted.size > 0;
  }

  assigned(input: ShardingInput): Map<Address, ActorSpec> {
    const { kinds, holderOf, now } = input;
    for (const [address, { keptUntil }] of this.#adopted) {
      if (now >= keptUntil || (holderOf(address) ?? this.session) !== this.session) this.#adopted.delete(address);
    }
    const assigned = new Map<Address, ActorSpec>();
    const unclaimedSince = new Map<Address, number>();
    for (const kind of kinds) {
      for (const [key, session] of this.#planFor(kind, input)) {
        const address = addressOf(kind.kind, key);
        if (session !== this.session && holderOf(address) === undefined) {
          const since = this.#unclaimedSince.get(address) ?? now;
          unclaimedSince.set(address, since);
          if (now - since >= UNCLAIMED_MS) {
            this.#adopted.set(address, { belongsTo: session, keptUntil: now + ADOPTED_MS });
          }
        }
        if (session === this.session || this.#adopted.has(address)) assigned.set(address, { kind, key });
      }
    }
    this.#unclaimedSince = unclaimedSince;
    return assigned;
  }

  #planFor(kind: ActorKind, { peers, holderOf }: ShardingInput): Map<string, SessionId> {
    const sessions = peers.filter((peer) => peer.kinds.includes(kind.kind)).map((peer) => peer.session);
    if (!sessions.includes(this.session)) return new Map();
    const keys = [...new Set(kind.keys())];
    const plan = assign(
      keys.filter((key) => !kind.isLocal?.(key)),
      sessions,
      (key) => {
        const address = addressOf(kind.kind, key);
        // An adopted actor counts where it belongs. Counted here, it would push out another actor that nobody would claim.
        return this.#adopted.get(address)?.belongsTo ?? holderOf(address);
      },
    );
    for (const key of keys) if (kind.isLocal?.(key)) plan.set(key, this.session);
    return plan;
  }
}
