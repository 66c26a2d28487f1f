import { configsIn, historyOf } from '../../domain/rollout/history.js';
import { placementNameIn } from '../../domain/rollout/stages.js';
import { undoTargetOf } from '../../domain/rollout/undo-target.js';
import type { Undo } from '../../domain/rollout/undo.js';
import { allowedUndoOf, controlStateOf, readAddon, type Undone, undoRollout } from '../../operations/addon-controls.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { isForPrograms, print, remark, show } from '../output.js';
import { agreesTo, NOT_TAKEN_UP, previewLines, previewOf, verdictOn } from './confirmation.js';
import type { UNDO } from './flags.js';
import { open } from './session.js';
import { advice, rolloutCommand, subjectOf } from './views.js';

/** Whoever undoes is in a hurry, unless they only look. */
const PREVIEW_MS = 2500;

const scopeOf = (addon: Addon, { placement }: Undo): string =>
  subjectOf(addon.metadata.name, placement && placementNameIn(addon, placement));

function intentOf(addon: Addon, undo: Undo): string {
  const { from, to } = undo;
  const way = from === to ? `follow revision ${from}, with no undo` : `return from revision ${from} to ${to}`;
  return `${scopeOf(addon, undo)} would ${way}.`;
}

/** Whether each Placement's record says that it runs what the undo asks for, so that asking again would move nothing. */
function isFollowed(addon: Addon, { to, placement }: Undo): boolean {
  const target = undoTargetOf(addon, { toRevision: to, placement });
  return target.is === 'allowed' && target.moves.length === 0;
}

/** `revision` was the newest when the undo was made. Nothing comes back while the controller has yet to see it. */
function verdictOf(addon: Addon, { undos, to }: Undone, revision: number): { problem?: string } | undefined {
  const history = historyOf(addon);
  const [newest, target] = [history.at(-1), history.find((entry) => entry.revision === to)];
  const placements = newest?.courses.flatMap((group) => group.placements) ?? [];
  if (target && !placements.some((each) => configsIn(target, each))) {
    return { problem: `revision ${to} had none of today's Placements` };
  }
  if (undos.every((undo) => isFollowed(addon, undo))) return {};
  return newest?.revision === revision
    ? undefined
    : { problem: `the add-on has moved on to revision ${newest?.revision ?? 0} meanwhile` };
}

function outcomeLines(addon: Addon, { undos, changed, paused }: Undone, placement: string | undefined): string[] {
  const { name } = addon.metadata;
  const outcomes = undos.map((undo) => {
    const { from, to } = undo;
    const said = changed ? `is returning from revision ${from} to ${to}` : `was undone to revision ${to} already`;
    return `${scopeOf(addon, undo)} ${from === to ? `follows revision ${from}${changed ? ' again' : ''}` : said}.`;
  });
  const holds = undos.some(({ from, to }) => from !== to);
  const resuming = `${rolloutCommand('resume', name, placement)}    # it is paused, so nothing moves until then`;
  return [
    '',
    ...outcomes,
    ...(holds ? ['This holds while the same configs are applied again, and ends when they change.'] : []),
    ...advice([...(paused ? [resuming] : []), rolloutCommand('status', name, placement)]),
  ];
}

export async function undo(flags: Values<typeof UNDO>, name: string): Promise<ExitCode> {
  const { output, toRevision, placement, dryRun } = flags;
  const { reader, writer } = await open(flags);
  const addon = await readAddon(reader, name);
  const request = { toRevision, placement };
  const { from, to, undos, moves } = allowedUndoOf(addon, request, { revision: flags.expectRevision });
  const preview = await previewOf(reader, flags, { addon, moves, withinMs: dryRun ? undefined : PREVIEW_MS });
  const lines = [...undos.map((each) => intentOf(addon, each)), '', ...previewLines(preview, output)];
  if (dryRun) {
    await show(output, { addon: name, from, to, undos, ...preview }, () => lines);
    return EXIT.ok;
  }

  const asks = !flags.yes && process.stdin.isTTY && process.stdout.isTTY;
  if (asks || !isForPrograms(output)) print(lines);
  if (asks && !(await agreesTo('Undo?'))) {
    remark('Nothing was undone.');
    return EXIT.no;
  }
  const { uid, revision, undo: standing } = controlStateOf(addon);
  const result = await undoRollout(writer, name, { ...request, shown: undos }, { uid, revision, undo: standing });
  const verdict = await verdictOn(reader, name, flags.requestTimeout, (seen) => verdictOf(seen, result, revision));
  const problem = verdict ? verdict.problem : NOT_TAKEN_UP;
  if (problem) remark(`The undo of ${name} to revision ${result.to} is recorded, but ${problem}.`);
  else await show(output, { ...result, ...preview }, () => outcomeLines(addon, result, placement));
  return problem ? EXIT.no : EXIT.ok;
}
