import type { Logger } from 'pino';
import { hasCode, ignoring, type KubeApi } from '../../resources/api.js';
import { type Lease, Leases, Namespaces } from '../../resources/core.js';
import { FIELD_MANAGER, MANAGED_BY, OWN_LABELS } from '../../resources/marks.js';
import { keyOf } from '../../resources/meta.js';
import { type Clock, pause } from '../../system/clock.js';
import { isRoutine, messageOf } from '../../system/errors.js';

/** A Lease that has not changed for this long is abandoned. */
export const LEASE_MS = 15_000;
const RENEW_MS = 3000;
/** A renewal is trusted for less time than a rival waits. */
const TRUSTED_MS = 12_000;
const RETRY_MS = 1000;
const COLLISION_RETRY_MS = 250;

export interface LeaseScope {
  /** The name of the server, `troupe` unless given. */
  readonly server?: string;
  readonly namespace: string;
  readonly controllers: readonly string[];
}

export interface TenancyOptions extends LeaseScope {
  readonly api: KubeApi;
  /** The same for every replica of one deployment. */
  readonly identity: string;
  readonly clock: Clock;
  readonly log: Logger;
  /** Hears how long each read of the Leases took. */
  readonly onRead?: (ms: number | 'failed') => void;
}

const leaseNames = ({ server = 'troupe', controllers }: LeaseScope): string[] =>
  controllers.map((name) => `${server}-${name}`).sort();

async function leasesHere(api: KubeApi, scope: LeaseScope): Promise<Lease[]> {
  const { namespace } = scope;
  const leases = await Promise.all(leaseNames(scope).map((name) => api.get(Leases, { name, namespace })));
  return leases.flatMap((lease) => lease ?? []);
}

/** Those of deployments with another `--namespace`. Without the right to list them, none is found. */
async function leasesElsewhere(api: KubeApi, scope: LeaseScope): Promise<Lease[]> {
  const leases = await api.list(Leases, { labelSelector: `${MANAGED_BY}=${FIELD_MANAGER}` }).catch(ignoring(403));
  return (leases ?? []).filter(
    ({ metadata }) => metadata.namespace !== scope.namespace && leaseNames(scope).includes(metadata.name),
  );
}

/** Every Lease on the hub for these controllers. */
export async function readLeases(api: KubeApi, scope: LeaseScope): Promise<Lease[]> {
  return (await Promise.all([leasesHere(api, scope), leasesElsewhere(api, scope)])).flat();
}

export function describeLease({ metadata, spec }: Lease): string {
  return `the Lease ${keyOf(metadata)} is held by ${spec?.holderIdentity ?? 'nobody'}`;
}

/** One Lease for each controller says which deployment runs it on this hub. Two that do not share a Redis would fight. */
export class Tenancy {
  readonly #api: KubeApi;
  /** When each version of a rival's Lease was first seen. Our own clock judges its age, not the rival's. */
  #sightings = new Map<string, number>();
  #trustedUntil = -Infinity;
  #obstacle = 'the Leases have not been read yet';

