import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { KindName } from '../../resources/kind.js';
import type { Stored } from '../../resources/meta.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import type { Hashes } from '../common/revisions.js';
import { digestOf, isSame } from '../common/status.js';
import { useBy } from '../removal/kept.js';
import { CRD, describe, groupKindOf, identityOf, idOf, type Manifest, NAMESPACE } from '../templates/manifest.js';
import { claim, rivalFor } from './claims.js';
import { concurrently } from './concurrently.js';
import { Denied } from './executor-api.js';
import { ensureNamespace, type Entry, type Inventory, type KeptEntry } from './inventory.js';
import { expireJobs } from './jobs.js';
import { takeBack } from './kept.js';
import { observe, type Observed } from './live.js';
import { type Parcel, parcelOf } from './parcels.js';
import { decide, type Decision, entryFor, listingOf, mayTakeData, type Step } from './plan.js';
import { enqueueAdopters, removeObjects } from './remove.js';
import { Halt, invalid, type Site, waiting } from './site.js';
import { byStage, isBuiltIn, STAGE, stageOf } from './stages.js';
import { successorsFor } from './successors.js';
import { rehearse, write } from './write.js';

/** How long a server may take to serve a CRD that has just been written, and to validate by its new schema. */
const CRD_SETTLING = { withinMs: 5000, pollMs: 100 };

const definition = z.object({ spec: z.object({ group: z.string(), names: z.object({ kind: z.string() }) }) });

/** What a chart's shipment has beyond a template's. */
interface ChartTerms {
  /** Goes into the inventory's digests, which could otherwise confirm a guess at a secret value. */
  readonly salt: string;
  /** The ids of the objects that are used as they are if someone else has them. */
  readonly shared: ReadonlySet<string>;
  /** The objects of a release that is being adopted. They are listed only once the member would take the shipment. */
  readonly inherited: readonly Entry[];
  /** By id, the version of each Secret whose generated values were read from the member. */
  readonly bases: ReadonlyMap<string, string | undefined>;
  /** Takes Helm's fields of an object, and resolves with the object if it is still there. */
  readonly takeOver: (kind: KindName, live: Stored) => Promise<Stored | undefined>;
}

export interface Shipment {
  readonly revision: string;
  /** What the manifests were rendered from. */
  readonly source: Hashes;
  readonly manifests: readonly Manifest[];
  readonly spec: WorkSpec;
  /** Namespaces that are made if they are missing, and never deleted. */
  readonly namespaces: readonly string[];
  readonly adopt: boolean;
  readonly rollback: boolean;
  readonly chart?: ChartTerms;
  /** Unless what the member has until now is known to have come from a template. */
  readonly mayFollowChart: boolean;
  /** Called once, before the first write. It throws if the hub does not want this shipment. */
  readonly confirm: () => Promise<void>;
}

/** The kinds that the CRDs among the manifests define, spelt as `groupKindOf` does. */
function kindsDefinedBy(manifests: readonly Manifest[]): Set<string> {
  const specs = manifests.flatMap((each) => (groupKindOf(each) === CRD && definition.safeParse(each).data?.spec) || []);
  return new Set(specs.map(({ group, names }) => `${names.kind}.${group}`));
}

const notServed = (manifest: Manifest): string =>
  `${describe(identityOf(manifest))}: the cluster does not serve ${manifest.kind} in ${manifest.apiVersion}`;

const intercepts = ({ parcel }: Step): boolean => stageOf(parcel.identity) === STAGE.interceptor;

/**
 * One pass that brings a member to a revision: plan, rehearse, record, write, prune, record.
 *
 * Guarantees: it writes only what differs; the inventory lists an object before it is written and until it is deleted,
 * wherever the pass is cut short; nothing is pruned unless every manifest has been applied.
 */
export class Application {
  readonly #entries: Map<string, Entry>;
  #kept: readonly KeptEntry[];
  readonly #wanted = new Set<string>();
  /** A repair leaves the member at its revision. Any other pass leaves it between two until it is done. */
  readonly #isRepair: boolean;
  #recorded: Inventory;
  #confirmed: Promise<void> | undefined;
  /** What keeps the pass from finishing, though the other objects need not wait for it. */
  #obstacle: Halt | undefined;
  #unsettled = { kinds: new Set<string>(), until: 0 };
  /** How many objects it has written. */
  applied = 0;
  /** What it could not prune, and why. */
  left: string | undefined;

