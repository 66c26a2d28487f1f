import { ROUNDING_MS } from '../rollout/step.js';
import type { Strategy } from '../rollout/strategy.js';
import type { Range, Reading } from './readings.js';
import { isUpTo, timeAt, type Verdict } from './verdict.js';

// Goes through Prometheus' history of a stage's soaks, point by point. The outcome does not depend on when it is asked, so a
// replica that takes over starts again at the first soak that has not passed, and comes to the same verdict.

const MOST_POINTS = 60;
/** The newest points without an answer are asked for again, because their samples may still be on the way. */
const LATE_POINTS = 30;
const LOOK_BACK_MS = 24 * 3600_000;
/** After the deadline, so that one lost request rolls nothing back. */
const MOST_MISSES = 3;

export type Timing = Pick<Strategy, 'minSuccessMs' | 'deadlineMs'>;

const clamped = (ms: number, least: number, most: number): number => Math.min(most, Math.max(least, ms));
const stepMsOf = ({ minSuccessMs }: Timing): number => (minSuccessMs < 60_000 ? 1000 : 5000);
export const pollMsOf = ({ minSuccessMs }: Timing): number => clamped(minSuccessMs / 10, 1000, 15_000);
/** A sample is dated when its scrape begins, and can be queried only once it is stored. */
const lagMsOf = ({ minSuccessMs }: Timing): number => clamped(minSuccessMs / 4, 1000, 30_000);

export interface Scan {
  readonly verdict: Verdict;
  /** The first point that has not been judged. */
  readonly next: number;
  /** The first of the points before `next` that have all held. */
  readonly heldFrom: number | undefined;
  /** The polls that have had no answer since a deadline passed. */
  readonly misses: number;
}

/** What a scan is about. `soaks` are the times at which the installs that wait for it succeeded. */
export interface Subject {
  readonly soaks: readonly number[];
  readonly timing: Timing;
  readonly now: number;
}

const unpassed = (soaks: readonly number[], { passed }: Verdict): number[] =>
  soaks.filter((since) => !isUpTo(since, passed)).sort((a, b) => a - b);

/** Goes on from the recorded verdict. There is nothing to scan before the first soak. */
export function scanFrom(id: string, recorded: Verdict | undefined, { soaks }: Subject): Scan | undefined {
  const [first] = soaks.toSorted((a, b) => a - b);
  const verdict = recorded ?? (first === undefined ? undefined : { id, from: timeAt(first) });
  return verdict && { verdict, next: -Infinity, heldFrom: undefined, misses: 0 };
}

/** The scan without what it says of installs that soak no more, because they have failed or left. */
export function withSoaks(scan: Scan, { soaks }: Subject): Scan {
  const { from, delay, overdue } = scan.verdict;
  const [first] = unpassed(soaks, scan.verdict);
  const rest =
    first === undefined
      ? { delay: undefined, overdue: undefined }
      : {
          from: isUpTo(first, from) ? timeAt(first) : from,
          delay,
          overdue: isUpTo(first, overdue) ? overdue : undefined,
        };
  return { ...scan, verdict: { ...scan.verdict, ...rest } };
}

/** The points to ask for next, if there are any yet. */
export function rangeFor({ verdict, next }: Scan, { soaks, timing, now }: Subject): Range | undefined {
  const [first] = unpassed(soaks, verdict);
  if (first === undefined || verdict.breach !== undefined) return undefined;
  const stepMs = stepMsOf(timing);
  const earliest = Math.max(next, first + ROUNDING_MS, now - timing.minSuccessMs - LOOK_BACK_MS);
  // Caches in front of Prometheus move a range to multiples of its step.
  const start = Math.ceil(earliest / stepMs) * stepMs;
  const points = Math.min(MOST_POINTS, Math.floor((now - lagMsOf(timing) - start) / stepMs) + 1);
  return points > 0 ? { start, stepMs, points } : undefined;
}

/** Whether the range ends before the newest point that could be asked for. */
export const isBehind = ({ points }: Range): boolean => points === MOST_POINTS;

/** The scan after a poll that had no answer, for this reason. */
export function withoutAnswer(scan: Scan, delay: string, { soaks, timing, now }: Subject): Scan {
  const isLate = (since: number): boolean => now >= since + ROUNDING_MS + timing.minSuccessMs + timing.deadlineMs;
  const late = unpassed(soaks, scan.verdict).findLast(isLate);
  const misses = late === undefined ? 0 : scan.misses + 1;
  const overdue = late !== undefined && misses >= MOST_MISSES ? timeAt(late) : scan.verdict.overdue;
  return { ...scan, misses, verdict: { ...scan.verdict, delay, overdue } };
}

/** A soak passes once the readings have held for the soak time on end. A point without an answer begins that time again. */
export function withReadings(scan: Scan, range: Range, readings: readonly Reading[], subject: Subject): Scan {
  const { start, stepMs } = range;
  const soakMs = subject.timing.minSuccessMs;
  const judged = Math.max(readings.findLastIndex(({ is }) => is !== 'unanswered') + 1, readings.length - LATE_POINTS);
  const { id, from } = scan.verdict;
  let { passed, overdue } = scan.verdict;
  let heldFrom = start === scan.next ? scan.heldFrom : undefined;
  let left = unpassed(subject.soaks, scan.verdict);
  let gap: string | undefined;
  for (const [point, reading] of readings.entries()) {
    const at = start + point * stepMs;
    const isSoaking = (left[0] ?? Infinity) + ROUNDING_MS <= at;
    if (isSoaking && reading.is === 'breached') {
      return { ...scan, verdict: { id, from, passed, breach: `at ${timeAt(at)}, ${reading.why}` } };
    }
    if (isSoaking && reading.is === 'unanswered') gap = reading.why;
    if (point >= judged) break;
    heldFrom = isSoaking && reading.is === 'held' ? (heldFrom ?? at) : undefined;
    const last =
      at - (heldFrom ?? Infinity) >= soakMs ? left.findLast((each) => each + ROUNDING_MS + soakMs <= at) : undefined;
    if (last === undefined) continue;
    [passed, left, gap] = [timeAt(last), left.filter((since) => since > last), undefined];
  }

  const [first = Infinity] = left;
  if (!isUpTo(first, overdue)) overdue = undefined;
  const hasResumed = heldFrom !== undefined && heldFrom >= first + ROUNDING_MS + stepMs;
  const resumed = hasResumed ? `it began again at ${timeAt(heldFrom ?? 0)}, after a time with no answer` : undefined;
  // History that has yet to be gone through says nothing about the present.
  const delay = isBehind(range) && left.length > 0 ? scan.verdict.delay : resumed;
  const misses = passed === scan.verdict.passed ? scan.misses : 0;
  const scanned = { verdict: { id, from, passed, delay, overdue }, next: start + judged * stepMs, heldFrom, misses };
  if (gap === undefined || isBehind(range)) return scanned;
  return withoutAnswer(scanned, readings.at(-1)?.is === 'held' ? (resumed ?? gap) : gap, subject);
}
