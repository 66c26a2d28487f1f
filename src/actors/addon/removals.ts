import pLimit from 'p-limit';
import { ignoring } from '../../resources/api.js';
import { conditionOf } from '../../resources/conditions.js';
import { HELD_REMOVAL, isCleared, isPushed } from '../../resources/marks.js';
import { annotationOf, isDeleting, mapChanges } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import { confirmUnwanted, vanishingCrd, vanishingNamespaces } from './confirmation.js';
import { doubtAbout, fateOf, type Situation } from './fate.js';
import { type Candidate, judgeRemovals, type Ruling } from './guard.js';
import { REMOVING } from './install-status.js';
import { isOffline } from './progress.js';
import type { Scene } from './scene.js';
import type { Selection } from './selection.js';
import { isPaused } from './spec.js';

/** No watch tells of it when a CRD or a namespace comes to wait for a deletion that is held or paused. */
const STALLED_DELETION_POLL_MS = 5000;
const DISOWN_CONCURRENCY = 32;

/** What the guard has decided about an unwanted install. */
export interface Clearance {
  /** `spared`: it is being deleted along with its CRD or its namespace, which is no request to uninstall. */
  readonly is: 'pending' | 'held' | 'cleared' | 'spared';
}

type Unwanted = Situation & { readonly install: Install };

interface Watched {
  readonly situation: Unwanted;
  /** When its grace ends. Never, while its cluster is away. */
  readonly graceEnd: number;
  /** The guard has let it go, and will not count it again. It may still have to wait until it is due. */
  allowed: boolean;
  clearance: Clearance['is'];
}

const isUnwanted = (situation: Situation): situation is Unwanted =>
  situation.install !== undefined && !isCleared(situation.install) && fateOf(situation) === 'unwanted';
const isOpen = ({ clearance }: Watched): boolean => clearance === 'pending' || clearance === 'held';
/** Someone has asked for it in so many words, so it gets no grace. */
const isDeleted = ({ situation: { addon, install } }: Watched): boolean => isDeleting(addon) || isDeleting(install);
const nameOf = ({ situation }: Watched): string => situation.name;

function isDue(watched: Watched, now: number): boolean {
  const { addon, cluster } = watched.situation;
  return !isPaused(addon) && !isPaused(cluster) && (isDeleted(watched) || watched.graceEnd <= now);
}

function candidateOf(watched: Watched, now: number): Candidate {
  const { situation } = watched;
  const { name, install } = situation;
  return { cluster: name, uid: install.metadata.uid, due: isDue(watched, now), doubt: doubtAbout(situation, install) };
}

/** What the hub records of the last ruling. It stands until the next, so that a restart rewrites no status. */
function recordedClearance(addon: Addon | undefined, install: Install): Clearance['is'] {
  return annotationOf(addon, HELD_REMOVAL) && conditionOf(install, REMOVING)?.reason === 'Held' ? 'held' : 'pending';
}

/** Stands between "unwanted" and "removed": the grace, the hold, and an uncached read of the hub. */
export class Removals {
  #watched = new Map<string, Watched>();

  constructor(
    private readonly scene: Scene,
    private readonly onChange: (cluster: string) => void,
  ) {}

  get isIdle(): boolean {
    return this.#watched.size === 0;
  }

  isWatching(cluster: string): boolean {
    return this.#watched.has(cluster);
  }