  constructor(
    private readonly site: Site,
    private readonly shipment: Shipment,
    private readonly before: Inventory,
  ) {
    this.#entries = new Map(
      [...(shipment.chart?.inherited ?? []), ...before.objects].map((entry) => [idOf(entry), entry]),
    );
    this.#kept = before.kept ?? [];
    this.#isRepair = before.revision === shipment.revision;
    this.#recorded = before;
  }

  async run(): Promise<void> {
    try {
      await this.#applyAll();
      if (this.#obstacle) throw this.#obstacle;
      await this.#prune();
      await this.#record({ whole: true });
      await expireJobs(this.site, [...this.#entries.values()], () => this.#confirm());
    } catch (error) {
      // This only saves the next try from applying the same again, so the first failure is the one to report.
      if (this.applied > 0) await this.#record().catch(() => undefined);
      throw error;
    }
  }

  /** In place of `run`: throws if any object is in conflict, and applies only the `first` ones. */
  async begin(first: (manifest: Manifest) => boolean): Promise<void> {
    const { parcels } = await this.#wrap(this.shipment.manifests);
    for (const decision of await concurrently(parcels, (parcel) => this.#decide(parcel))) {
      if (decision.is === 'blocked' && decision.halt.state.is === 'refused') throw decision.halt;
    }
    await this.#writeAll(await this.#prepare(parcels.filter(({ manifest }) => first(manifest))));
    if (this.applied > 0) await this.#record();
  }

  async #applyAll(): Promise<void> {
    const { parcels, unserved } = await this.#wrap(this.shipment.manifests);
    const unknown = unserved.find(isBuiltIn);
    if (unknown) throw invalid(notServed(unknown));
    const steps = await this.#prepare(parcels);
    await this.#writeAll(steps.filter((step) => !intercepts(step)));

    const late = await this.#awaitKinds(unserved);
    await this.#writeAll(await this.#prepare(late));
    await this.#writeAll(steps.filter(intercepts));
  }

  async #wrap(manifests: readonly Manifest[]): Promise<{ parcels: Parcel[]; unserved: Manifest[] }> {
    const [parcels, unserved]: [Parcel[], Manifest[]] = [[], []];
    const misses = new Set<string>();
    for (const manifest of manifests) {
      const type = `${manifest.apiVersion} ${manifest.kind}`;
      const kind = misses.has(type) ? undefined : await this.site.api.discover(manifest.apiVersion, manifest.kind);
      if (!kind) {
        misses.add(type);
        unserved.push(manifest);
        continue;
      }
      const parcel = parcelOf(manifest, kind, this.shipment.spec, this.site);
      // Only now is it known which kinds have a namespace, and so which manifests name the same object.
      if (this.#wanted.has(idOf(parcel.identity))) throw invalid(`the template has ${describe(parcel.identity)} twice`);
      this.#wanted.add(idOf(parcel.identity));
      const { chart } = this.shipment;
      const basis = chart?.bases.get(idOf(parcel.identity));
      parcels.push(chart ? { ...parcel, basis, hash: digestOf([chart.salt, parcel.hash]) } : parcel);
    }
    return { parcels, unserved };
  }

  /** Wraps the manifests whose kinds have come to be served since the pass began. */
  async #awaitKinds(manifests: readonly Manifest[]): Promise<Parcel[]> {
    const defined = kindsDefinedBy(this.shipment.manifests);
    for (const manifest of manifests.filter((each) => defined.has(groupKindOf(each)))) {
      await this.#patiently(manifest, async () => {
        if (!(await this.site.api.discover(manifest.apiVersion, manifest.kind))) throw waiting(notServed(manifest));
      });
    }
    const { parcels, unserved } = await this.#wrap(manifests);
    // The add-on's own operator may be what installs this kind, so the rest goes ahead.
    if (unserved[0]) this.#obstacle ??= waiting(notServed(unserved[0]));
    return parcels;
  }

  /** Resolves with the writes to make, once the inventory lists their objects. */
  async #prepare(parcels: readonly Parcel[]): Promise<Step[]> {
    const decisions = await concurrently(parcels, (parcel) => this.#decide(parcel));
    for (const decision of decisions) if (decision.is === 'blocked') this.#meet(decision.halt);
    // The dry run comes first, so that an add-on which may not write takes nothing off another's record.
    const steps = await this.#accepted(decisions.filter((decision) => decision.is === 'write'));
    await this.#takeBack(parcels, decisions);
    for (const decision of decisions) {
      if (decision.is === 'keep') this.#entries.set(idOf(decision.entry), decision.entry);
    }
    if (steps.length > 0) await this.#list(steps);
    return steps;
  }

  /** The steps that may go ahead after their dry run. */
  async #accepted(steps: Step[]): Promise<Step[]> {
    if (steps.length === 0) return [];
    await this.#confirm();
    try {
      await this.#rehearse(steps);
      return steps;
    } catch (error) {
      this.#meet(error);
      return steps.filter(({ isNew }) => !isNew);
    }
  }

  async #decide(parcel: Parcel): Promise<Decision> {
    const { site, shipment } = this;
    const { kind, identity, strategy } = parcel;
    let live: Observed | undefined;
    try {
      if (strategy !== 'read-only') live = await site.live.get(kind, identity, site.addon);
    } catch (error) {
      if (error instanceof Denied) return { is: 'blocked', halt: error };
      throw error;
    }
    const [entry, rival] = [this.#entries.get(idOf(identity)), await rivalFor(site, identity, live)];
    return decide(parcel, {
      addon: site.addon,
      adopt: shipment.adopt,
      rollback: shipment.rollback,
      isShared: shipment.chart?.shared.has(idOf(identity)),
      entry,
      live,
      rival,
    });
  }

  /** Half an upgrade is worse than none, so an obstacle ends one. A repair mends all that it can. */
  #meet(error: unknown): void {
    if (!this.#isRepair || !(error instanceof Halt)) throw error;
    this.#obstacle ??= error;
  }

  /** If anything is running, or an executor may lack rights, nothing changes unless the server would take all of it. */
  async #rehearse(steps: readonly Step[]): Promise<void> {
    if (!this.site.executor && this.before.revision === undefined && !steps.some(({ live }) => live)) return;
    const changes = steps.filter(({ isNew }) => isNew);
    const redefined = kindsDefinedBy(steps.map(({ parcel }) => parcel.manifest));
    const made = steps.filter(({ parcel, live }) => !live && groupKindOf(parcel.identity) === NAMESPACE);
    const outlook = {
      newNamespaces: new Set([...made.map(({ parcel }) => parcel.identity.name), ...this.#namespacesToEnsure(steps)]),
      hasWebhooks: this.shipment.manifests.some(({ kind }) => kind.endsWith('WebhookConfiguration')),
    };
    // The server would judge these by a schema that is about to go.
    const judgeable = changes.filter(({ parcel }) => !redefined.has(groupKindOf(parcel.identity)));
    await concurrently(judgeable, (step) =>
      this.#patiently(step.parcel.manifest, () => rehearse(this.site, step, outlook)),
    );
  }

  /** Records the objects that are about to be written. An entry without a hash is applied again by the next pass. */
  async #list(steps: readonly Step[]): Promise<void> {
    const unlisted = steps
      .map(({ parcel }) => parcel.identity)
      .filter((identity) => {
        const entry = this.#entries.get(idOf(identity));
        return !entry || entry.borrowed;
      });
    await claim(this.site, unlisted, async () => {
      for (const { parcel, live, isNew } of steps) {
        const id = idOf(parcel.identity);
        const entry = this.#entries.get(id);
        // Until it has been written, a new object or a replacement is known only by its labels.
        const uid = live?.metadata.uid === entry?.uid && !parcel.replaceable ? entry?.uid : undefined;
        const hash = isNew ? undefined : entry?.hash;
        const isAsListed = !isNew && uid !== undefined;
        if (!isAsListed) this.#entries.set(id, { ...listingOf(parcel), uid, hash });
      }
      await this.#record();
    });
  }

  async #takeBack(parcels: readonly Parcel[], decisions: readonly Decision[]): Promise<void> {
    const isListed = ({ identity }: Parcel): boolean => this.#entries.has(idOf(identity));
    const taking = parcels.filter((parcel, i) => mayTakeData(parcel, decisions[i], isListed(parcel)));
    this.#kept = await takeBack(this.site, this.#kept, {
      wanted: parcels.map(({ manifest }) => manifest),
      taking: taking.map(({ manifest }) => manifest),
      wasInstalled: this.before.source !== undefined,
      confirm: () => this.#confirm(),
    });
  }

  /** The install namespaces in which something is to be made, unless they are known to be there. */
  #namespacesToEnsure(steps: readonly Step[]): string[] {
    const listed = (name: string): boolean => this.#wanted.has(idOf({ apiVersion: 'v1', kind: NAMESPACE, name }));
    return this.shipment.namespaces.filter((name) => {
      const inside = steps.filter(({ parcel }) => parcel.identity.namespace === name);
      return inside.length > 0 && inside.every(({ live }) => !live) && !listed(name);
    });
  }

  async #writeAll(steps: readonly Step[]): Promise<void> {
    for (const name of new Set(this.#namespacesToEnsure(steps))) await ensureNamespace(this.site, name);
    for (const stage of byStage(steps, ({ parcel }) => parcel.identity)) {
      await concurrently(stage, (step) => this.#write(step).catch((error: unknown) => this.#meet(error)));
      const kinds = kindsDefinedBy(stage.map(({ parcel }) => parcel.manifest));
      if (kinds.size > 0) this.#unsettled = { kinds, until: performance.now() + CRD_SETTLING.withinMs };
    }
  }

  async #write(planned: Step): Promise<void> {
    const { parcel, live } = planned;
    const taken = live?.byHelm ? await this.shipment.chart?.takeOver(parcel.kind, live) : undefined;
    const step = taken ? { ...planned, live: observe(parcel.kind, taken) } : planned;
    const written = await this.#patiently(parcel.manifest, () => write(this.site, step));
    this.#entries.set(idOf(parcel.identity), entryFor(parcel, written));
    this.applied++;
  }

  /** Tries again for a moment if the manifest's CRD has only just been written. */
  async #patiently<T>(manifest: Manifest, attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        const { kinds, until } = this.#unsettled;
        if (!(error instanceof Halt) || !kinds.has(groupKindOf(manifest)) || performance.now() > until) throw error;
        await sleep(CRD_SETTLING.pollMs);
      }
    }
  }

  async #prune(): Promise<void> {
    const entries = [...this.#entries.values()];
    const isWanted = (entry: Entry): boolean => this.#wanted.has(idOf(entry));
    const stale = entries.filter((entry) => !isWanted(entry));
    if (stale.length === 0) return;
    const { site, shipment } = this;
    await this.#confirm();
    const leaving = stale.map((entry) => ({ ...entry, pruning: true }));
    for (const entry of leaving) this.#entries.set(idOf(entry), entry);
    await this.#record();
    const adopterOf = await site.hub.adopters.beforePruning(site.hub.cluster, shipment.revision);
    const successorOf = await successorsFor(site, leaving, adopterOf);
    this.left = await removeObjects(site, {
      leaving,
      staying: entries.filter(isWanted),
      kept: this.#kept,
      mayBeChart: shipment.mayFollowChart,
      isUninstall: false,
      use: useBy(shipment.manifests),
      successorOf,
      recordKept: (kept) => {
        this.#kept = kept;
        for (const entry of kept) this.#entries.delete(idOf(entry));
        return this.#record();
      },
    });
    for (const entry of leaving) this.#entries.delete(idOf(entry));
    await this.#record({ whole: true });
    enqueueAdopters(site, leaving, successorOf);
  }

  async #record({ whole = this.#isRepair } = {}): Promise<void> {
    const { revision, source } = this.shipment;
    const inventory: Inventory = {
      version: 1,
      ...(whole && { revision }),
      source,
      executor: this.site.executor,
      objects: [...this.#entries.values()],
      ...(this.#kept.length > 0 && { kept: [...this.#kept] }),
    };
    if (isSame(inventory, this.#recorded)) return;
    await this.#confirm();
    await this.site.inventory.write(inventory);
    this.#recorded = inventory;
  }

  #confirm(): Promise<void> {
    return (this.#confirmed ??= this.shipment.confirm());
  }
}
