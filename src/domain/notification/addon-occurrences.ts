import { HELD_REMOVAL } from '../../resources/marks.js';
import { memoized } from '../../resources/memoized.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { sharedIn } from '../addon/configs.js';
import { STALLED } from '../addon/status.js';
import { sentences } from '../install/cause.js';
import { whyHeld } from '../removal/held.js';
import { MANUAL, progressionFor } from '../rollout/desired-revision.js';
import { areSame, causeOf, configsIn, hasEndedWell, type HistoryEntry, historyOf } from '../rollout/history.js';
import { rolloutRecordsOf } from '../rollout/record.js';
import { stageRecordsOf } from '../rollout/stage-record.js';
import { placementNameIn } from '../rollout/stages.js';
import { undoTargetOf } from '../rollout/undo-target.js';
import { undoFollowedIn } from '../rollout/undo.js';
import { idOf, type Occurrence } from './occurrence.js';

// Nothing here reads the add-on's own conditions, which OCM's CRDs do not have.

/** A Placement's name is whatever the add-on's spec says, and people paste the command into a shell. */
const PLAIN_NAME = /^[a-z0-9][a-z0-9./-]*$/;

/** The revision that a Placement is meant to run. */
interface Position {
  readonly placement: string;
  readonly entry: HistoryEntry;
  /** That entry, and those right before it that have the same configs for this Placement. Oldest first. */
  readonly run: readonly HistoryEntry[];
  /** What the newest revision has for it, even if that has not entered. */
  readonly asked: readonly Pinned[];
}

const about = ({ metadata: { name, uid } }: Addon, id: string): Pick<Occurrence, 'id' | 'topic' | 'addon' | 'uid'> => ({
  id,
  topic: id,
  addon: name,
  uid,
});

/** It has no uid, so that an add-on which is restored from a backup does not repeat its history. */
const revisionId = (addon: Addon, { revision, at }: HistoryEntry, ...what: string[]): string =>
  idOf(addon.metadata.name, revision, at, ...what);

const rollout = (verb: string, addon: Addon): string => `troupe rollout ${verb} ${addon.metadata.name}`;

function commandOn(addon: Addon, placement: string, verb: string, flag: string): string {
  if (placement === MANUAL) return rollout(verb, addon);
  const name = placementNameIn(addon, placement);
  return PLAIN_NAME.test(name) ? `${rollout(verb, addon)} ${flag} ${name}` : rollout('status', addon);
}

function changeIn(entry: HistoryEntry): string | undefined {
  const cause = causeOf(entry);
  return cause && `The change: ${cause}`;
}

function positionsOf(addon: Addon): Position[] {
  const history = historyOf(addon);
  return (history.at(-1)?.courses ?? []).flatMap(({ placements, configs: asked }) =>
    placements.flatMap((placement) => {
      const { wait, entered } = stageRecordsOf(addon).get(placement) ?? {};
      const last = wait ? history.findIndex(({ revision }) => revision === entered?.revision) : history.length - 1;
      const entry = history[last];
      if (!entry) return [];
      const configs = configsIn(entry, placement) ?? [];
      const differs = (each: HistoryEntry, at: number): boolean =>
        at < last && !areSame(configsIn(each, placement) ?? [], configs);
      return { placement, entry, asked, run: history.slice(history.findLastIndex(differs) + 1, last + 1) };
    }),
  );
}

interface Stall {
  readonly reason: string;
  readonly message: string;
}

function stallAt(addon: Addon, { placement, entry, asked }: Position): Stall | undefined {
  if (placement === MANUAL) {
    const { failure, outcome } = entry;
    return failure && outcome === 'halted' ? { ...failure, message: `Halted, because ${failure.message}` } : undefined;
  }
  const progression = progressionFor(addon, placement);
  // The history is written before the status, which until then is about the revision before.
  const isCurrent = entry.outcome !== 'started' && areSame(pinnedIn(progression?.configReferences), sharedIn(asked));
  return isCurrent ? progression?.conditions?.find(({ type }) => type === STALLED) : undefined;
}

