import pLimit from 'p-limit';
import { z } from 'zod';
import { hasCode } from '../../resources/api.js';
import { ADOPT, REPLACE } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import { messageOf } from '../../system/errors.js';
import { CRD, describe, groupKindOf, idOf, type Manifest, NAMESPACE } from '../templates/manifest.js';
import { withLiveValues } from './field-paths.js';
import { ensureNamespace, type Entry, type Inventory, InventoryFile } from './inventory.js';
import { memberKind, type Observed } from './live.js';
import { byStage, CUSTOM_STAGE, isVerdict, type Parcel, parcelOf, reasonOf, stageOf } from './parcels.js';
import { removeObjects } from './remove.js';
import { conflict, invalid, type Site, waiting } from './site.js';

const CONCURRENCY = 4;
const TRIES = 3;
const specOnly = z.object({ spec: z.looseObject({}) });

export interface Shipment {
  readonly revision: string;
  readonly manifests: readonly Manifest[];
  readonly spec: WorkSpec;
  /** Namespaces that are made if they are missing, and never deleted. */
  readonly namespaces: readonly string[];
  readonly adopt: boolean;
  readonly rollback: boolean;
  /** Called once, before the first write. It throws if the hub does not want this shipment. */
  readonly confirm: () => Promise<void>;
}

interface Step {
  readonly parcel: Parcel;
  readonly live: Observed | undefined;
  /** Whether the manifest differs from the one last applied, as opposed to the object having drifted. */
  readonly isNew: boolean;
}

/** Whether the object is as Troupe last left it. */
export function isIntact(entry: Entry, live: Observed | undefined): boolean {
  if (!live) return false;
  return (
    Boolean(entry.borrowed) ||
    (live.metadata.uid === entry.uid && (Boolean(entry.fixed) || live.fields === entry.fields))
  );
}

/** Runs them all, and only then throws the first failure, so that no write is left in flight. */
async function forEach<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(CONCURRENCY);
  const running = items.map((item) => limit(work, item));
  await Promise.allSettled(running);
  return Promise.all(running);
}

/** One pass that brings a member to a revision: record, apply, prune, record. It writes only what differs. */
export class Application {
  readonly #entries: Map<string, Entry>;
  readonly #wanted = new Set<string>();
  #confirmed: Promise<void> | undefined;
  /** How many objects it has written. */
  applied = 0;

  constructor(
    private readonly site: Site,
    private readonly shipment: Shipment,
    private readonly before: Inventory,
  ) {
    this.#entries = new Map(before.objects.map((entry) => [idOf(entry), entry]));
  }

