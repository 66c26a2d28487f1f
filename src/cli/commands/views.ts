import { describeUnknown } from '../../domain/addon/annotations.js';
import { isFailing, type StateName } from '../../domain/reasons.js';
import type { AddonReport, InstallReport, Phase } from '../../operations/addon-report.js';
import {
  type ChangeReport,
  describeOmitted,
  type Effect,
  excerpts,
  isRemoval,
  type ObjectChange,
  shared,
  type SharedEffect,
} from '../../operations/effects.js';
import type { Order } from '../../operations/order.js';
import { joined } from '../../operations/outcome.js';
import type { StageReport } from '../../operations/placement-report.js';
import { counted, examples } from '../../resources/examples.js';
import type { Labels } from '../../resources/selectors.js';
import { type Column, type Format, paint, plain, table, type Tone } from '../output.js';
import { describeOrder } from './effects.js';

/** A list for people stops here, unless `-o wide` is given. */
const MOST_ROWS = 15;
const VALUE_WIDTH = 100;

const PHASE_TONES: Readonly<Record<Phase, Tone>> = { done: 'good', 'under-way': 'warn', stuck: 'bad' };

export function toneOf(state: StateName | 'Absent'): Tone | undefined {
  if (state === 'Ready') return 'good';
  if (state !== 'Absent' && (isFailing(state) || state === 'Offline' || state === 'Held')) return 'bad';
  return ['Progressing', 'Soaking', 'Removing'].includes(state) ? 'warn' : undefined;
}

export const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
export const labelPairs = (labels: Labels): string[] => Object.entries(labels).map((pair) => pair.join('='));
export const namesOf = (names: readonly string[], format: Format): string =>
  examples(names, format === 'wide' ? Infinity : 8);

export const andMore = (count: number): string => paint('faint', `… and ${count} more (-o wide shows all)`);

export function limited(lines: readonly string[], format: Format, most = MOST_ROWS): string[] {
  if (format === 'wide' || lines.length <= most + 1) return [...lines];
  return [...lines.slice(0, most), andMore(lines.length - most)];
}

export const commandLines = (heading: string, commands: readonly string[]): string[] =>
  commands.length > 0 ? [plain(heading), ...indented(commands.map(plain))] : [];

export function shortTable<T>(rows: readonly T[], columns: readonly Column<T>[], format: Format): string[] {
  return rows.length === 0 ? [] : limited(table(rows, columns, format), format, MOST_ROWS + 1);
}

export const INSTALL_COLUMNS: readonly Column<InstallReport>[] = [
  { title: 'CLUSTER', cell: ({ cluster }) => cluster },
  { title: 'STATE', cell: ({ state }) => ({ text: state, tone: toneOf(state) }) },
  { title: 'REVISION', cell: ({ revision }) => revision },
  { title: 'WHY', cell: ({ why }) => why },
];

export const STAGE_COLUMNS: readonly Column<StageReport>[] = [
  { title: 'STAGE', cell: ({ stage, needsApproval }) => stage + (needsApproval ? ':approve' : '') },
  { title: 'REVISION', cell: ({ revision }) => revision },
  { title: 'CLUSTERS', cell: ({ clusters }) => clusters },
  { title: 'STATE', cell: ({ state }) => state },
  { title: 'WAITS BECAUSE', cell: ({ waits }) => waits },
];

/** An approval needs someone, but nothing is wrong. */
export function toneOfAddon({ phase, reason }: AddonReport): Tone | undefined {
  if (reason === 'Unmanaged') return undefined;
  return reason === 'AwaitingApproval' ? 'warn' : PHASE_TONES[phase];
}

export function revisionText({ revision, undoneTo, undoneIn }: AddonReport): string | undefined {
  if (undoneTo !== undefined) return `${undoneTo} (${revision ?? ''} undone)`;
  return undoneIn.length > 0 ? `${revision ?? ''} (undone in ${examples(undoneIn)})` : revision?.toString();
}

export const subjectOf = (addon: string, placement: string | undefined): string =>
  placement === undefined ? addon : `${addon} in ${plain(placement)}`;

export const rolloutCommand = (verb: string, addon: string, placement?: string): string =>
  `troupe rollout ${verb} ${addon}${placement === undefined ? '' : ` --placement ${placement}`}`;

