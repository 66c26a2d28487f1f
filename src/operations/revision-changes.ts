import { setImmediate as nextTurn } from 'node:timers/promises';
import { sharedIn } from '../domain/addon/configs.js';
import { Selection, viewOf } from '../domain/addon/selection.js';
import { followsPlacements, pruningRulesOf } from '../domain/addon/spec.js';
import { renderedConfigsOf } from '../domain/install/pinned-labels.js';
import { isHosted } from '../domain/install/progress.js';
import { RenderError } from '../domain/manifest.js';
import { MANUAL } from '../domain/rollout/desired-revision.js';
import { areSame, configsIn, type HistoryEntry, historyOf } from '../domain/rollout/history.js';
import { configsAt } from '../domain/rollout/input-log.js';
import type { Move } from '../domain/rollout/undo-target.js';
import type { KubeApi } from '../kube/api.js';
import { isSame } from '../resources/compare.js';
import { isDeleting, keyOf } from '../resources/meta.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import type { ManagedCluster } from '../resources/ocm/cluster.js';
import { fingerprintOf, isSource, type Pinned } from '../resources/ocm/references.js';
import { systemClock } from '../system/clock.js';
import { grouped } from '../system/grouped.js';
import { childOf } from '../system/signals.js';
import { describeConfig } from './addon-report.js';
import { type Contents, NOTHING, type Rendered } from './contents.js';
import { type ChangeReport, type Effect, excerpts, isRemoval, type ObjectChange, shared } from './effects.js';
import { type InstallsView, readInstallsView } from './hub-view.js';
import { joined, outcomeOf, whyHeldBetween } from './outcome.js';
import { outlineOf } from './outline.js';
import { decisionsIn, lastGoodEntryFor } from './planning.js';
import { renderRunning, runningConfigsOf } from './running.js';

export const CHANGE_LIMITS = {
  /** That are rendered, and for how long. */
  clusters: 200,
  ms: 15_000,
  groups: 20,
  /** Of one group. The objects that go are all listed. */
  objects: 200,
  fields: 200,
  /** Characters of a path or a value. */
  text: 400,
};

/** For each Placement of `to`. */
export function movesBetween(from: HistoryEntry, to: HistoryEntry): Move[] {
  return to.courses.flatMap(({ placements, configs }) =>
    placements.map((placement) => ({ placement, from: configsIn(from, placement) ?? [], to: configs })),
  );
}