  async run(): Promise<void> {
    const { site, shipment } = this;
    try {
      // Custom kinds may not be served until what comes before them is there.
      const phaseOf = (manifest: Manifest): number =>
        stageOf(manifest) === 0 ? 0 : stageOf(manifest) < CUSTOM_STAGE ? 1 : 2;
      for (const phase of byStage(shipment.manifests, phaseOf)) await this.#applyPhase(phase);
      const stale = [...this.#entries.values()].filter((entry) => !this.#wanted.has(idOf(entry)));
      if (stale.length > 0) {
        await this.#record(undefined);
        await removeObjects(site, stale, (entry) => this.#entries.delete(idOf(entry)));
      }
      await this.#record(shipment.revision);
    } catch (error) {
      // What did get applied is recorded, so that the next try need not apply it again.
      if (this.applied > 0) await this.#record(this.#unfinished).catch(() => undefined);
      throw error;
    } finally {
      for (const id of this.#wanted) if (site.claims.get(id) === site.addon) site.claims.delete(id);
    }
  }

  /** A repair leaves the member at its revision. Any other pass leaves it between two until it is done. */
  get #unfinished(): string | undefined {
    return this.before.revision === this.shipment.revision ? this.before.revision : undefined;
  }

  async #record(revision: string | undefined): Promise<void> {
    const inventory: Inventory = { version: 1, revision, objects: [...this.#entries.values()] };
    if (JSON.stringify(inventory) === JSON.stringify(await this.site.inventory.read())) return;
    await this.#confirm();
    await this.site.inventory.write(inventory);
  }

  #confirm(): Promise<void> {
    return (this.#confirmed ??= this.shipment.confirm());
  }

  async #applyPhase(manifests: readonly Manifest[]): Promise<void> {
    const parcels: Parcel[] = [];
    for (const manifest of manifests) parcels.push(await this.#wrap(manifest));
    const planned = await forEach(parcels, (parcel) => this.#plan(parcel));
    const steps = planned.filter((each) => 'parcel' in each);
    for (const each of planned) if (!('parcel' in each)) this.#entries.set(idOf(each), each);
    if (steps.length === 0) return;

    await this.#confirm();
    const needed = new Set(steps.flatMap(({ parcel, live }) => (live ? [] : [parcel.identity.namespace])));
    for (const name of this.shipment.namespaces) if (needed.has(name)) await ensureNamespace(this.site.api, name);
    // Half an upgrade is worse than none, so what is running changes only if the server would take all of it.
    if (steps.length > 1 && steps.some(({ live, isNew }) => live && isNew))
      await forEach(steps, (step) => this.#rehearse(step));
    for (const { parcel, live, isNew } of steps) {
      const id = idOf(parcel.identity);
      if (isNew || !live)
        this.#entries.set(id, {
          ...parcel.identity,
          uid: live && this.#entries.get(id)?.uid,
          orphan: parcel.orphan || undefined,
        });
    }
    await this.#record(this.#unfinished);
    for (const stage of byStage(steps, ({ parcel }) => stageOf(parcel.identity)))
      await forEach(stage, (step) => this.#apply(step));
  }

  async #wrap(manifest: Manifest): Promise<Parcel> {
    const { api, claims, addon } = this.site;
    const kind = await api.discover(manifest.apiVersion, manifest.kind);
    if (!kind)
      throw waiting(
        `${manifest.kind} ${manifest.metadata.name}: the cluster does not serve ${manifest.kind} in ${manifest.apiVersion}`,
      );
    const parcel = parcelOf(manifest, kind, this.shipment.spec, this.site);
    const id = idOf(parcel.identity);
    if ((claims.get(id) ?? addon) !== addon)
      throw waiting(`${describe(parcel.identity)} is being applied by the add-on ${claims.get(id) ?? ''}`);
    claims.set(id, addon);
    this.#wanted.add(id);
    return parcel;
  }

  /** Resolves with what to apply or, if that is nothing, with what the inventory should say of the object. */
  async #plan(parcel: Parcel): Promise<Step | Entry> {
    const { identity, kind, hash, strategy } = parcel;
    if (strategy === 'read-only') return { ...identity, borrowed: true };
    const entry = this.#entries.get(idOf(identity));
    const live = await this.site.live.get(kind, identity);
    const isNew = entry?.hash !== hash;
    if (!live) return { parcel, live, isNew };
    if (isDeleting(live)) throw waiting(`${describe(identity)} is being deleted, and will be applied when it is gone`);

    if (!this.#owns(entry, live)) {
      if (groupKindOf(identity) === NAMESPACE || strategy === 'create-only')
        return { ...identity, borrowed: true, fixed: true };
      await this.#assertMayTake(parcel, live);
      return { parcel, live, isNew: true };
    }
    const keepsNewerCrd = groupKindOf(identity) === CRD && (this.shipment.rollback || (!isNew && entry.fixed));
    const fixed = strategy === 'create-only' || keepsNewerCrd;
    if (!fixed && (isNew || !isIntact({ ...entry, fixed: false }, live))) return { parcel, live, isNew };
    const marks = { orphan: parcel.orphan || undefined, fixed: fixed || undefined };
    return { ...identity, uid: live.metadata.uid, hash, fields: live.fields, ...marks };
  }

  #owns(entry: Entry | undefined, live: Observed): boolean {
    return live.addon === this.site.addon || (live.metadata.uid === entry?.uid && live.addon === undefined);
  }

  async #assertMayTake({ identity }: Parcel, { addon, cluster }: Observed): Promise<void> {
    if (addon && cluster) {
      const { objects } = await new InventoryFile(this.site.api, cluster, addon).read();
      if (objects.some((entry) => idOf(entry) === idOf(identity)))
        throw conflict(`${describe(identity)} belongs to the add-on ${addon}`);
    }
    if (!this.shipment.adopt) {
      throw conflict(
        `${describe(identity)} already exists and is not this add-on's. To take it over, annotate the add-on ${ADOPT}: "true"`,
      );
    }
  }

