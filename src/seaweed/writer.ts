import { ApiError, type KubeApi } from '../index.js';
import { Claims, type Live, StatefulSets, WORKLOADS } from './kinds.js';
import { COMPONENT, MIGRATION, TEMPLATE_STAMP } from './marks.js';
import { draftOf, rivalFor, stampOf, type Terms, termsOf, updateOf } from './plan/changes.js';
import { claimSettingsOf } from './plan/filer.js';
import { type MigrationRecord, saveClaimIn } from './plan/migration.js';
import type { Found, Scene } from './plan/scene.js';
import type { Growth } from './plan/storage.js';
import type { Child } from './render/child.js';
import { idOf } from './render/children.js';
import { RETAIN_CLAIMS } from './render/components.js';
import { saveClaimOf } from './render/migration.js';
import type { Store } from './spec/schema.js';

const isWebhookDown = ({ message }: ApiError): boolean => message.includes('failed calling webhook');

/** Returns the API server's message for an error that an immediate retry would not fix. Rethrows any other. */
export function refusalIn(error: unknown): string {
  if (error instanceof ApiError && ([400, 403, 413, 422].includes(error.code) || isWebhookDown(error))) {
    return error.message;
  }
  throw error;
}

/** Returns a dry run's error if the object itself is invalid. */
function objectionIn(error: unknown): string | undefined {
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
    private readonly scene: Scene,
    private readonly isGateOpen: boolean,
  ) {}

  /** Returns the API server's validation errors for the pod templates that are about to change. */
  async rehearse(children: readonly Child[]): Promise<string[]> {
    const changing = children.filter((child) => {
      const live = this.scene.get(child);
      if (!WORKLOADS.includes(child.kind) || !child.template) return false;
      return !live || updateOf(child, live, this.#termsFor(child))?.writesTemplate;
    });
    const problems = changing.map(async (child) => {
      // Use another name, or the apply would validate a merge of this object and the live one.
      const name = `${child.name}-trial`;
      try {
        await this.api.dryRun(child.kind, draftOf({ ...child, name }, this.scene.seaweed));
        return [];
      } catch (error) {
        const objection = objectionIn(error)?.replaceAll(name, child.name);
        return objection ? [`spec.${child.labels[COMPONENT] ?? ''}: ${objection}`] : [];
      }
    });
    return (await Promise.all(problems)).flat();
  }

  /** Resolves with the reason if the child cannot be written. */
  async keep(child: Child): Promise<string | undefined> {
    const live = this.scene.get(child);
    const rival = live && rivalFor(child, live, this.scene.seaweed);
    if (rival) return `${idOf(child)} exists already, and ${rival}`;
    if (live?.metadata.deletionTimestamp) return undefined;
    try {
      await (live ? this.#update(child, live) : this.#create(child));
      return undefined;
    } catch (error) {
      return refusalIn(error);
    }
  }

  async remove({ kind, live }: Found): Promise<void> {
    await this.api.remove(kind, kind === StatefulSets ? await this.#releaseClaims(live) : live);
    this.scene.forget({ kind, name: live.metadata.name });
  }

  /** Stores a migration's step on its claim, creating the claim if needed. Resolves with the reason if it cannot. */
  record(store: Store, record: MigrationRecord): Promise<string | undefined> {
    const annotations = { [MIGRATION]: JSON.stringify(record) };
    const claim = saveClaimIn(store, this.scene);
    const draft = saveClaimOf(store, claimSettingsOf(store, this.scene));
    const written = claim
      ? this.api.patch(Claims, claim, { metadata: { annotations } })
      : this.api.create(Claims, { ...draft, metadata: { ...draft.metadata, annotations } });
    return written.then(() => undefined, refusalIn);
  }

  /** Resolves with the reason if the claim cannot be expanded. */
  grow({ claim, to }: Growth): Promise<string | undefined> {
    return this.api.patch(Claims, claim, { spec: { resources: { requests: { storage: to } } } }).then(
      () => undefined,
      (error: unknown) => `the claim ${claim.metadata.name} cannot grow to ${to}: ${refusalIn(error)}`,
    );
  }

  /** Stops the garbage collector from deleting the claims with the StatefulSet, even if its policy was edited. */
  async #releaseClaims(set: Live): Promise<Live> {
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

  #termsFor({ labels }: Child): Terms {
    return termsOf(this.scene.seaweed, this.isGateOpen || labels[COMPONENT] === 'master');
  }

  async #create(child: Child): Promise<void> {
    const created = await this.api.create(child.kind, draftOf(child, this.scene.seaweed));
    this.scene.learn(child.kind, child.template ? await this.#stamp(child, created) : created);
  }

  async #update(child: Child, live: Live): Promise<void> {
    const update = updateOf(child, live, this.#termsFor(child));
    if (!update) return;
    const patched = await this.api.patch(child.kind, live, update.changes);
    this.scene.learn(child.kind, update.writesTemplate ? await this.#stamp(child, patched) : patched);
  }

  #stamp(child: Child, written: Live): Promise<Live> {
    return this.api.patch(child.kind, written, { metadata: { labels: { [TEMPLATE_STAMP]: stampOf(child, written) } } });
  }
}
