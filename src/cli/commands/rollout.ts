import { setTimeout as sleep } from 'node:timers/promises';
import { causeOf, configsIn, historyOf, notesOn } from '../../domain/rollout/history.js';
import type { KubeApi } from '../../kube/api.js';
import {
  type PastRevision,
  readAddon,
  revisionsOf,
  type Undone,
  undoRollout,
} from '../../operations/addon-controls.js';
import { describeConfig } from '../../operations/addon-report.js';
import { pauseAddon, resumeAddon } from '../../operations/pausing.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { ageOf, type Cell, type Column, type Format, isForPrograms, plain, remark, show, table } from '../output.js';
import type { RESUME, SHOW, UNDO } from './flags.js';
import { open } from './session.js';
import { advice } from './views.js';

const POLL_MS = 200;

export async function pause(flags: Values<typeof SHOW>, name: string): Promise<void> {
  const result = await pauseAddon((await open(flags)).writer, name);
  const said = result.changed ? 'is paused: nothing is installed, upgraded, repaired or removed' : 'was paused already';
  await show(flags.output, result, () => [`${name} ${said}.`]);
}

export async function resume(flags: Values<typeof RESUME>, name: string): Promise<void> {
  const result = await resumeAddon((await open(flags)).writer, name, { expected: { revision: flags.expectRevision } });
  await show(flags.output, result, () => [`${name} ${result.changed ? 'is resumed' : 'was not paused'}.`]);
}

/** Why the controller is not following the undo, if it is not. It notes in the history when it does. */
async function whyNotFollowed(hub: KubeApi, undone: Undone, timeoutMs: number): Promise<string | undefined> {
  const { addon, from, to } = undone;
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline;) {
    await sleep(POLL_MS);
    const history = historyOf(await readAddon(hub, addon));
    const [newest, target] = [history.at(-1), history.find(({ revision }) => revision === to)];
    if ((newest?.undoneTo ?? from) === to) return undefined;
    if (newest?.revision !== from) return `the add-on has moved on to revision ${newest?.revision ?? 0} meanwhile`;
    const placements = newest.courses.flatMap((group) => group.placements);
    if (target && !placements.some((each) => configsIn(target, each))) {
      return `revision ${to} had none of today's Placements`;
    }
  }
  return 'no replica has taken it up yet. It stays in force, and troupe doctor says whether one is running';
}

function undoLines({ addon, from, to, changed, paused }: Undone): string[] {
  const said = changed ? `is returning from revision ${from} to ${to}` : `was undone to revision ${to} already`;
  const outcome =
    from === to
      ? [`${addon} follows its spec${changed ? ' again' : ''}, which asks for revision ${from}.`]
      : [`${addon} ${said}.`, 'This holds while the same configs are applied again, and ends when they change.'];
  const resuming = paused ? [`troupe rollout resume ${addon}    # it is paused, so nothing moves until then`] : [];
  return [...outcome, ...advice([...resuming, `troupe rollout status ${addon}`])];
}

export async function undo(flags: Values<typeof UNDO>, name: string): Promise<ExitCode> {
  const { reader, writer } = await open(flags);
  const result = await undoRollout(writer, name, { toRevision: flags.toRevision }, { revision: flags.expectRevision });
  const problem = await whyNotFollowed(reader, result, flags.requestTimeout);
  if (problem) remark(`The undo of ${name} to revision ${result.to} is recorded, but ${problem}.`);
  else await show(flags.output, result, () => undoLines(result));
  return problem ? EXIT.no : EXIT.ok;
}

function outcomeCell({ outcome, undoneTo, wanted }: PastRevision): Cell {
  const words = {
    started: 'Started',
    halted: 'Halted',
    'rolled-back': 'RolledBack',
    partial: 'Partial',
    completed: 'Completed',
  };
  if (undoneTo !== undefined) return { text: `${words[outcome]}, undone to ${undoneTo}`, tone: 'bad' };
  if (outcome === 'started') return wanted ? words.started : 'Superseded';
  if (outcome === 'partial') return { text: words.partial, tone: 'warn' };
  return { text: words[outcome], tone: outcome === 'completed' ? 'good' : 'bad' };
}

function configsCell({ courses }: PastRevision): Cell {
  const label = (placements: readonly string[]): string => (courses.length > 1 ? `${placements.join()}: ` : '');
  return courses
    .map(({ placements, configs }) => label(placements) + configs.map(describeConfig).join(', '))
    .join('; ');
}

const HISTORY_COLUMNS: readonly Column<PastRevision>[] = [
  { title: 'REVISION', cell: ({ revision, wanted }) => (wanted ? `${revision} (spec)` : revision) },
  { title: 'AGE', cell: ({ at }) => ageOf(at) },
  { title: 'OUTCOME', cell: outcomeCell },
  { title: 'CONFIGS', cell: configsCell },
  { title: 'CHANGE-CAUSE', cell: causeOf },
];

/** A cause is too long for a column, so each has a line below the table. */
export function historyLines(revisions: readonly PastRevision[], format: Format): string[] {
  const notes = revisions.flatMap((each) => notesOn(each).map((note) => plain(`Revision ${each.revision}: ${note}`)));
  return [...table(revisions, HISTORY_COLUMNS, format), ...(notes.length > 0 ? ['', ...notes] : [])];
}

export async function history(flags: Values<typeof SHOW>, name: string): Promise<void> {
  const revisions = revisionsOf(await readAddon((await open(flags)).reader, name));
  if (revisions.length === 0 && !isForPrograms(flags.output)) remark(`${name} has no revisions yet.`);
  else await show(flags.output, revisions, () => historyLines(revisions, flags.output));
}