  clearanceOf(install: Install): Clearance {
    return { is: this.#watchedFor(install)?.clearance ?? recordedClearance(this.scene.addon, install) };
  }

  /** It is wanted again, or not known to be unwanted, so a later removal starts from the beginning. */
  reprieve(cluster: string): boolean {
    return this.#watched.delete(cluster);
  }

  async review(addon: Addon): Promise<Outcome> {
    const { context, options, warnings, hub, installs } = this.scene;
    const selection = this.scene.selectionOf(addon);
    // While decisions are incomplete nobody is known to be unwanted, and a standing hold is left as it is.
    if (!selection.isSettled && !isDeleting(addon)) return settled;
    // Everything below is judged at this instant, however long the hub takes to answer.
    const now = context.clock.now();
    const unwanted = this.#track(addon, selection, now);
    const wanted = installs.values().filter((install) => !isCleared(install)).length - unwanted.length;
    await this.#spare(addon, unwanted.filter(isOpen).filter(isDeleted));

    const open = unwanted.filter(isOpen);
    const candidates = open.filter(({ allowed }) => !allowed).map((watched) => candidateOf(watched, now));
    const fleet = wanted + candidates.length;
    const ruling = judgeRemovals({ addon, candidates, installs: fleet, settings: options.guard, now: Date.now() });
    const annotations = mapChanges(addon.metadata.annotations, ruling.annotations);
    const due = open.filter((watched) => isDue(watched, now));
    const acts = annotations !== undefined || ruling.allowed.length > 0 || due.some(({ allowed }) => allowed);
    if (acts) await confirmUnwanted(this.scene, addon, selection, due.map(nameOf));
    if (annotations) await this.scene.amend(addon, { annotations });
    this.#enact(ruling, open, now);
    if (ruling.hold) {
      const { message } = ruling.hold;
      await warnings.give({ kind: hub.dialect.addons, object: addon, reason: 'RemovalHeld', message });
    }

    const next = open
      .filter(isOpen)
      .map((watched) => (isDeleted(watched) ? now + STALLED_DELETION_POLL_MS : watched.graceEnd))
      .reduce((soonest, at) => (at > now ? Math.min(soonest, at) : soonest), Infinity);
    return next === Infinity ? settled : revisit(Math.max(0, next - context.clock.now()) + 1);
  }

  /** What was decided for another install of that name, or under another ManagedCluster, counts for nothing. */
  #watchedFor({ metadata: { namespace = '', uid } }: Install): Watched | undefined {
    const watched = this.#watched.get(namespace);
    const { install, cluster } = watched?.situation ?? {};
    const isSameCluster = cluster?.metadata.uid === this.scene.hub.clusters.get(namespace)?.metadata.uid;
    return install?.metadata.uid === uid && isSameCluster ? watched : undefined;
  }

  /** Starts the grace of each install that is newly unwanted, and forgets those that no longer are. */
  #track(addon: Addon, selection: Selection, now: number): Watched[] {
    const tracked = [...this.scene.installsByCluster().keys()]
      .map((name) => this.scene.situationOn(name, addon, selection))
      .filter(isUnwanted)
      .map((situation): Watched => {
        const { install, cluster } = situation;
        const { graceEnd = Infinity, allowed = false } = this.#watchedFor(install) ?? {};
        const isAway = cluster !== undefined && isPushed(cluster) && (isOffline(cluster) || isDeleting(cluster));
        return {
          situation,
          graceEnd: isAway ? Infinity : Math.min(graceEnd, now + this.scene.options.guard.graceMs),
          allowed,
          clearance: this.clearanceOf(install).is,
        };
      });
    this.#watched = new Map(tracked.map((watched) => [nameOf(watched), watched]));
    return tracked;
  }

  /** Lets go of the installs that were deleted only because a CRD or their namespace was. */
  async #spare(addon: Addon, deleted: readonly Watched[]): Promise<void> {
    if (deleted.length === 0) return;
    const { api, hub } = this.scene;
    if ((await vanishingCrd(api, [hub.dialect.addons, hub.dialect.installs])) !== undefined) {
      const limit = pLimit(DISOWN_CONCURRENCY);
      if (isDeleting(addon)) await Promise.all(deleted.map(({ situation }) => limit(() => this.#disown(situation))));
      for (const watched of deleted) this.#decide(watched, 'spared');
      return;
    }
    const terminating = deleted.filter(({ situation }) => isDeleting(situation.install));
    const vanishing = new Set(await vanishingNamespaces(api, terminating.map(nameOf)));
    for (const watched of terminating) if (vanishing.has(nameOf(watched))) this.#decide(watched, 'spared');
  }

  /** Does what `--cascade=orphan` would, so that the add-on can go and the garbage collector takes nothing with it. */
  async #disown({ addon, install }: Unwanted): Promise<void> {
    const { api, hub, installs } = this.scene;
    const ownerReferences = install.metadata.ownerReferences?.filter(({ uid }) => uid !== addon.metadata.uid);
    const orphan = await api
      .patch(hub.dialect.installs, install, { metadata: { ownerReferences } })
      .catch(ignoring(404));
    if (orphan) installs.learn(orphan);
  }

  #enact({ allowed, hold }: Ruling, open: readonly Watched[], now: number): void {
    const mayGo = new Set(allowed.map(({ cluster }) => cluster));
    const held = new Set(hold?.clusters);
    for (const watched of open) {
      watched.allowed ||= mayGo.has(nameOf(watched));
      if (watched.allowed && isDue(watched, now)) this.#decide(watched, 'cleared');
      else this.#decide(watched, held.has(nameOf(watched)) ? 'held' : 'pending');
    }
  }

  #decide(watched: Watched, clearance: Clearance['is']): void {
    if (watched.clearance === clearance) return;
    watched.clearance = clearance;
    this.onChange(nameOf(watched));
  }
}