export const promoteCommand = (addon: string, stage: string): string => `troupe rollout promote ${addon} --to ${stage}`;

/** The commands that someone who sees this would run next. */
export function nextSteps(report: AddonReport): string[] {
  const { addon, placement, phase, reason, paused, pausedIn, toUndo, stages, clusters } = report;
  const [worst] = clusters;
  const hasHalted = ['TooManyFailures', 'ClusterOffline'].includes(reason);
  const pauses = paused ? [placement] : pausedIn;
  return [
    reason === 'RemovalHeld' && `troupe approve ${addon}`,
    worst && toneOf(worst.state) === 'bad' && worst.state !== 'Held' && `troupe explain ${addon} ${worst.cluster}`,
    ...toUndo.map((each) => rolloutCommand('undo', addon, each.placement)),
    (reason === 'RolledBack' || (hasHalted && toUndo.length === 0)) && rolloutCommand('history', addon),
    ...stages.map(({ stage, awaited }) => awaited !== undefined && promoteCommand(addon, stage)),
    ...(phase === 'under-way' ? pauses.map((each) => rolloutCommand('resume', addon, each)) : []),
  ].flatMap((step) => step || []);
}

export function warningLines({ addon, unknownAnnotations: keys }: AddonReport): string[] {
  return keys.length === 0 ? [] : [paint('warn', `Warning: ${addon}: ${describeUnknown(keys)}`)];
}

export function advice(steps: readonly string[]): string[] {
  return steps.length === 0 ? [] : ['', 'Next:', ...indented(steps.map((step) => paint('note', step)))];
}

const SIGNS = { created: ['+', 'good'], deleted: ['-', 'bad'], kept: ['=', 'note'], changed: ['~', 'warn'] } as const;

export function changeLines(changes: readonly ObjectChange[], format: Format, mostFields = MOST_ROWS): string[] {
  return changes.flatMap(({ is, object, remark, fields }) => {
    const lines = fields.map(({ path, from = '(none)', to = '(none)' }) =>
      plain(`${path}: ${excerpts(from, to, format === 'wide' ? Infinity : VALUE_WIDTH).join(' → ')}`),
    );
    const [sign, tone] = SIGNS[is];
    const aside = is === 'kept' ? ` (kept: ${remark ?? ''})` : remark ? ` (${remark})` : '';
    return [paint(tone, `${sign} ${object}${aside}`), ...indented(indented(limited(lines, format, mostFields)))];
  });
}

const MOST_LINES = 60;

/** What would be pruned or kept is never cut short. */
function groupLines(groups: readonly SharedEffect[], format: Format): string[] {
  return groups.flatMap(({ addon, cluster, clusters, is, objects = [], commands = [], held, wait, note }) => {
    const others = clusters.length > 1 ? ', and likewise on the others' : '';
    // Other waits are told with the order.
    const aside = joined(held, is === 'lose' && wait && `it would wait, because ${wait}`, note);
    return [
      '',
      paint('strong', `${counted(clusters.length, 'cluster')} would ${is} ${addon}: ${namesOf(clusters, format)}`),
      ...indented([
        ...(aside ? [plain(`(${aside})`)] : []),
        ...limited(
          changeLines(
            objects.filter((each) => !isRemoval(each)),
            format,
          ),
          format,
          MOST_LINES,
        ),
        ...changeLines(objects.filter(isRemoval), format),
        ...commandLines(`To delete the kept data afterwards, run on ${cluster}${others}:`, commands),
      ]),
    ];
  });
}

export const effectLines = (effects: readonly Effect[], format: Format): string[] =>
  groupLines(shared(effects), format);

export function changeReportLines({ groups, omitted }: ChangeReport, format: Format): string[] {
  const rest =
    omitted.length > 0 ? ['', paint('warn', `${describeOmitted(omitted.length)}: ${namesOf(omitted, format)}`)] : [];
  const lines = [...groupLines(groups, format), ...rest].slice(1);
  return lines.length > 0 ? lines : ['No cluster would change.'];
}

export function orderLines(orders: readonly Order[], format: Format): string[] {
  return orders.flatMap((order) => {
    const { title, steps, notes } = describeOrder(order, { names: (names) => namesOf(names, format), text: plain });
    return [
      '',
      paint('strong', title),
      ...indented([steps, notes].flatMap((lines) => limited(lines.map(plain), format))),
    ];
  });
}
