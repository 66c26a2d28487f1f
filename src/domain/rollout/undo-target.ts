import { isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import {
  areSame,
  configsIn,
  hasEndedWell,
  type History,
  type HistoryEntry,
  historyOf,
  lastGoodIn,
  lastRevisionWith,
} from './history.js';
import { isGood, type RolloutRecord, rolloutRecordsOf } from './record.js';
import { type Entered, stageRecordsOf } from './stage-record.js';
import { placementNamedIn, placementNameIn } from './stages.js';
import {
  cancels,
  formerUndoConfigsFor,
  type Undo,
  undoConfigsFor,
  undoFollowedIn,
  undoOn,
  undosOf,
  undoTextOf,
} from './undo.js';

// Turns what someone asks for into the annotation, from the add-on's records alone.

export interface UndoRequest {
  readonly toRevision?: number | undefined;
  /** `NAME` or `NAMESPACE/NAME`. */
  readonly placement?: string | undefined;
}

/** What one Placement runs, and what it would run. */
export interface Move {
  readonly placement: string;
  readonly from: readonly Pinned[];
  readonly to: readonly Pinned[];
}

interface Refusal {
  readonly is: 'refused' | 'unknown-revision';
  readonly why: string;
}

/** The revisions between which an undo would go, or why it is refused. */
export type UndoTarget =
  | Refusal
  | {
      readonly is: 'allowed';
      readonly from: number;
      readonly to: number;
      /** What is asked for. Each stage may have a last good revision of its own, and `to` is then the first one's. */
      readonly undos: readonly Undo[];
      /** The whole annotation, or null to remove it. */
      readonly annotation: string | null;
      readonly moves: readonly Move[];
    };

/** The revision that a Placement is meant to run, before any undo. */
interface Position extends Entered {
  readonly placement: string;
  readonly isBehind: boolean;
  readonly record: RolloutRecord | undefined;
}

const refused = (why: string): Refusal => ({ is: 'refused', why });

/** What the status says is wrong with the spec. Such a spec gets no revision, so the newest one is from before it. */
export function whyInvalid({ status }: Addon): string | undefined {
  const conditions = [status, ...(status?.installProgressions ?? [])].flatMap((each) => each?.conditions ?? []);
  return conditions.find(({ reason }) => reason === 'Invalid')?.message;
}

/** The edit that someone wants undone may have made no revision. Going back would then downgrade a healthy fleet. */
function whyNothingToUndo(addon: Addon, revision: number): Refusal | undefined {
  const { name, generation = 0 } = addon.metadata;
  const [unchanged, further] = [`nothing has changed since revision ${revision}`, 'name a revision to go further back'];
  if (whyInvalid(addon)) return refused(`the spec of ${name} is invalid, so ${unchanged}. Fix the spec, or ${further}`);
  return (addon.status?.observedGeneration ?? generation) < generation
    ? refused(`no replica has reported on the newest spec of ${name}, and ${unchanged}. Try again, or ${further}`)
    : undefined;
}

function positionsOf(addon: Addon, newest: HistoryEntry): Position[] {
  return newest.courses.flatMap(({ placements, configs }) =>
    placements.map((placement) => {
      const { entered, wait } = stageRecordsOf(addon).get(placement) ?? {};
      const behind = wait && entered;
      const record = rolloutRecordsOf(addon).get(placement);
      return { placement, record, isBehind: Boolean(behind), ...(behind ?? { revision: newest.revision, configs }) };
    }),
  );
}

function backOf(position: Position, undo: Undo | undefined, history: History): Pinned[] | undefined {
  const { placement, configs, isBehind } = position;
  return isBehind
    ? formerUndoConfigsFor(undo, placement, position, history)
    : undoConfigsFor(undo, { placement, configs, problem: undefined }, history);
}

function moveOf(position: Position, undo: Undo | undefined, history: History): Move | undefined {
  const { placement, revision, configs, record, isBehind } = position;
  const from = record?.rejected ? record.good : configs;
  const staysBack = !undoFollowedIn(record) || (isBehind && !cancels(undo, revision));
  const to = backOf(position, undo, history) ?? (staysBack ? from : configs);
  return areSame(from, to) ? undefined : { placement, from, to };
}

/** The newest earlier revision that was good in this Placement, whatever became of it in the others. */
function lastGoodFor({ placement, revision, configs, record }: Position, history: History): number | undefined {
  const earlier = history.filter(
    (entry) => entry.revision < revision && !areSame(configsIn(entry, placement) ?? configs, configs),
  );
  const recorded = isGood(record, configs) ? record?.probation?.previous : record?.good;
  return (
    lastRevisionWith(earlier, placement, recorded ?? []) ??
    earlier.findLast((entry) => hasEndedWell(entry) && entry.undoneTo === undefined)?.revision
  );
}

const choiceIn = (history: History): string => `choose one of ${history.map(({ revision }) => revision).join(', ')}`;

function undoOfOne(addon: Addon, position: Position, toRevision: number | undefined): Undo | Refusal {
  const { placement, revision: from, configs, record, isBehind } = position;
  const [history, name] = [historyOf(addon), placementNameIn(addon, placement)];
  const isAtRest = toRevision === undefined && isGood(record, configs) && !record?.rejected;
  const refusal = isAtRest && whyNothingToUndo(addon, from);
  if (refusal) return refusal;
  const to = toRevision ?? undoFollowedIn(record)?.to ?? lastGoodFor(position, history);
  if (to === undefined) {
    return refused(`no earlier revision was rolled out to the end on ${name}: ${choiceIn(history)}`);
  }
  if (isBehind && to > from) return refused(`revision ${to} has not entered the stage ${name}, which has ${from}`);
  const undo = { from, to, placement };
  if (to === from || backOf(position, undo, history) || moveOf(position, undo, history)) return undo;
  return refused(`revision ${to} has no other configs for ${name} than revision ${from}`);
}

function undoOfAll(
  addon: Addon,
  newest: HistoryEntry,
  { to, standing }: { to?: number | undefined; standing: readonly Undo[] },
): Undo | Refusal {
  const [history, from] = [historyOf(addon), newest.revision];
  const isAtRest = to === undefined && hasEndedWell(newest) && newest.undoneTo === undefined;
  const refusal = isAtRest && whyNothingToUndo(addon, from);
  if (refusal) return refusal;
  const inForce = standing.findLast((undo) => undo.from === from && undo.placement === undefined);
  const target = to ?? inForce?.to ?? lastGoodIn(history)?.revision;
  if (target !== undefined) return { from, to: target };
  return refused(`no earlier revision of ${addon.metadata.name} was rolled out to the end: ${choiceIn(history)}`);
}

/** While a stage waits for the newest revision, an undo that names nothing is for the stages that it has changed. */
function undosOfEntered(addon: Addon, positions: readonly Position[], newest: number): (Undo | Refusal)[] {
  const hasChanged = ({ placement, isBehind }: Position): boolean =>
    !isBehind && stageRecordsOf(addon).get(placement)?.entered?.revision === newest;
  const undos = positions.filter(hasChanged).map((position) => undoOfOne(addon, position, undefined));
  if (undos.length > 0) return undos;
  return [refused(`revision ${newest} of ${addon.metadata.name} has entered no stage: name a Placement or a revision`)];
}

function undosFor(
  addon: Addon,
  { toRevision, placement }: UndoRequest,
  { newest, positions, standing }: { newest: HistoryEntry; positions: readonly Position[]; standing: readonly Undo[] },
): (Undo | Refusal)[] {
  if (placement === undefined) {
    const isMidway = toRevision === undefined && positions.some(({ isBehind }) => isBehind);
    const isUndone = standing.some((undo) => undo.from === newest.revision && undo.placement === undefined);
    return isMidway && !isUndone
      ? undosOfEntered(addon, positions, newest.revision)
      : [undoOfAll(addon, newest, { to: toRevision, standing })];
  }
  const { value: key, problem = '' } = checked(() => placementNamedIn(addon, placement, 'placement'));
  const position = positions.find((each) => each.placement === key);
  if (!position) return [refused(key ? `no revision has reached ${placement} yet` : problem)];
  return [undoOfOne(addon, position, toRevision)];
}

/** An undo of all Placements replaces every other. */
function withUndo(standing: readonly Undo[], undo: Undo, positions: readonly Position[]): Undo[] {
  const others = undo.placement ? standing.filter(({ placement }) => placement !== undo.placement) : [];
  if (undo.from !== undo.to) {
    const last = undo.placement && undoOn(standing, undo.placement);
    return last && undoTextOf(last) === undoTextOf(undo) ? [...standing] : [...others, undo];
  }
  const isBehind = positions.some((each) => each.placement === undo.placement && each.isBehind);
  return isBehind || others.some(({ placement }) => !placement) ? [...others, undo] : others;
}

/** Without `toRevision` it leads to the last good revision, and an undo that is in force stays as it is. */
export function undoTargetOf(addon: Addon, request: UndoRequest = {}): UndoTarget {
  const [{ name }, { toRevision }] = [addon.metadata, request];
  const history = historyOf(addon);
  const newest = history.at(-1);
  if (isDeleting(addon)) return refused(`the add-on ${name} is being deleted`);
  if (!newest || history.length === 1) return refused(`the add-on ${name} has no earlier revision`);
  if (toRevision !== undefined && !history.some(({ revision }) => revision === toRevision)) {
    return { is: 'unknown-revision', why: `the add-on ${name} has no revision ${toRevision}: ${choiceIn(history)}` };
  }
  const [positions, { value: standing = [] }] = [positionsOf(addon, newest), checked(() => undosOf(addon, history))];
  const found = undosFor(addon, request, { newest, positions, standing });
  const refusal = found.find((each) => 'is' in each);
  if (refusal) return refusal;

  const undos = found.filter((each) => 'to' in each);
  const all = undos.reduce((list, undo) => withUndo(list, undo, positions), standing);
  const moves = positions
    .filter(({ placement }) => undoOn(undos, placement))
    .flatMap((position) => moveOf(position, undoOn(all, position.placement), history) ?? []);
  const [{ from, to } = { from: newest.revision, to: newest.revision }] = undos;
  return { is: 'allowed', from, to, undos, annotation: all.map(undoTextOf).join(', ') || null, moves };
}
