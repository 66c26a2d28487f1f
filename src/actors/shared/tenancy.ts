import type { Logger } from 'pino';
import { hasCode, ignoring, type KubeApi } from '../../resources/api.js';
import { type Lease, Leases, Namespaces } from '../../resources/core.js';
import { OWN_LABELS } from '../../resources/marks.js';
import { type Clock, pause } from '../../system/clock.js';
import { isRoutine, messageOf } from '../../system/errors.js';

const DURATION_MS = 15_000;
const RENEW_MS = 3000;
/** A renewal is trusted for less time than a rival waits. */
const TRUSTED_MS = 12_000;
const RETRY_MS = 250;

export interface TenancyOptions {
  readonly api: KubeApi;
  readonly namespace: string;
  readonly controllers: readonly string[];
  /** The same for every replica of one deployment. */
  readonly identity: string;
  readonly clock: Clock;
  readonly log: Logger;
}

/** One Lease for each controller says which deployment runs it on this hub. Two that do not share a Redis would fight. */
export class Tenancy {
  readonly #api: KubeApi;
  /** When each rival's Lease was first seen as it is now. Our own clock judges its age, not the rival's. */
  readonly #sightings = new Map<string, { readonly version: string; readonly at: number }>();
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
        if (isNew) onGained?.();
        this.#obstacle = 'the Leases are overdue for renewal';
      } catch (error) {
        // Replicas of one deployment renew the same Leases, and now and then collide.
        waitMs = isRoutine(error) ? RETRY_MS * Math.random() : 4 * RETRY_MS;
        if (!isRoutine(error) && messageOf(error) !== this.#obstacle)
          log.warn({ cause: messageOf(error) }, 'cannot hold the Leases');
        if (!isRoutine(error)) this.#obstacle = messageOf(error);
      }
      await pause(waitMs, signal, clock);
    }
  }

  /** Lets a successor start at once. Only for a deployment that has no other replica. */
  async release(): Promise<void> {
    this.#trustedUntil = -Infinity;
    for (const { lease } of await this.#read()) {
      if (lease?.spec?.holderIdentity === this.options.identity) await this.#api.remove(Leases, lease);
    }
  }

  #read(): Promise<{ name: string; lease: Lease | undefined }[]> {
    const { controllers, namespace } = this.options;
    const names = controllers.map((controller) => `troupe-${controller}`).sort();
    return Promise.all(names.map(async (name) => ({ name, lease: await this.#api.get(Leases, { name, namespace }) })));
  }

  /** All or none, so that a deployment which has to wait keeps no other from a controller. */
  async #claimAll(): Promise<void> {
    const { namespace, identity } = this.options;
    const leases = await this.#read();
    const [taken] = leases.filter(({ lease }) => lease && this.#isRivals(lease));
    if (taken) {
      this.#trustedUntil = -Infinity;
      throw new Error(
        `another deployment runs this controller: the Lease ${namespace}/${taken.name} is held by ${taken.lease?.spec?.holderIdentity ?? ''}`,
      );
    }
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: DURATION_MS / 1000,
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    };
    for (const { name, lease } of leases) {
      if (lease) await this.#api.patch(Leases, lease, { spec });
      else await this.#create(name, spec);
    }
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

  #isRivals({ metadata: { name, resourceVersion }, spec }: Lease): boolean {
    const { clock, identity } = this.options;
    if (!spec?.holderIdentity || spec.holderIdentity === identity) return false;
    if (this.#sightings.get(name)?.version !== resourceVersion)
      this.#sightings.set(name, { version: resourceVersion, at: clock.now() });
    return clock.now() - (this.#sightings.get(name)?.at ?? 0) < DURATION_MS;
  }
}
