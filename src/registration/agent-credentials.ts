import type { CredentialStore } from '../delivery/push/delivery.js';
import type { Manifest } from '../domain/manifest.js';
import { type Secret, Secrets } from '../resources/core.js';
import { ADDON_LABEL, CLUSTER_LABEL } from '../resources/marks.js';
import type { RegistrationSpec } from '../resources/ocm/configs.js';
import type { MemberApi } from '../sources/source.js';
import type { ActorContext } from '../system/actor.js';
import { jittered } from '../system/backoff.js';
import { isRoutine, messageOf } from '../system/errors.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../system/work-queue.js';
import { type Credential, credentialsOf, type Issuer, renewIfDue, unchangedManifestOf } from './credentials.js';

const CHECK_MS = 60_000;

interface AddonCredentials {
  readonly member: MemberApi;
  readonly credentials: readonly Credential[];
  problem: string | undefined;
}

/**
 * The credentials of the add-on agents on one pushed cluster. They go from the hub to the member within this replica.
 * Renewal runs apart from delivery, so that neither a pause nor a refused manifest lets one expire.
 */
export class AgentCredentials implements CredentialStore {
  readonly #byAddon = new Map<string, AddonCredentials>();
  readonly #renewals: WorkQueue;
  readonly #failing = new Set<string>();

  constructor(
    private readonly context: ActorContext,
    private readonly issuer: Issuer,
    /** A Secret was renewed, or could not be. */
    private readonly onChange: (addon: string) => void,
  ) {
    this.#renewals = context.queue({ name: 'renew credentials', run: (addon) => this.#renewOrReport(addon) });
  }

  hold(addon: string, member: MemberApi, registration: readonly RegistrationSpec[], namespace: string): void {
    const credentials = credentialsOf({ addon, cluster: this.context.key }, registration, namespace);
    const isNew = !this.#byAddon.has(addon);
    if (credentials.length === 0) this.drop(addon);
    else this.#byAddon.set(addon, { member, credentials, problem: undefined });
    if (isNew && credentials.length > 0) this.#renewals.add(addon);
  }

  drop(addon: string): void {
    this.#byAddon.delete(addon);
  }

  problemOf(addon: string): string | undefined {
    return this.#byAddon.get(addon)?.problem;
  }

  async manifestsOf(addon: string): Promise<Manifest[]> {
    const held = this.#byAddon.get(addon);
    if (!held) return [];
    const manifests: Manifest[] = [];
    for (const credential of held.credentials) {
      const live = await held.member.get(Secrets, credential);
      const manifest = (await this.#renewed(held, credential, live)) ?? (live && unchangedManifestOf(credential, live));
      if (manifest) manifests.push(manifest);
    }
    return manifests;
  }

  /** A failure is passed to the delivery once. That runs into the same error, such as an executor's lack of rights, and reports it. */
  async #renewOrReport(addon: string): Promise<Outcome> {
    try {
      const outcome = await this.#renew(addon);
      this.#failing.delete(addon);
      return outcome;
    } catch (error) {
      if (!isRoutine(error) && !this.#failing.has(addon)) {
        this.#failing.add(addon);
        this.onChange(addon);
      }
      throw error;
    }
  }

  async #renew(addon: string): Promise<Outcome> {
    const held = this.#byAddon.get(addon);
    if (!held) return settled;
    const { member, credentials, problem: before } = held;
    const labels = { [ADDON_LABEL]: addon, [CLUSTER_LABEL]: this.context.key };
    for (const credential of credentials) {
      const live = await member.get(Secrets, credential);
      // Making the Secret, or taking one over, is delivery's to decide and to record.
      if (live?.metadata.labels?.[ADDON_LABEL] !== addon) continue;
      const manifest = await this.#renewed(held, credential, live);
      if (!manifest) continue;
      await member.apply(Secrets, { ...manifest, metadata: { ...manifest.metadata, labels } }, live);
      this.onChange(addon);
    }
    if (held.problem !== before) this.onChange(addon);
    return revisit(jittered(CHECK_MS));
  }

  async #renewed(
    held: AddonCredentials,
    credential: Credential,
    live: Secret | undefined,
  ): Promise<Manifest | undefined> {
    try {
      return await renewIfDue(credential, live, this.issuer);
    } catch (error) {
      if (isRoutine(error)) throw error;
      this.context.log.warn({ secret: credential.name, cause: messageOf(error) }, 'cannot issue a credential');
      held.problem = `the add-on agent's credentials cannot be issued: ${messageOf(error)}`;
      return undefined;
    }
  }
}
