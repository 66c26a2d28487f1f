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

/** What the server said, if asking again at once would not help. Anything else is thrown on. */
export function refusalIn(error: unknown): string {
  if (error instanceof ApiError && ([400, 403, 413, 422].includes(error.code) || isWebhookDown(error))) {
    return error.message;
  }
  throw error;
}

/** What a rehearsal found wrong with the object itself. */
function objectionIn(error: unknown): string | undefined {
  if (!(error instanceof ApiError)) throw error;
  // Only an apply minds a variable that is set twice. Rights, quotas and webhooks are the real write's to report.
  if (error.code === 403 || isWebhookDown(error) || error.message.includes('duplicate entries for key')) {
    return undefined;
  }
  // An apply answers a field of the wrong name or type with a 500.
  return error.message.startsWith('failed to create typed patch') ? error.message : refusalIn(error);
}

/** Carries out one plan, and keeps the scene true to what it wrote. */
export class Writer {
  constructor(
    private readonly api: KubeApi,
    private readonly scene: Scene,
    private readonly isGateOpen: boolean,
  ) {}

  /** What the API server would find wrong with the pods that are about to change. Nothing is stored. */
  async rehearse(children: readonly Child[]): Promise<string[]> {
    const changing = children.filter((child) => {
      const live = this.scene.get(child);
      if (!WORKLOADS.includes(child.kind) || !child.template) return false;
      return !live || updateOf(child, live, this.#termsFor(child))?.writesTemplate;
    });
    const problems = changing.map(async (child) => {
      // Under its own name it would be merged with the live object, and be judged as neither.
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

  /** Resolves with the reason why the child cannot be as it should, if there is one. */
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

  /** Records a migration's step on its claim, which is made if need be. Resolves with why it could not. */
  record(store: Store, record: MigrationRecord): Promise<string | undefined> {
    const annotations = { [MIGRATION]: JSON.stringify(record) };
    const claim = saveClaimIn(store, this.scene);
    const draft = saveClaimOf(store, claimSettingsOf(store, this.scene));
    const written = claim
      ? this.api.patch(Claims, claim, { metadata: { annotations } })
      : this.api.create(Claims, { ...draft, metadata: { ...draft.metadata, annotations } });
    return written.then(() => undefined, refusalIn);
  }

  /** Resolves with the reason why the claim could not grow, if there is one. */
  grow({ claim, to }: Growth): Promise<string | undefined> {
    return this.api.patch(Claims, claim, { spec: { resources: { requests: { storage: to } } } }).then(
      () => undefined,
      (error: unknown) => `the claim ${claim.metadata.name} cannot grow to ${to}: ${refusalIn(error)}`,
    );
  }

  /** Keeps the garbage collector from deleting claims with the StatefulSet, whatever someone has made of its policy. */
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
