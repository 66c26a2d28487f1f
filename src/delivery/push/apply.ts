import { APPLY_ORDER, applyOrderOf, inApplyOrder, isBuiltIn } from '../../domain/apply-order.js';
import { DeliveryError, Denied, invalid, waiting } from '../../domain/install/errors.js';
import { describe, groupKindOf, identityOf, idOf, type Manifest, NAMESPACE } from '../../domain/manifest.js';
import { stillKept, useBy } from '../../domain/removal/kept.js';
import { scaleKeyOf, scaleTargetsOf } from '../../domain/scaling.js';
import { hasCode } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { isSame } from '../../resources/compare.js';
import type { KindName } from '../../resources/kind.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import { withoutRepeatedVariables } from '../../sources/pods.js';
import type { RevisionHashes } from '../../sources/revisions.js';
import type { ApplyOptions } from '../../sources/source.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { claim, otherOwnerOf } from './claims.js';
import { kindsDefinedBy, NewCrds } from './crds.js';
import { type DesiredObject, desiredObjectOf, forChart } from './desired.js';
import { ensureNamespace, type Entry, type Inventory, type KeptEntry } from './inventory.js';
import { expireJobs } from './jobs.js';
import { shortenKept, takeFromOtherAddons } from './kept.js';
import { kindsOf, type Observed } from './live.js';
import { decide, type Decision, listingOf, mayTakeData, type Step } from './plan.js';
import { enqueueAdopters, removeObjects } from './remove.js';
import { areReplicasDue } from './replicas.js';
import { type SuccessorOf, successorsFor } from './successors.js';
import type { Target } from './target.js';
import { isWebhookConfiguration, webhookBehind, writeAround } from './webhooks.js';
import { dryRun, write } from './write.js';

/** A render, ready for one member. */
export interface ApplySet {
  readonly revision: string;
  /** What the manifests were rendered from. */
  readonly source: RevisionHashes;
  readonly manifests: readonly Manifest[];
  readonly spec: WorkSpec;
  /** Namespaces that are made if they are missing, and never deleted. */
  readonly namespaces: readonly string[];
  readonly adopt: boolean;
  readonly rollback: boolean;
  readonly options: ApplyOptions | undefined;
  /** Whether a source may have a record of the objects that are pruned. */
  readonly mayHaveRecord: boolean;
  /** Called before every write, and asks the hub only once. It throws if the hub does not want this apply set. */
  readonly confirm: () => Promise<void>;
}

const notServed = (manifest: Manifest): string =>
  `${describe(identityOf(manifest))}: the cluster does not serve ${manifest.kind} in ${manifest.apiVersion}`;

const intercepts = ({ desired }: Step): boolean => applyOrderOf(desired.identity) === APPLY_ORDER.interceptor;

/** While its CRD settles, a field that the server does not know may be one that it is about to. */
const judgedBy = (step: Step, isSettling: boolean): Step =>
  isSettling ? { ...step, desired: { ...step.desired, dropsUnknown: false } } : step;

/**
 * One pass that brings a member to a revision: plan, dry run, record, write, prune, record.
 *
 * Guarantees: it writes only what differs; the inventory lists an object before it is written and until it is deleted,
 * wherever the pass is cut short; nothing is pruned unless every manifest has been applied.
 */
export class Applier {
  readonly #entries: Map<string, Entry>;
  #kept: readonly KeptEntry[];
  readonly #wanted = new Set<string>();
  /** During a repair the inventory keeps its revision. During any other pass it has none, until the pass is done. */
  readonly #isRepair: boolean;
  readonly #appliedAt: number | undefined;
  #recorded: Inventory;
  /** What keeps the pass from finishing, though the other objects need not wait for it. */
  #blocker: DeliveryError | undefined;
  /** The writes that have passed their dry run, and have yet to be made. */
  readonly #unwritten = new Set<Step>();
  readonly #newCrds = new NewCrds();
  /** How many objects it has written. */
  applied = 0;
  /** What it could not prune, and why. */
  left: string | undefined;

