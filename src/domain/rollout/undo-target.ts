import { isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { checked } from '../../resources/selectors.js';
import { hasEndedWell, type History, type HistoryEntry, historyOf, lastGoodIn } from './history.js';
import { isGood } from './record.js';
import { placementNamedIn, placementNameIn, stagesOf } from './stages.js';
import { type Undo, undoFollowedIn, undoOn, undosOf, undoTextOf } from './undo.js';
import { configsAfter, lastGoodFor, type Move, moveOf, type Position, positionsOf } from './undo-position.js';

export type { Move };

// Turns what someone asks for into the annotation.

export interface UndoRequest {
  readonly toRevision?: number | undefined;
  /** `NAME` or `NAMESPACE/NAME`. */
  readonly placement?: string | undefined;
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

/** What the add-on has recorded. */
interface Records {
  readonly addon: Addon;
  readonly history: History;
  readonly newest: HistoryEntry;
  readonly positions: readonly Position[];
  /** Those in the annotation. */
  readonly undos: readonly Undo[];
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

const choiceIn = (history: History): string => `choose one of ${history.map(({ revision }) => revision).join(', ')}`;

/** Stages follow in order, so one whose undo was taken back out of turn would stay where it is, and move later unannounced. */
function whyOutOfTurn({ addon, history, positions, undos }: Records, position: Position): Refusal | undefined {
  const isUndone = (each: Position): boolean => !!configsAfter(each, undoOn(undos, each.placement), history);
  const order = checked(() => stagesOf(addon)).value?.map(({ placement }) => placement) ?? [];
  const earlier = order
    .slice(0, Math.max(0, order.indexOf(position.placement)))
    .flatMap((key) => positions.find(({ placement }) => placement === key) ?? [])
    .find((each) => each.reached <= position.reached && isUndone(each));
  if (!earlier || !isUndone(position)) return undefined;
  const [name, first] = [position, earlier].map(({ placement }) => placementNameIn(addon, placement));
  const problem = `revision ${position.revision} cannot enter ${name} again while the stage ${first} is undone`;
  return refused(`${problem}: take that undo back first`);
}

function undoOfOne(records: Records, position: Position, toRevision?: number): Undo | Refusal {
  const { addon, history } = records;
  const { placement, revision: from, configs, record, reached } = position;
  const name = placementNameIn(addon, placement);
  const isAtRest = toRevision === undefined && isGood(record, configs) && !record?.rejected;
  const refusal = isAtRest && whyNothingToUndo(addon, from);
  if (refusal) return refusal;
  const to = toRevision ?? undoFollowedIn(record)?.to ?? lastGoodFor(position, history);
  if (to === undefined) {
    const others = history.filter(({ revision }) => revision <= reached && revision !== from);
    const choice = others.length > 0 ? `: ${choiceIn(others)}` : '';
    return refused(`no earlier revision was rolled out to the end on ${name}${choice}`);
  }
  const undo = { from, to, placement };
  if (to === from) return whyOutOfTurn(records, position) ?? undo;
  if (to > reached) {
    return refused(`revision ${to} has not entered the stage ${name}, which has ${reached || 'none'}`);
  }
  if (configsAfter(position, undo, history) ?? moveOf(position, undo, history)) return undo;
  return refused(`revision ${to} has no other configs for ${name} than revision ${from}`);
}

/** The undo of the newest revision on all Placements, if the annotation has one. */
const undoOfNewestIn = ({ undos, newest }: Records): Undo | undefined =>
  undos.findLast(({ from, placement }) => from === newest.revision && placement === undefined);

function undoOfAll(records: Records, toRevision: number | undefined): Undo | Refusal {
  const { addon, history, newest } = records;
  const isAtRest = toRevision === undefined && hasEndedWell(newest) && newest.undoneTo === undefined;
  const refusal = isAtRest && whyNothingToUndo(addon, newest.revision);
  if (refusal) return refusal;
  const to = toRevision ?? undoOfNewestIn(records)?.to ?? lastGoodIn(history)?.revision;
  if (to !== undefined) return { from: newest.revision, to };
  return refused(`no earlier revision of ${addon.metadata.name} was rolled out to the end: ${choiceIn(history)}`);
}

/** For the stages that the newest revision has entered, or had begun in before they were stages. */
function undosOfEntered(records: Records): (Undo | Refusal)[] {
  const { addon, newest, positions } = records;
  const changed = positions.filter(({ stage, reached }) =>
    stage?.entered ? reached === newest.revision : reached > 0,
  );
  if (changed.length > 0) return changed.map((position) => undoOfOne(records, position));
  const subject = `revision ${newest.revision} of ${addon.metadata.name}`;
  return [refused(`${subject} has entered no stage: name a Placement or a revision`)];
}

function undosFor(records: Records, { toRevision, placement }: UndoRequest): (Undo | Refusal)[] {
  const { addon, positions } = records;
  if (placement === undefined) {
    const isMidway = positions.some(({ stage }) => stage?.wait) && !undoOfNewestIn(records);
    return isMidway && toRevision === undefined ? undosOfEntered(records) : [undoOfAll(records, toRevision)];
  }
  const { value: key, problem = '' } = checked(() => placementNamedIn(addon, placement, 'placement'));
  const position = positions.find((each) => each.placement === key);
  if (!position) return [refused(key ? `no revision has reached ${placement} yet` : problem)];
  return [undoOfOne(records, position, toRevision)];
}

/** The annotation's entries with one more request. One for all Placements replaces every other. */
function withUndo(undos: readonly Undo[], undo: Undo, positions: readonly Position[]): readonly Undo[] {
  const { placement, from, to } = undo;
  if (placement === undefined) return from === to ? [] : [undo];
  const others = undos.filter((each) => each.placement !== placement);
  if (from !== to) {
    const inForce = undoOn(undos, placement);
    return inForce && undoTextOf(inForce) === undoTextOf(undo) ? undos : [...others, undo];
  }
  // Removing its entry is enough, unless it would then fall under an undo of all, or stay undone because it waits.
  const isBehind = positions.some((each) => each.placement === placement && each.isBehind);
  return isBehind || undoOn(others, placement) ? [...others, undo] : others;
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
  const positions = positionsOf(addon, history);
  const before: readonly Undo[] = checked(() => undosOf(addon, history)).value ?? [];
  const found = undosFor({ addon, history, newest, positions, undos: before }, request);
  const refusal = found.find((each) => 'is' in each);
  if (refusal) return refusal;

  const undos = found.filter((each) => 'to' in each);
  const all = undos.reduce((list, undo) => withUndo(list, undo, positions), before);
  const moves = positions
    .filter(({ placement }) => undoOn(undos, placement))
    .flatMap((position) => moveOf(position, undoOn(all, position.placement), history) ?? []);
  const [{ from, to } = { from: newest.revision, to: newest.revision }] = undos;
  return { is: 'allowed', from, to, undos, annotation: all.map(undoTextOf).join(', ') || null, moves };
}