  /** The manifest, less what others are entitled to decide. */
  async #draft({ parcel, isNew }: Step, live: Observed | undefined): Promise<Manifest> {
    if (!live) return parcel.manifest;
    let draft = parcel.manifest;
    const ignored = parcel.ignored.filter(({ untilChanged }) => !(untilChanged && isNew));
    const object = ignored.length > 0 && (await this.site.api.get(memberKind(parcel.kind), parcel.identity));
    for (const { path } of object ? ignored : []) draft = withLiveValues(draft, object, path) as Manifest;
    const spec = live.scaled ? specOnly.safeParse(draft).data?.spec : undefined;
    return spec ? { ...draft, spec: { ...spec, replicas: undefined } } : draft;
  }

  async #rehearse(step: Step): Promise<void> {
    try {
      await this.site.api.rehearse(step.parcel.kind, await this.#draft(step, step.live));
    } catch (error) {
      // Other refusals may be for want of something that this same pass will make.
      if (
        isVerdict(error) &&
        !hasCode(error, 404) &&
        !error.message.includes('not found') &&
        !this.#replaces(step, error)
      )
        throw this.#refusal(step, error);
    }
  }

  async #apply(step: Step): Promise<void> {
    const { api, live: objects } = this.site;
    const { kind, identity, hash, orphan, strategy } = step.parcel;
    let { live } = step;
    for (let tries = 1; ; tries++) {
      try {
        const applied = objects.wrote(kind, await api.apply(memberKind(kind), await this.#draft(step, live), live));
        const marks = { orphan: orphan || undefined, fixed: strategy === 'create-only' || undefined };
        this.#entries.set(idOf(identity), {
          ...identity,
          uid: applied.metadata.uid,
          hash,
          fields: applied.fields,
          ...marks,
        });
        this.applied++;
        return;
      } catch (error) {
        if (live && this.#replaces(step, error)) await api.remove(kind, live);
        else if (!hasCode(error, 409)) throw this.#refusal(step, error);
        const fresh = await objects.read(kind, identity);
        // An object that changed hands meanwhile has to be judged again from the start.
        if (tries === TRIES || (fresh && (isDeleting(fresh) || fresh.metadata.uid !== live?.metadata.uid))) {
          throw waiting(`${describe(identity)} is changing: ${messageOf(error).slice(0, 200)}`);
        }
        live = fresh;
      }
    }
  }

  #replaces({ parcel }: Step, error: unknown): boolean {
    return (
      parcel.manifest.metadata.annotations?.[REPLACE] === 'true' &&
      isImmutability(error) &&
      stageOf(parcel.identity) > 0
    );
  }

  #refusal({ parcel }: Step, error: unknown): unknown {
    if (!isVerdict(error))
      return hasCode(error, 404, 500)
        ? waiting(`${describe(parcel.identity)}: ${reasonOf(error as Error, parcel)}`)
        : error;
    const hint = isImmutability(error)
      ? `. To have it deleted and made again, annotate the manifest ${REPLACE}: "true"`
      : '';
    return invalid(`${describe(parcel.identity)} was refused: ${reasonOf(error, parcel)}${hint}`);
  }
}

function isImmutability(error: unknown): boolean {
  return (
    hasCode(error, 422) && /immutable|cannot change|may not change|updates to statefulset spec/i.test(messageOf(error))
  );
}
