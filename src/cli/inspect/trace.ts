import { counted } from '../../resources/examples.js';
import type { Inspector } from '../../system/inspector.js';
import { type PlacedStep, type Timeline, titleOf, type TraceSummary } from '../../system/steps.js';
import { isTraceId } from '../../system/trace-id.js';
import { EXIT, type ExitCode } from '../exit.js';
import { age, aligned, type Cell, type Column, isForPrograms, paint, remark, show, table } from '../output.js';
import { withBackplane } from './backplane.js';
import type { TraceFlags } from './flags.js';

const STEPS_IN_PREVIEW = 60;

const BAR_WIDTH = 20;
/** A rollout that goes one cluster at a time is as deep as it is long. */
const DEEPEST = 12;

function formatMs(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)}s` : age(ms);
}

function barOf(step: PlacedStep, { at, ms }: Timeline): string {
  const column = (time: number): number =>
    Math.min(BAR_WIDTH - 1, Math.floor(((time - at) / Math.max(ms, 1)) * BAR_WIDTH));
  const [first, last] = [column(step.at), column(step.at + step.ms)];
  return ('·'.repeat(first) + '█'.repeat(Math.max(1, last - first + 1))).padEnd(BAR_WIDTH, '·');
}

function labelOf(step: PlacedStep): string {
  const { is, name, detail, failure } = step;
  // The group and the version would push the name of the object off the screen.
  const short = is === 'request' ? name.replace(/ \/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/(?=[^/]+\/))?/, ' ') : name;
  const words = is === 'message' ? `${detail ?? 'message'} (${name})` : titleOf({ ...step, name: short });
  return `${' '.repeat(Math.min(step.depth, DEEPEST))}${words}${failure === undefined ? '' : `  FAILED: ${failure}`}`;
}

/** One line a step, each indented below its cause. */
function drawTimeline(trace: Timeline, mostSteps = Infinity): string[] {
  const { id, title, at, ms, steps, failures, timeline } = trace;
  const rows = timeline.slice(0, mostSteps).map((step): Cell[] => {
    const tone = step.failure === undefined ? undefined : 'bad';
    return [
      `+${formatMs(step.at - at)}`,
      step.is === 'work' || step.is === 'request' ? formatMs(step.ms) : undefined,
      { text: barOf(step, trace), tone: tone ?? 'note' },
      step.replica,
      step.actor,
      { text: labelOf(step), tone },
    ];
  });
  const totals = `${counted(steps, 'step')} in ${formatMs(ms)}${failures > 0 ? `, ${failures} failed` : ''}`;
  const hidden = timeline.length - rows.length;
  return [
    paint('strong', title),
    paint('faint', `Trace ${id}, at ${new Date(at).toISOString()}: ${totals}`),
    '',
    ...aligned([['START', 'TOOK', 'TIMELINE', 'REPLICA', 'ACTOR', 'STEP'], ...rows]),
    ...(hidden > 0 ? [paint('faint', `… and ${hidden} more: troupe trace ${id}`)] : []),
    ...(failures > 0
      ? ['', "A trace holds only codes. The causes are in the conditions, and in the logs under this trace's id."]
      : []),
  ];
}

const COLUMNS: readonly Column<TraceSummary>[] = [
  { title: 'TRACE', cell: ({ id }) => id.slice(0, 12) },
  { title: 'AGE', cell: ({ at }) => age(Date.now() - at) },
  { title: 'TOOK', cell: ({ ms }) => formatMs(ms) },
  { title: 'STEPS', cell: ({ steps }) => steps },
  { title: 'FAILED', cell: ({ failures }) => ({ text: String(failures), tone: failures > 0 ? 'bad' : undefined }) },
  { title: 'REPLICAS', cell: ({ replicas }) => replicas.join(','), wide: true },
  { title: 'CAUSE', cell: ({ title }) => title },
];

async function list(inspector: Inspector, flags: TraceFlags, what: string | undefined): Promise<ExitCode> {
  const about = what ?? flags.about;
  const traces = await inspector.traces({ about, failedOnly: flags.failed, limit: flags.limit });
  const newest =
    traces[0] && !isForPrograms(flags.output) && (await inspector.trace(traces[0].id, flags.about ?? what));
  await show(flags.output, traces, () =>
    newest ? [...table(traces, COLUMNS, flags.output), '', ...drawTimeline(newest, STEPS_IN_PREVIEW)] : [],
  );
  if (traces.length > 0) return EXIT.ok;
  const which = `${flags.failed ? 'failed ' : ''}trace${about === undefined ? '' : ` of "${about}"`}`;
  remark(
    `No ${which} is kept. A change that led to no write, message or failure leaves none, and old ones are dropped.`,
  );
  return EXIT.no;
}

export function trace(flags: TraceFlags, what: string | undefined): Promise<ExitCode> {
  return withBackplane(flags, async (_, inspector) => {
    // A cluster's name may look like an id, so an id that is not found is tried as a name.
    const found = what !== undefined && isTraceId(what) && (await inspector.trace(what, flags.about));
    if (!found) return list(inspector, flags, what);
    await show(flags.output, found, () => drawTimeline(found));
    return EXIT.ok;
  });
}
