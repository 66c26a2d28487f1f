import { Crds, Namespaces } from '../../resources/core.js';
import { resourceNameOf } from '../../resources/kind.js';
import { isCleared, isPushed, selectionNoteOf } from '../../resources/marks.js';
import { isDeleting, mapChanges, refOf } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { PLACEMENT_LABEL, PlacementDecisions, Placements } from '../../resources/ocm/placement.js';
import { TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import { readDecisions } from '../placement/decisions.js';
import { isSame } from '../shared/status.js';
import { fateOf, remembers, type Situation } from './fate.js';
import { type Candidate, judgeRemovals, type Ruling } from './guard.js';
import { isOffline } from './progress.js';
import type { Scene } from './scene.js';
import { type PlacementView, Selection, viewOf } from './selection.js';
import { isPaused } from './spec.js';

/** What the guard has decided about an unwanted install. */
export type Clearance =
  | { readonly is: 'pending' }
  | { readonly is: 'held'; readonly id: string }
  | { readonly is: 'cleared' }
  /** It is being deleted along with its CRD or its namespace, which is no request to uninstall. */
  | { readonly is: 'spared' };

interface Watched {
  readonly uid: string;
  /** When its grace began. Absent while its cluster is away. */
  since: number | undefined;
  allowed: boolean;
  clearance: Clearance;
}

function doubtAbout({ addon, selection, name, cluster }: Situation, install: Install): string | undefined {
  if (isDeleting(addon) || isDeleting(install)) return undefined;
  const note = selectionNoteOf(install);
  // Without a note, any missing Placement may be the one that selected it.
  const [lost] = note ? selection.claimsOn(name, install) : selection.missing;
  if (lost !== undefined) return `the Placement ${lost} is missing`;
  return note && cluster && !remembers(install, cluster)
    ? 'nothing has selected them since their ManagedClusters were restored or made again'
    : undefined;
}

/** Stands between "unwanted" and "removed": the grace, the hold, and an uncached read of the hub. */
export class Removals {
  readonly #watched = new Map<string, Watched>();

  constructor(
    private readonly scene: Scene,
    private readonly onChange: (cluster: string) => void,
  ) {}

  isWatching(cluster: string): boolean {
    return this.#watched.has(cluster);
  }

  clearanceOf(install: Install): Clearance {
    const watched = this.#watched.get(install.metadata.namespace ?? '');
    return watched?.uid === install.metadata.uid ? watched.clearance : { is: 'pending' };
  }

  /** It is wanted again, or not known to be unwanted, so a later removal starts from the beginning. */
  reprieve(cluster: string): boolean {
    return this.#watched.delete(cluster);
  }

  async review(addon: Addon): Promise<Outcome> {
    const { context, options, warnings, hub } = this.scene;
    const selection = this.scene.selectionOf(addon);
    // While decisions are incomplete nobody is known to be unwanted, and a standing hold is left as it is.
    if (selection.unsettled.length > 0 && !isDeleting(addon)) return settled;
    const unwanted = this.#track(addon, selection);
    const now = context.clock.now();
    const graceEnd = (cluster: string): number =>
      (this.#watched.get(cluster)?.since ?? Infinity) + options.guard.graceMs;
    const isDue = ({ name, install, cluster }: Situation): boolean =>
      !isPaused(addon) &&
      !isPaused(cluster) &&
      (isDeleting(addon) || (install !== undefined && isDeleting(install)) || graceEnd(name) <= now);

    const due = unwanted.filter((situation) => isDue(situation) && !this.#isDecided(situation.name));
    if (due.length > 0) await this.#confirm(addon, selection, due);
    const candidates = unwanted.flatMap((situation): Candidate[] => {
      const { name, install } = situation;
      if (!install || this.#isDecided(name) || this.#watched.get(name)?.allowed !== false) return [];
      return [
        { cluster: name, uid: install.metadata.uid, due: isDue(situation), doubt: doubtAbout(situation, install) },
      ];
    });
    const staying =
      this.scene.installs.values().filter((install) => !isCleared(install)).length -
      (unwanted.length - candidates.length);
    const ruling = judgeRemovals({ addon, candidates, installs: staying, settings: options.guard, now: Date.now() });
    const annotations = mapChanges(addon.metadata.annotations, ruling.annotations);
    if (annotations) await this.scene.amend(addon, { annotations });
    this.#enact(ruling, due);
    if (ruling.hold)
      await warnings.give({
        kind: hub.dialect.addons,
        object: addon,
        reason: 'RemovalHeld',
        message: ruling.hold.message,
      });

    const next = unwanted
      .map(({ name }) => graceEnd(name))
      .reduce((soonest, end) => (end > now ? Math.min(soonest, end) : soonest), Infinity);
    return next === Infinity ? settled : revisit(next - context.clock.now() + 1);
  }

  #isDecided(cluster: string): boolean {
    const is = this.#watched.get(cluster)?.clearance.is;
    return is === 'cleared' || is === 'spared';
  }

  #track(addon: Addon, selection: Selection): Situation[] {
    const situations = [...this.scene.installsByCluster().keys()].map((name) =>
      this.scene.situationOn(name, addon, selection),
    );
    const unwanted = situations.filter(
      (situation) => fateOf(situation) === 'unwanted' && situation.install && !isCleared(situation.install),
    );
    const before = new Map(this.#watched);
    this.#watched.clear();
    for (const { name, install, cluster } of unwanted) {
      const uid = install?.metadata.uid ?? '';
      const known = before.get(name);
      const watched: Watched =
        known?.uid === uid ? known : { uid, since: undefined, allowed: false, clearance: { is: 'pending' } };
      const isAway = cluster !== undefined && isPushed(cluster) && isOffline(cluster);
      watched.since = isAway ? undefined : (watched.since ?? this.scene.context.clock.now());
      this.#watched.set(name, watched);
    }
    return unwanted;
  }

  #enact({ allowed, hold }: Ruling, due: readonly Situation[]): void {
    const [mayGo, held, isDue] = [
      new Set(allowed.map(({ cluster }) => cluster)),
      new Set(hold?.clusters),
      new Set(due.map(({ name }) => name)),
    ];
    for (const [cluster, watched] of this.#watched) {
      if (this.#isDecided(cluster)) continue;
      watched.allowed ||= mayGo.has(cluster);
      const goes = watched.allowed && isDue.has(cluster);
      this.#decide(
        cluster,
        goes ? { is: 'cleared' } : hold && held.has(cluster) ? { is: 'held', id: hold.id } : { is: 'pending' },
      );
    }
  }

  #decide(cluster: string, clearance: Clearance): void {
    const watched = this.#watched.get(cluster);
    if (!watched || isSame(watched.clearance, clearance)) return;
    watched.clearance = clearance;
    this.onChange(cluster);
  }

  /** Mail and caches can be behind, so the hub itself must agree. Throws if it does not. */
  async #confirm(addon: Addon, selection: Selection, due: readonly Situation[]): Promise<void> {
    const { api, hub } = this.scene;
    const essence = (object: Addon | undefined): unknown => ({ ...object?.metadata, resourceVersion: undefined });
    if (!isSame(essence(await api.get(hub.dialect.addons, addon.metadata)), essence(addon)))
      throw new TryAgain('the add-on has changed');

    const crds = await Promise.all(
      [hub.dialect.addons, hub.dialect.installs].map((kind) => api.get(Crds, { name: resourceNameOf(kind) })),
    );
    const crdIsGoing = crds.some((crd) => !crd || isDeleting(crd));
    for (const { name, install } of due) {
      const namespace = !crdIsGoing && install && isDeleting(install) ? await api.get(Namespaces, { name }) : undefined;
      if (crdIsGoing || (namespace && isDeleting(namespace))) this.#decide(name, { is: 'spared' });
    }
    if (isDeleting(addon)) return;

    const views = new Map<string, PlacementView>();
    for (const key of selection.views.keys()) {
      const { namespace, name } = refOf(key);
      const placement = await api.get(Placements, { namespace, name });
      const decisions =
        placement && (await api.list(PlacementDecisions, { namespace, labelSelector: `${PLACEMENT_LABEL}=${name}` }));
      views.set(key, viewOf(placement, placement && decisions && readDecisions(placement, decisions)));
    }
    const fresh = new Selection(addon, (key) => views.get(key) ?? { is: 'unheard' });
    if (
      fresh.unsettled.length > 0 ||
      !isSame(fresh.missing, selection.missing) ||
      due.some(({ name }) => fresh.selects(name))
    ) {
      throw new TryAgain('the decisions have changed');
    }
  }
}