export interface ChangeRequest {
  readonly addon: Addon;
  /** `from` is empty for a first install. */
  readonly moves: readonly Move[];
  /**
   * `now-to` compares what each cluster has with what it would get, as a promotion or an undo needs. `from-to` compares the
   * two revisions. `from-now` gives what each cluster has been given since the first.
   */
  readonly compare: 'now-to' | 'from-to' | 'from-now';
  /** Just this one. */
  readonly cluster?: string | undefined;
  /** In place of the usual limit on time. */
  readonly withinMs?: number | undefined;
  /**
   * For a reader on whose behalf the revisions are read. Where a config is not theirs to see, they get an outline. Where a
   * Secret's values go into the objects, they get nothing.
   */
  readonly maySee?: ((config: Pinned) => Promise<boolean>) | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** One cluster's way. */
interface Step {
  readonly cluster: ManagedCluster;
  readonly install: Install | undefined;
  readonly placement: string;
  readonly before: readonly Pinned[];
  readonly after: readonly Pinned[];
}

function configsOn(revision: readonly Pinned[], install: Install | undefined, isReturn = false): readonly Pinned[] {
  return install && revision.length > 0 ? configsAt(revision, install, isReturn) : sharedIn(revision);
}

/** Tells which Placement governs a cluster. */
function placementLookupIn(view: InstallsView, addon: Addon): (cluster: string) => string | undefined {
  const selection = new Selection(addon, (key) => {
    const placement = view.placements.get(key);
    return viewOf(placement, placement && decisionsIn(view, placement));
  });
  return (cluster) => {
    const install = view.installs.get(keyOf({ namespace: cluster, name: addon.metadata.name }));
    return followsPlacements(addon) ? selection.claimsOn(cluster, install).at(-1) : install && MANUAL;
  };
}

function stepsIn(view: InstallsView, { addon, moves, compare, cluster: only }: ChangeRequest): Step[] {
  const placementOf = placementLookupIn(view, addon);
  const byPlacement = new Map(moves.map((move) => [move.placement, move]));
  const newest = historyOf(addon).at(-1)?.courses ?? [];
  const isEarlier = ({ to }: Move): boolean => !newest.some(({ configs }) => areSame(configs, to));
  const returning = new Set(compare === 'now-to' ? moves.filter(isEarlier) : []);
  return [...view.clusters].flatMap(([name, cluster]) => {
    const install = view.installs.get(keyOf({ namespace: name, name: addon.metadata.name }));
    if ((only ?? name) !== name || (install && (isDeleting(install) || isHosted(install)))) return [];
    const placement = placementOf(name);
    const move = placement === undefined ? undefined : byPlacement.get(placement);
    if (!move) return [];
    const before = compare === 'now-to' ? runningConfigsOf(install) : configsOn(move.from, install);
    const after =
      compare === 'from-now' ? renderedConfigsOf(install) : configsOn(move.to, install, returning.has(move));
    return after.length > 0 ? [{ cluster, install, placement: move.placement, before, after }] : [];
  });
}

/** One of each sort of cluster comes first, so that a limit leaves out those that are likeliest to repeat another. */
function variedFirst(steps: readonly Step[], addon: Addon): Step[] {
  const sortOf = ({ before, after, cluster }: Step): string =>
    JSON.stringify([
      [before, after].map((configs) => configs.map(({ hash }) => hash)),
      pruningRulesOf(addon, cluster),
      cluster.status?.version?.kubernetes,
    ]);
  return [...grouped(steps, sortOf).values()]
    .flatMap((alike) => alike.map((step, rank) => ({ step, rank })))
    .sort((a, b) => a.rank - b.rank)
    .map(({ step }) => step);
}

function withinLimits(all: readonly ObjectChange[]): Pick<Effect, 'objects' | 'note'> {
  const { text } = CHANGE_LIMITS;
  const listed = [...all.filter((each) => !isRemoval(each)).slice(0, CHANGE_LIMITS.objects), ...all.filter(isRemoval)];
  // Each object has its share, so that one large CRD does not hide a Deployment's image.
  const share = Math.ceil(CHANGE_LIMITS.fields / listed.filter(({ fields }) => fields.length > 0).length);
  const objects = listed.map((change) => ({
    ...change,
    fields: change.fields.slice(0, share).map(({ path, from, to }) => {
      const [was, is] = excerpts(from ?? '', to ?? '', text);
      return { path: path.slice(0, text), from: from && was, to: to && is };
    }),
  }));
  const fieldsIn = (changes: readonly ObjectChange[]): number => changes.flatMap(({ fields }) => fields).length;
  const [moreObjects, moreFields] = [all.length - objects.length, fieldsIn(listed) - fieldsIn(objects)];
  const rest = joined(
    moreObjects > 0 && `${moreObjects} of the objects`,
    moreFields > 0 && `${moreFields} of the fields`,
  );
  return { objects, note: rest && `for its size, this leaves out ${rest}` };
}

const needsSecrets = ({ namespace }: Contents): string => `the right to get secrets in the namespace ${namespace}`;

function whyUnknown({ before, after }: Step, contents: Contents): string {
  const configs = `it gets ${sharedIn(after).map(describeConfig).join(', ')}`;
  if (![...before, ...after].some(isSource)) return `${configs}, which Troupe does not render`;
  return contents.revisions.isForbidden
    ? `${configs}. To compare the objects, you need ${needsSecrets(contents)}`
    : `${configs}. The objects cannot be compared, because the hub does not have the content of both revisions`;
}

/** Nothing comes back if the objects come out the same. */
async function effectOf(step: Step, request: ChangeRequest, contents: Contents): Promise<Effect | undefined> {
  const { addon, compare, maySee, signal } = request;
  const { cluster, before, after } = step;
  const is = before.length === 0 ? 'gain' : 'change';
  const subject = { addon: addon.metadata.name, cluster: cluster.metadata.name, is } as const;
  const unknown = (note: string): Effect => ({ ...subject, objects: undefined, note });
  const seen = { side: 'what it gets', isOpen: true };
  async function render(configs: readonly Pinned[]): Promise<Rendered | undefined> {
    for (const config of configs) seen.isOpen &&= (await maySee?.(config)) ?? true;
    return contents.render(subject.addon, configs, cluster, signal);
  }
  const renderFormer = (): Promise<Rendered | undefined> =>
    compare === 'now-to' ? renderRunning({ ...step, addon }, render) : render(before);
  try {
    const next = await render(after);
    seen.side = 'what it had before';
    const former = is === 'gain' ? NOTHING : await renderFormer();
    if (!next || !former) return unknown(whyUnknown(step, contents));
    if (maySee && (next.redact ?? former.redact)) {
      return unknown(`values from a Secret go into its objects. To compare them, you need ${needsSecrets(contents)}`);
    }
    const { objects, commands, note } = outcomeOf(former, next, pruningRulesOf(addon, cluster));
    if (objects.length === 0 && note === undefined) return undefined;
    const visible = seen.isOpen ? objects : outlineOf(objects, [former, next]);
    const shown = withinLimits(visible);
    return {
      ...subject,
      objects: shown.objects,
      ...(seen.isOpen ? { commands } : { isOutline: !isSame(visible, objects) }),
      held: compare === 'now-to' ? whyHeldBetween(former, next) : undefined,
      note: joined(note, shown.note),
    };
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    const why = seen.isOpen ? `: ${error.message}` : `. To see why, you need ${needsSecrets(contents)}`;
    return unknown(`${seen.side} cannot be rendered${why}`);
  }
}

/** Which clusters change, and how. It has no value of a Secret. */
export async function changesIn(view: InstallsView, request: ChangeRequest, contents: Contents): Promise<ChangeReport> {
  const all = stepsIn(view, request);
  const moving = all.filter(({ before, after }) => fingerprintOf(before) !== fingerprintOf(after));
  const steps = variedFirst(moving, request.addon);
  const effects: Effect[] = [];
  let compared = 0;
  const deadline = childOf(request.signal);
  const cancel = systemClock.after(request.withinMs ?? CHANGE_LIMITS.ms, () => deadline.abort());
  contents.learn(view);
  try {
    // One at a time, and with pauses, because the process may have other work.
    for (const step of steps.slice(0, CHANGE_LIMITS.clusters)) {
      await nextTurn();
      deadline.signal.throwIfAborted();
      const effect = await effectOf(step, { ...request, signal: deadline.signal }, contents);
      if (effect) effects.push(effect);
      compared++;
    }
  } catch (error) {
    if (request.signal?.aborted === true || error !== deadline.signal.reason) throw error;
  } finally {
    cancel();
    deadline.abort();
  }
  const removes = ({ objects }: Effect): number => Number(objects?.some(isRemoval) ?? false);
  const byName = effects.toSorted((a, b) => (a.cluster < b.cluster ? -1 : 1));
  const groups = shared(byName).sort((a, b) => removes(b) - removes(a));
  const omitted = [
    ...groups.slice(CHANGE_LIMITS.groups).flatMap(({ clusters }) => clusters),
    ...steps.slice(compared).map(({ cluster }) => cluster.metadata.name),
  ].sort();
  const unchanged = all.length - steps.length + compared - effects.length;
  return { groups: groups.slice(0, CHANGE_LIMITS.groups), omitted, unchanged };
}

/** The same, for a caller that has not read the hub. */
export async function revisionChanges(api: KubeApi, request: ChangeRequest, contents: Contents): Promise<ChangeReport> {
  const named = request.moves.flatMap(({ from, to }) => [...from, ...to]);
  return changesIn(await readInstallsView(api, request.addon.metadata.name, named, request.cluster), request, contents);
}

/** What one cluster has been given since the revision `since`, which is the last that was good in its Placement. */
export async function changesSinceGood(
  view: InstallsView,
  request: Omit<ChangeRequest, 'moves' | 'compare'> & { readonly cluster: string },
  contents: Contents,
): Promise<ChangeReport & { readonly since: number | undefined }> {
  const good = lastGoodEntryFor(request.addon, placementLookupIn(view, request.addon)(request.cluster) ?? MANUAL);
  const moves = good ? movesBetween(good, good) : [];
  return { ...(await changesIn(view, { ...request, moves, compare: 'from-now' }, contents)), since: good?.revision };
}