function failureAt(addon: Addon, position: Position): Occurrence | undefined {
  const { placement, entry, run } = position;
  const record = rolloutRecordsOf(addon).get(placement);
  if (undoFollowedIn(record)) return undefined;
  const told = (what: string, cause: string): Omit<Occurrence, 'reasons' | 'command'> => ({
    ...about(addon, revisionId(addon, run[0] ?? entry, placement, what)),
    covers: run.map((each) => revisionId(addon, each, 'failed')),
    placement: placement === MANUAL ? undefined : placement,
    revision: entry.revision,
    cause: sentences(cause, changeIn(entry)),
  });
  if (record?.rejected) {
    const { attempt, measurement = '', why, cause } = record.rejected;
    const message = sentences(`Rolled back to the last good revision, because ${why}`, cause);
    return { ...told(attempt + measurement, message), reasons: ['RolledBack'], command: rollout('history', addon) };
  }
  const stall = stallAt(addon, position);
  if (stall?.reason === 'ClusterOffline') {
    return { ...told(stall.reason, stall.message), reasons: ['Halted'], command: 'troupe cluster list' };
  }
  if (stall?.reason !== 'TooManyFailures') return undefined;
  const canUndo = undoTargetOf(addon, placement === MANUAL ? {} : { placement }).is === 'allowed';
  return {
    ...told(stall.reason, stall.message),
    reasons: ['TooManyFailures', 'Halted'],
    command: canUndo ? commandOn(addon, placement, 'undo', '--placement') : rollout('status', addon),
  };
}

/** How the revision ended. A failure counts here only once no Placement has that revision, or it would be told twice. */
function outcomeOf(addon: Addon, entry: HistoryEntry, positions: readonly Position[]): Occurrence | undefined {
  const { revision, outcome, failure, skipped, at } = entry;
  const common = { revision, past: { since: at }, command: rollout('history', addon) };
  if (hasEndedWell(entry)) {
    const cause = sentences(skipped ?? 'The rollout has ended well', changeIn(entry));
    return { ...about(addon, revisionId(addon, entry, 'completed')), ...common, reasons: ['Completed'], cause };
  }
  if (outcome === 'started' || !failure || positions.some(({ run }) => run.includes(entry))) return undefined;
  const halted =
    failure.reason === 'TooManyFailures' ? (['TooManyFailures', 'Halted'] as const) : (['Halted'] as const);
  const [reasons, how] = outcome === 'halted' ? [halted, 'Halted'] : [['RolledBack'] as const, 'Rolled back'];
  const cause = sentences(`${how}, because ${failure.message}`, changeIn(entry), 'A newer revision has replaced it');
  return { ...about(addon, revisionId(addon, entry, 'failed')), ...common, reasons, cause };
}

function approvalsAwaitedBy(addon: Addon): Occurrence[] {
  const newest = historyOf(addon).at(-1);
  return [...stageRecordsOf(addon)].flatMap(([placement, { wait }]): Occurrence[] => {
    if (!newest || wait?.is !== 'approval') return [];
    return [
      {
        ...about(addon, revisionId(addon, newest, placement, wait.id)),
        ...{ reasons: ['AwaitingApproval'], placement, revision: newest.revision },
        topic: `approval ${addon.metadata.name} ${placement}`,
        cause: sentences(`It enters the stage once someone approves ${wait.id}`, changeIn(newest)),
        command: commandOn(addon, placement, 'promote', '--to'),
      },
    ];
  });
}

function holdOf(addon: Addon): Occurrence | undefined {
  const [{ name }, hold] = [addon.metadata, annotationOf(addon, HELD_REMOVAL)];
  if (!hold) return undefined;
  return {
    ...about(addon, idOf(name, hold)),
    reasons: ['RemovalHeld'],
    topic: `hold ${name}`,
    cause: `It is held, because ${whyHeld(addon)}. The hold's id is ${hold}`,
    command: `troupe approve ${name}`,
  };
}

/** What has happened to the add-on, as far as it still says. */
export const occurrencesOfAddon = memoized((addon: Addon): readonly Occurrence[] => {
  const positions = positionsOf(addon);
  const outcomes = historyOf(addon).map((entry) => outcomeOf(addon, entry, positions));
  const open = isDeleting(addon)
    ? []
    : [...positions.map((each) => failureAt(addon, each)), ...approvalsAwaitedBy(addon)];
  return [...outcomes, ...open, holdOf(addon)].filter((each) => each !== undefined);
});
