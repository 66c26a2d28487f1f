import type { CredentialStore } from '../delivery/push/delivery.js';
import { Denied } from '../domain/install/errors.js';
import type { Manifest } from '../domain/manifest.js';
import { hasCode } from '../kube/api.js';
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
  /** Why the last try failed, by the Secret's name. */
  readonly problems: Map<string, string>;
}

/**
 * The credentials of the add-on agents on one pushed cluster. They go from the hub to the member within this replica.
 * Renewal runs apart from delivery, so that neither a pause nor a refused manifest lets one expire.
 */
export class AgentCredentials implements CredentialStore {
  readonly #byAddon = new Map<string, AddonCredentials>();
  readonly #renewals: WorkQueue;

  constructor(
    private readonly context: ActorContext,
    private readonly issuer: Issuer,
    /** A Secret was renewed, or could not be. */
    private readonly onChange: (addon: string) => void,
  ) {
    this.#renewals = context.queue({ name: 'renew credentials', run: (addon) => this.#renewAll(addon) });
  }

  hold(addon: string, member: MemberApi, registration: readonly RegistrationSpec[], namespace: string): void {
    const credentials = credentialsOf({ addon, cluster: this.context.key }, registration, namespace);
    const before = this.#byAddon.get(addon);
    if (credentials.length === 0) this.drop(addon);
    else this.#byAddon.set(addon, { member, credentials, problems: before?.problems ?? new Map<string, string>() });
    if (!before && credentials.length > 0) this.#renewals.add(addon);
  }

  drop(addon: string): void {
    this.#byAddon.delete(addon);
  }

  problemOf(addon: string): string | undefined {
    const held = this.#byAddon.get(addon);
    return held?.credentials.map(({ name }) => held.problems.get(name)).find(Boolean);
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

  async #renewAll(addon: string): Promise<Outcome> {
    const held = this.#byAddon.get(addon);
    if (!held) return settled;
    const before = this.problemOf(addon);
    try {
      for (const credential of held.credentials) {
        await this.#renew(addon, held, credential).catch((error: unknown) => {
          const problem = `the add-on agent's credentials cannot be renewed: ${messageOf(error)}`;
          // A member that is away is reported as that.
          if (error instanceof Denied || hasCode(error, 400, 403, 422)) held.problems.set(credential.name, problem);
          throw error;
        });
      }
    } finally {
      if (this.problemOf(addon) !== before) this.onChange(addon);
    }
    return revisit(jittered(CHECK_MS));
  }

  async #renew(addon: string, held: AddonCredentials, credential: Credential): Promise<void> {
    const live = await held.member.get(Secrets, credential);
    // Making the Secret, or taking one over, is delivery's to decide and to record.
    if (live?.metadata.labels?.[ADDON_LABEL] !== addon) return;
    const manifest = await this.#renewed(held, credential, live);
    if (!manifest) return;
    const labels = { [ADDON_LABEL]: addon, [CLUSTER_LABEL]: this.context.key };
    await held.member.apply(Secrets, { ...manifest, metadata: { ...manifest.metadata, labels } }, live);
    this.onChange(addon);
  }

  async #renewed(
    held: AddonCredentials,
    credential: Credential,
    live: Secret | undefined,
  ): Promise<Manifest | undefined> {
    try {
      const manifest = await renewIfDue(credential, live, this.issuer);
      held.problems.delete(credential.name);
      return manifest;
    } catch (error) {
      if (isRoutine(error)) throw error;
      this.context.log.warn({ secret: credential.name, cause: messageOf(error) }, 'cannot issue a credential');
      held.problems.set(credential.name, `the add-on agent's credentials cannot be issued: ${messageOf(error)}`);
      return undefined;
    }
  }
}
