import { ApiError, type KubeApi } from '../index.js';
import { Claims, type Live, type Pod, Pods, StatefulSets, WORKLOADS } from './kinds.js';
import { COMPONENT, MIGRATION, TEMPLATE_HASH } from './labels.js';
import { adoptionConflict, draftOf, templateHashOf, type Update, updateOf } from './plan/changes.js';
import { claimSettingsOf } from './plan/filer.js';
import type { MigrationRecord } from './plan/migration.js';
import type { LiveChild, ObservedState } from './plan/observed-state.js';
import type { Expansion } from './plan/storage.js';
import { type Child, idOf } from './render/child.js';
import { RETAIN_CLAIMS } from './render/components.js';
import { saveClaimNameOf, saveClaimOf } from './render/migration.js';
import type { ValidSeaweed } from './spec/schema.js';

const isWebhookDown = ({ message }: ApiError): boolean => message.includes('failed calling webhook');

/** Returns the API server's message for an error that an immediate retry would not fix. Rethrows any other. */
export function refusalIn(error: unknown): string {
  if (error instanceof ApiError && ([400, 403, 413, 422].includes(error.code) || isWebhookDown(error))) {
    return error.message;
  }
  throw error;
}

/** Returns a dry run's error if the object itself is invalid. */
function validationErrorIn(error: unknown): string | undefined {
  if (!(error instanceof ApiError)) throw error;
  // Only server-side apply rejects duplicate env variables. RBAC, quota and webhook errors are left to the real write.
  if (error.code === 403 || isWebhookDown(error) || error.message.includes('duplicate entries for key')) {
    return undefined;
  }
  // Server-side apply returns a 500 for an unknown or mistyped field.
  return error.message.startsWith('failed to create typed patch') ? error.message : refusalIn(error);
}

/** Makes the writes of one plan, and records their results in the observed state. */
export class Writer {
  constructor(
    private readonly api: KubeApi,
    private readonly observed: ObservedState,
  ) {}

  /** Returns the API server's validation errors for the pod templates that are about to change. */
  async dryRunTemplates(children: readonly Child[]): Promise<string[]> {
    const changing = children.filter((child) => {
      const live = this.observed.get(child);
      if (!WORKLOADS.includes(child.kind) || !child.template) return false;
      return !live || this.#updateOf(child, live)?.writesTemplate;
    });
    const problems = changing.map(async (child) => {
      // Use another name, or the apply would validate a merge of this object and the live one.
      const name = `${child.name}-trial`;
      try {
        await this.api.dryRun(child.kind, draftOf({ ...child, name }, this.observed.owner));
        return [];
      } catch (error) {
        const problem = validationErrorIn(error)?.replaceAll(name, child.name);
        return problem ? [`spec.${child.labels[COMPONENT] ?? ''}: ${problem}`] : [];
      }
    });
    return (await Promise.all(problems)).flat();
  }

  /** Resolves with the reason if the child cannot be written. */
  async createOrUpdate(child: Child): Promise<string | undefined> {
    const live = this.observed.get(child);
    const conflict = live && adoptionConflict(child, live, this.observed.owner);
    if (conflict) return `${idOf(child)} exists already, and ${conflict}`;
    if (live?.metadata.deletionTimestamp) return undefined;
    return this.#write(child, live).then(() => undefined, refusalIn);
  }

  async remove({ kind, live }: LiveChild): Promise<void> {
    await this.api.remove(kind, kind === StatefulSets ? await this.#orphanClaims(live) : live);
    this.observed.delete({ kind, name: live.metadata.name });
  }

  /** Resolves with the reason if the pod cannot be deleted. */
  restart(pod: Pod): Promise<string | undefined> {
    return this.api.remove(Pods, pod).then(
      () => undefined,
      (error: unknown) => `the upgrade needs the pod ${pod.metadata.name} to be deleted: ${refusalIn(error)}`,
    );
  }

  /** Stores a migration's step on its claim, creating the claim if needed. Resolves with the reason if it cannot. */
  record(seaweed: ValidSeaweed, record: MigrationRecord): Promise<string | undefined> {
    const annotations = { [MIGRATION]: JSON.stringify(record) };
    const claim = this.observed.claim(saveClaimNameOf(seaweed));
    const draft = saveClaimOf(seaweed, claimSettingsOf(seaweed, this.observed));
    const written = claim
      ? this.api.patch(Claims, claim, { metadata: { annotations } })
      : this.api.create(Claims, { ...draft, metadata: { ...draft.metadata, annotations } });
    return written.then(() => undefined, refusalIn);
  }

  /** Resolves with the reason if the claim cannot be expanded. */
  expand({ claim, to }: Expansion): Promise<string | undefined> {
    return this.api.patch(Claims, claim, { spec: { resources: { requests: { storage: to } } } }).then(
      () => undefined,
      (error: unknown) => `the claim ${claim.metadata.name} cannot grow to ${to}: ${refusalIn(error)}`,
    );
  }

  /** Stops the garbage collector from deleting the claims with the StatefulSet, even if its policy was edited. */
  async #orphanClaims(set: Live): Promise<Live> {
    const { uid, namespace } = set.metadata;
    const retaining =
      set.spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete'
        ? await this.api.patch(StatefulSets, set, { spec: { persistentVolumeClaimRetentionPolicy: RETAIN_CLAIMS } })
        : set;
    for (const claim of await this.api.list(Claims, { namespace })) {
      const owners = claim.metadata.ownerReferences ?? [];
      const ownerReferences = owners.filter((owner) => owner.uid !== uid);
      if (ownerReferences.length < owners.length) {
        await this.api.patch(Claims, claim, { metadata: { ownerReferences } });
      }
    }
    return retaining;
  }

  #updateOf(child: Child, live: Live): Update | undefined {
    return updateOf(child, live, this.observed.owner, !child.isWaiting);
  }

  async #write(child: Child, live: Live | undefined): Promise<void> {
    const { api, observed } = this;
    const update = live && this.#updateOf(child, live);
    if (live && !update) return;
    let written = await (live && update
      ? api.patch(child.kind, live, update.changes)
      : api.create(child.kind, draftOf(child, observed.owner)));
    if (update ? update.writesTemplate : child.template) {
      const labels = { [TEMPLATE_HASH]: templateHashOf(child, written) };
      written = await api.patch(child.kind, written, { metadata: { labels } });
    }
    observed.set(child.kind, written);
  }
}