  constructor(
    private readonly target: Target,
    private readonly applySet: ApplySet,
    private readonly before: Inventory,
  ) {
    this.#entries = new Map(
      [...(applySet.options?.inherited ?? []), ...before.objects].map((entry) => [idOf(entry), entry]),
    );
    this.#kept = before.kept ?? [];
    this.#isRepair = before.revision === applySet.revision;
    this.#appliedAt = this.#isRepair ? before.appliedAt : Date.now();
    this.#recorded = before;
  }

  async run(): Promise<void> {
    try {
      await this.#applyAll();
      if (this.#blocker) throw this.#blocker;
      await this.#prune();
      await this.#record({ whole: true });
      await expireJobs(this.target, this.#recorded.objects, this.applySet.confirm);
    } catch (error) {
      const isCleared = !this.#isRepair && (await this.#clearWebhookBehind(error));
      // This only saves the next try from applying the same again, so the first failure is the one to report.
      if (this.applied > 0) await this.#record().catch(() => undefined);
      throw isCleared ? new TryAgain(messageOf(error)) : error;
    }
  }

  /** Like `run`, but applies only the objects that `first` picks. It still throws if any object is in conflict. */
  async begin(first: (manifest: Manifest) => boolean): Promise<void> {
    const { desiredObjects } = await this.#resolveKinds(this.applySet.manifests);
    for (const decision of await concurrently(desiredObjects, (desired) => this.#decide(desired))) {
      if (decision.is === 'blocked' && decision.error.state.is === 'refused') throw decision.error;
    }
    await this.#writeAll(await this.#prepare(desiredObjects.filter(({ manifest }) => first(manifest))));
    if (this.applied > 0) await this.#record();
  }

  async #applyAll(): Promise<void> {
    const { desiredObjects, unserved } = await this.#resolveKinds(this.applySet.manifests);
    const unknown = unserved.find(isBuiltIn);
    if (unknown) throw invalid(notServed(unknown));
    const steps = await this.#prepare(desiredObjects);
    await this.#writeAll(steps.filter((step) => !intercepts(step)));

    const late = await this.#awaitKinds(unserved);
    await this.#writeAll(await this.#prepare(late));
    await this.#writeAll(steps.filter(intercepts));
  }

  async #resolveKinds(
    manifests: readonly Manifest[],
  ): Promise<{ desiredObjects: DesiredObject[]; unserved: Manifest[] }> {
    const [desiredObjects, unserved]: [DesiredObject[], Manifest[]] = [[], []];
    const kinds = await kindsOf(this.target.api, manifests);
    const scaleTargets = new Set(this.applySet.manifests.flatMap(scaleTargetsOf));
    for (const [i, manifest] of manifests.entries()) {
      const kind = kinds[i];
      if (!kind) {
        unserved.push(manifest);
        continue;
      }
      const desired = this.#desiredOf(manifest, kind);
      // Only now is it known which kinds have a namespace, and so which manifests name the same object.
      if (this.#wanted.has(idOf(desired.identity))) {
        throw invalid(`the template has ${describe(desired.identity)} twice`);
      }
      this.#wanted.add(idOf(desired.identity));
      desiredObjects.push({ ...desired, isScaleTarget: scaleTargets.has(scaleKeyOf(desired.identity)) });
    }
    return { desiredObjects, unserved };
  }

  #desiredOf(manifest: Manifest, kind: KindName): DesiredObject {
    const { spec, options } = this.applySet;
    const prepare = (each: Manifest): DesiredObject =>
      forChart(desiredObjectOf(each, kind, spec, this.target), options);
    // A workload that runs without its repeated variables keeps its pods until its manifest changes.
    const shortened = withoutRepeatedVariables(manifest);
    const running = shortened && prepare(shortened);
    return running && running.hash === this.#entries.get(idOf(running.identity))?.hash ? running : prepare(manifest);
  }

  /** Resolves the manifests whose kinds have come to be served since the pass began. */
  async #awaitKinds(manifests: readonly Manifest[]): Promise<DesiredObject[]> {
    const defined = kindsDefinedBy(this.applySet.manifests);
    for (const manifest of manifests.filter((each) => defined.has(groupKindOf(each)))) {
      await this.#newCrds.retrying(manifest, async () => {
        if (!(await this.target.api.discover(manifest.apiVersion, manifest.kind))) throw waiting(notServed(manifest));
      });
    }
    const { desiredObjects, unserved } = await this.#resolveKinds(manifests);
    // The add-on's own operator may be what installs this kind, so the rest goes ahead.
    if (unserved[0]) this.#blocker ??= waiting(notServed(unserved[0]));
    return desiredObjects;
  }

  /** Resolves with the writes to make, once the inventory lists their objects. */
  async #prepare(desiredObjects: readonly DesiredObject[]): Promise<Step[]> {
    const decisions = await concurrently(desiredObjects, (desired) => this.#decide(desired));
    for (const decision of decisions) {
      if (decision.is === 'blocked') this.#noteError(decision.error);
      if (decision.is === 'postponed') this.#blocker ??= decision.error;
    }
    // The dry run comes first, so that an add-on which may not write takes nothing off another's record.
    const steps = await this.#accepted(decisions.filter((decision) => decision.is === 'write'));
    for (const step of steps) this.#unwritten.add(step);
    await this.#takeBack(desiredObjects, decisions);
    for (const decision of decisions) {
      if (decision.is === 'keep') this.#entries.set(idOf(decision.entry), decision.entry);
    }
    if (steps.length > 0) await this.#list(steps);
    return steps;
  }

  /** The steps that may go ahead after their dry run. */
  async #accepted(steps: Step[]): Promise<Step[]> {
    if (steps.length === 0) return [];
    await this.applySet.confirm();
    try {
      await this.#dryRun(steps);
      return steps;
    } catch (error) {
      this.#noteError(error);
      return steps.filter(({ isNew }) => !isNew);
    }
  }

  async #decide(desired: DesiredObject): Promise<Decision> {
    const { target } = this;
    const { adopt, rollback, options } = this.applySet;
    const { kind, identity, strategy } = desired;
    let live: Observed | undefined;
    try {
      if (strategy !== 'read-only') live = await target.live.get(kind, identity, target.addon);
    } catch (error) {
      if (error instanceof Denied) return { is: 'blocked', error };
      // The rest of the revision may be what mends the conversion webhook of its CRD.
      if (!hasCode(error, 500) || !kindsDefinedBy(this.applySet.manifests).has(groupKindOf(identity))) throw error;
      return { is: 'postponed', error: waiting(`${describe(identity)} cannot be read: ${messageOf(error)}`) };
    }
    const [entry, otherOwner] = [this.#entries.get(idOf(identity)), await otherOwnerOf(target, identity, live)];
    const isShared = options?.shared.has(idOf(identity));
    const state = { addon: target.addon, adopt, rollback, isShared, entry, live, otherOwner };
    return decide(desired, { ...state, areReplicasDue: await areReplicasDue(target, entry, live) });
  }

  /** An upgrade stops at its first error, to leave as little as possible half done. A repair goes on with the other objects. */
  #noteError(error: unknown): void {
    if (!this.#isRepair || !(error instanceof DeliveryError)) throw error;
    this.#blocker ??= error;
  }

  /** If anything is running, or an executor may lack rights, nothing changes unless the server would take all of it. */
  async #dryRun(steps: readonly Step[]): Promise<void> {
    if (!this.target.executor && this.before.revision === undefined && !steps.some(({ live }) => live)) return;
    const changes = steps.filter(({ isNew }) => isNew);
    const redefined = kindsDefinedBy(steps.map(({ desired }) => desired.manifest));
    const made = steps.filter(({ desired, live }) => !live && groupKindOf(desired.identity) === NAMESPACE);
    const context = {
      newNamespaces: new Set([...made.map(({ desired }) => desired.identity.name), ...this.#namespacesToEnsure(steps)]),
      hasWebhooks: this.applySet.manifests.some(isWebhookConfiguration),
    };
    // The server would judge these by a schema that is about to go.
    const judgeable = changes.filter(({ desired }) => !redefined.has(groupKindOf(desired.identity)));
    await concurrently(judgeable, (step) =>
      this.#newCrds.retrying(step.desired.manifest, (isSettling) =>
        dryRun(this.target, judgedBy(step, isSettling), context),
      ),
    );
  }

  /** Records the objects that are about to be written. An entry without a hash is applied again by the next pass. */
  async #list(steps: readonly Step[]): Promise<void> {
    const unlisted = steps
      .map(({ desired }) => desired.identity)
      .filter((identity) => {
        const entry = this.#entries.get(idOf(identity));
        return !entry || entry.borrowed;
      });
    await claim(this.target, unlisted, async () => {
      for (const { desired, live, isNew } of steps) {
        const id = idOf(desired.identity);
        const entry = this.#entries.get(id);
        // Until it has been written, a new object or a replacement is known only by its labels.
        const uid = live?.metadata.uid === entry?.uid && !desired.replaceable ? entry?.uid : undefined;
        const hash = isNew ? undefined : entry?.hash;
        const isAsListed = !isNew && uid !== undefined;
        if (!isAsListed) this.#entries.set(id, { ...listingOf(desired), uid, hash });
      }
      await this.#record();
    });
  }

  /** Data that is in use again is no longer on record as kept, by this add-on or by another. */
  async #takeBack(desiredObjects: readonly DesiredObject[], decisions: readonly Decision[]): Promise<void> {
    const { target, applySet } = this;
    const isListed = ({ identity }: DesiredObject): boolean => this.#entries.has(idOf(identity));
    const taking = desiredObjects.filter((desired, i) => mayTakeData(desired, decisions[i], isListed(desired)));
    if (taking.length > 0) {
      await applySet.confirm();
      await takeFromOtherAddons(target, useBy(taking.map(({ manifest }) => manifest)));
    }
    if (this.#kept.length === 0) return;
    const rest = stillKept(this.#kept, useBy(desiredObjects.map(({ manifest }) => manifest)));
    // If the member had only the add-on's kept data, the hub's record still advises deleting the inventory.
    if (this.before.source === undefined || !isSame(rest, this.#kept)) {
      await applySet.confirm();
      await shortenKept(target, target.inventory, rest, true);
    }
    this.#kept = rest;
  }

  /** The install namespaces in which something is to be made, unless they are known to be there. */
  #namespacesToEnsure(steps: readonly Step[]): string[] {
    const listed = (name: string): boolean => this.#wanted.has(idOf({ apiVersion: 'v1', kind: NAMESPACE, name }));
    return this.applySet.namespaces.filter((name) => {
      const inside = steps.filter(({ desired }) => desired.identity.namespace === name);
      return inside.length > 0 && inside.every(({ live }) => !live) && !listed(name);
    });
  }

  async #writeAll(steps: readonly Step[]): Promise<void> {
    for (const name of new Set(this.#namespacesToEnsure(steps))) {
      await ensureNamespace(this.target.ownApi, name, this.target.api);
    }
    for (const batch of inApplyOrder(steps, ({ desired }) => desired.identity)) {
      await concurrently(batch, (step) => this.#write(step).catch((error: unknown) => this.#noteError(error)));
      this.#newCrds.noteWritten(batch.map(({ desired }) => desired.manifest));
    }
  }

  async #write(step: Step): Promise<void> {
    const { kind, identity, manifest } = step.desired;
    const { api, contention } = this.target;
    const send = (): Promise<Entry> =>
      this.#newCrds.retrying(manifest, (isSettling) => write(this.target, judgedBy(step, isSettling)));
    this.#entries.set(idOf(identity), await (step.isNew ? send() : contention.repairing(api, kind, identity, send)));
    this.#unwritten.delete(step);
    this.applied++;
  }

  /**
   * If it is the add-on's own webhook that has stopped the pass, drops or mends it ahead of its turn. The webhook may be
   * keeping the inventory from being written too, so only listed objects are touched. Resolves with whether any was.
   */
  async #clearWebhookBehind(error: unknown): Promise<boolean> {
    const listed = this.#recorded.objects.filter(({ borrowed }) => !borrowed);
    const webhook = await webhookBehind(this.target, listed, error);
    if (!webhook) return false;
    await this.applySet.confirm();
    if (!this.#wanted.has(idOf(webhook))) {
      const { left } = await this.#remove([webhook]);
      return left === undefined;
    }
    const [before, ids] = [this.applied, new Set(listed.map(idOf))];
    const steps = [...this.#unwritten].filter(({ desired }) => ids.has(idOf(desired.identity)));
    await writeAround(webhook, steps, (step) => this.#write(step));
    return this.applied > before;
  }

  async #prune(): Promise<void> {
    const stale = [...this.#entries.values()].filter((entry) => !this.#wanted.has(idOf(entry)));
    if (stale.length === 0) return;
    const { target } = this;
    await this.applySet.confirm();
    const leaving = stale.map((entry) => ({ ...entry, pruning: true }));
    for (const entry of leaving) this.#entries.set(idOf(entry), entry);
    await this.#record();
    const { left, successorOf } = await this.#remove(leaving);
    this.left = left;
    for (const entry of leaving) this.#entries.delete(idOf(entry));
    await this.#record({ whole: true });
    enqueueAdopters(target, leaving, successorOf);
    // An autoscaler may have been among them.
    if (this.#recorded.objects.some(({ scaled }) => scaled)) target.enqueue(target.addon);
  }

  async #remove(leaving: readonly Entry[]): Promise<{ left: string | undefined; successorOf: SuccessorOf }> {
    const { target, applySet } = this;
    const adopterOf = await target.context.adopters.beforePruning(applySet.revision);
    const successorOf = await successorsFor(target, leaving, adopterOf);
    const left = await removeObjects(target, {
      leaving,
      staying: [...this.#entries.values()].filter((entry) => this.#wanted.has(idOf(entry))),
      kept: this.#kept,
      mayHaveRecord: applySet.mayHaveRecord,
      isUninstall: false,
      use: useBy(applySet.manifests),
      successorOf,
      recordKept: (kept) => {
        this.#kept = kept;
        for (const entry of kept) this.#entries.delete(idOf(entry));
        return this.#record();
      },
    });
    return { left, successorOf };
  }

  async #record({ whole = this.#isRepair } = {}): Promise<void> {
    const { revision, source } = this.applySet;
    const inventory: Inventory = {
      version: 1,
      ...(whole && { revision, appliedAt: this.#appliedAt }),
      source,
      executor: this.target.executor,
      releaseRevision: this.applySet.options?.releaseRevision,
      objects: [...this.#entries.values()],
      ...(this.#kept.length > 0 && { kept: [...this.#kept] }),
    };
    if (isSame(inventory, this.#recorded)) return;
    await this.applySet.confirm();
    await this.target.inventory.write(inventory);
    this.#recorded = inventory;
  }
}