  constructor(private readonly options: TenancyOptions) {
    // The Leases are what entitles a deployment to write, so they cannot wait for that themselves.
    this.#api = options.api.within({
      signal: new AbortController().signal,
      assertEntitled: () => undefined,
      timeoutMs: RENEW_MS,
    });
  }

  get held(): boolean {
    return this.options.clock.now() < this.#trustedUntil;
  }

  get problem(): string | undefined {
    return this.held ? undefined : this.#obstacle;
  }

  async keep(signal: AbortSignal, onGained?: () => void): Promise<void> {
    const { clock, log } = this.options;
    while (!signal.aborted) {
      const began = clock.now();
      let waitMs = RENEW_MS;
      try {
        await this.#claimAll();
        const isNew = !this.held;
        this.#trustedUntil = began + TRUSTED_MS;
        this.#obstacle = 'the Leases are overdue for renewal';
        if (isNew) onGained?.();
      } catch (error) {
        // Replicas that start together make the same Leases, and collide.
        if (isRoutine(error)) waitMs = COLLISION_RETRY_MS * Math.random();
        else {
          waitMs = RETRY_MS * (0.5 + Math.random());
          const cause = messageOf(error);
          if (cause !== this.#obstacle) log.warn({ cause }, 'cannot hold the Leases');
          this.#obstacle = cause;
        }
      }
      await pause(waitMs, signal, clock);
    }
  }

  /** Lets a successor start at once. Only for a deployment that has no other replica. */
  async release(): Promise<void> {
    this.#trustedUntil = -Infinity;
    const ours = (await leasesHere(this.#api, this.options)).filter((lease) => this.#isOurs(lease));
    await Promise.all(ours.map((lease) => this.#api.remove(Leases, lease)));
  }

  /** All or none, so that a deployment which has to wait keeps no other from a controller. */
  async #claimAll(): Promise<void> {
    const { namespace, identity } = this.options;
    // Only a newcomer looks into other namespaces: it is the one that has to wait.
    const isNewcomer = !this.held;
    const leases = await this.#readUnrivalled(isNewcomer ? readLeases : leasesHere);
    // An abandoned Lease in another namespace would keep every later replica waiting too.
    for (const lease of leases) {
      if (lease.metadata.namespace !== namespace) await this.#api.remove(Leases, lease).catch(ignoring(403));
    }
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: LEASE_MS / 1000,
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    };
    const names = leaseNames(this.options);
    const claim = (name: string): Promise<void> => {
      const lease = leases.find(({ metadata }) => keyOf(metadata) === keyOf({ namespace, name }));
      return lease ? this.#renew(lease, spec) : this.#create(name, spec);
    };
    // Rival newcomers go in the same order, so that one of them gets every Lease.
    if (isNewcomer) for (const name of names) await claim(name);
    else await Promise.all(names.map(claim));
    // Two newcomers in different namespaces write different Leases. Whichever wrote last now sees the other's.
    if (isNewcomer) await this.#readUnrivalled(leasesElsewhere);
  }

  /** Throws if another deployment holds one of the Leases that it reads. */
  async #readUnrivalled(read: typeof readLeases): Promise<Lease[]> {
    const versionOf = ({ metadata }: Lease): string => `${metadata.uid} ${metadata.resourceVersion}`;
    const { clock, onRead } = this.options;
    const began = clock.now();
    const leases = await read(this.#api, this.options).catch((error: unknown) => {
      // A hub that we cannot read may be one that the rival cannot renew on, so the wait starts again.
      this.#sightings.clear();
      onRead?.('failed');
      throw error;
    });
    const now = clock.now();
    onRead?.(now - began);
    const rivals = leases.filter((lease) => lease.spec?.holderIdentity && !this.#isOurs(lease));
    const seenAt = (lease: Lease): number => this.#sightings.get(versionOf(lease)) ?? now;
    this.#sightings = new Map(rivals.map((lease) => [versionOf(lease), seenAt(lease)]));
    const taken = rivals.find((lease) => now - seenAt(lease) < LEASE_MS);
    if (!taken) return leases;
    this.#trustedUntil = -Infinity;
    throw new Error(`another deployment runs this controller: ${describeLease(taken)}`);
  }

  #isOurs({ metadata, spec }: Lease): boolean {
    return metadata.namespace === this.options.namespace && spec?.holderIdentity === this.options.identity;
  }

  /** A rival waits from the last change that it sees, so a sibling's renewal since the read serves as well as ours. */
  async #renew(lease: Lease, spec: object): Promise<void> {
    await this.#api.patch(Leases, lease, { spec }).catch(async (error: unknown) => {
      const live = hasCode(error, 409) ? await this.#api.get(Leases, lease.metadata) : undefined;
      if (!live || !this.#isOurs(live)) throw error;
    });
  }

  async #create(name: string, spec: object): Promise<void> {
    const { namespace } = this.options;
    const draft = { metadata: { name, namespace, labels: OWN_LABELS }, spec };
    await this.#api.create(Leases, draft).catch(async (error: unknown) => {
      if (!hasCode(error, 404)) throw error;
      await this.#api.create(Namespaces, { metadata: { name: namespace } }).catch(ignoring(409));
      await this.#api.create(Leases, draft);
    });
  }
}
