import { type PlacedStep, type Timeline, titleOf } from '../../system/steps.js';
import { age, aligned, type Cell, counted, paint } from '../output.js';

const BAR_WIDTH = 20;
/** A rollout that goes one cluster at a time is as deep as it is long. */
const DEEPEST = 12;

export function formatMs(ms: number): string {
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
export function drawTimeline(trace: Timeline, mostSteps = Infinity): string[] {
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
