import { causeOf, notesOn } from '../../domain/rollout/history.js';
import { placementNameIn } from '../../domain/rollout/stages.js';
import { type PastRevision, readAddon, revisionsOf } from '../../operations/addon-controls.js';
import { describeConfig } from '../../operations/addon-report.js';
import { pauseAddon, resumeAddon } from '../../operations/pausing.js';
import { examples } from '../../resources/examples.js';
import type { Values } from '../flags.js';
import { ageOf, type Cell, type Column, type Format, isForPrograms, plain, remark, show, table } from '../output.js';
import type { PAUSE, RESUME, SHOW } from './flags.js';
import { open } from './session.js';
import { subjectOf } from './views.js';

export async function pause(flags: Values<typeof PAUSE>, name: string): Promise<void> {
  const { placement } = flags;
  const result = await pauseAddon((await open(flags)).writer, name, { placement });
  const said = result.changed ? 'is paused: nothing is installed, upgraded, repaired or removed' : 'was paused already';
  await show(flags.output, result, () => [`${subjectOf(name, placement)} ${said}.`]);
}

export async function resume(flags: Values<typeof RESUME>, name: string): Promise<void> {
  const { placement, expectRevision: revision } = flags;
  const result = await resumeAddon((await open(flags)).writer, name, { placement, expected: { revision } });
  const said = result.changed ? 'is resumed' : 'was not paused';
  await show(flags.output, result, () => [`${subjectOf(name, placement)} ${said}.`]);
}

function outcomeCell({ outcome, undoneTo, undoneIn, wanted }: PastRevision): Cell {
  const words = {
    started: 'Started',
    halted: 'Halted',
    'rolled-back': 'RolledBack',
    partial: 'Partial',
    completed: 'Completed',
  };
  // Each Placement may have gone back to another revision.
  const where = undoneIn.length > 0 ? `in ${examples(undoneIn)}` : `to ${undoneTo ?? ''}`;
  if (undoneTo !== undefined) return { text: `${words[outcome]}, undone ${where}`, tone: 'bad' };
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

/** A cause or a name is too long for a column, so each has a line below the table. */
export function historyLines(
  revisions: readonly PastRevision[],
  format: Format,
  nameOf: (placement: string) => string,
): string[] {
  const approvalsOf = ({ approvals = [] }: PastRevision): string[] =>
    approvals.map(({ placement, by, at }) => `Approved for ${nameOf(placement)}${by ? ` by ${by}` : ''}, at ${at}`);
  const notes = revisions.flatMap((each) =>
    [...approvalsOf(each), ...notesOn(each)].map((note) => plain(`Revision ${each.revision}: ${note}`)),
  );
  return [...table(revisions, HISTORY_COLUMNS, format), ...(notes.length > 0 ? ['', ...notes] : [])];
}

export async function history(flags: Values<typeof SHOW>, name: string): Promise<void> {
  const addon = await readAddon((await open(flags)).reader, name);
  const revisions = revisionsOf(addon);
  const nameOf = (placement: string): string => placementNameIn(addon, placement);
  if (revisions.length === 0 && !isForPrograms(flags.output)) remark(`${name} has no revisions yet.`);
  else await show(flags.output, revisions, () => historyLines(revisions, flags.output, nameOf));
}
