import { examplesByName } from '../../resources/examples.js';
import { sentences } from '../install/cause.js';
import { describeWait } from '../reasons.js';
import type { PlacementContext } from './assignments.js';
import { failureFrom } from './failure.js';
import type { Result } from './history.js';
import { isGood } from './record.js';
import type { RecordedPlan } from './rollback.js';

/** The clusters that the rollouts went on without, and why they did so for the first. */
function skippedBy(parts: readonly RecordedPlan[]): string | undefined {
  const waits = new Map(parts.flatMap(({ assignments }) => [...assignments].filter(([, { wait }]) => wait)));
  const [first] = [...waits.keys()].sort();
  const wait = waits.get(first ?? '')?.wait;
  return (
    wait &&
    `It ended without ${examplesByName([...waits.keys()])}. ${first ?? ''} was skipped, because ${describeWait(wait)}`
  );
}

/** How a revision is going on these Placements together, for the history. */
export function resultOf(parts: readonly RecordedPlan[], installs: PlacementContext['installs']): Result {
  const forward = parts.filter(({ undo }) => !undo);
  const rejected = forward.find(({ record }) => record?.rejected)?.record?.rejected;
  if (rejected) {
    const message = sentences(rejected.why, rejected.cause);
    return { outcome: 'rolled-back', failure: { reason: 'TooManyFailures', message } };
  }
  const halts = forward.flatMap(({ step }) => step.halt ?? []);
  const halt = halts.find(({ reason }) => reason === 'TooManyFailures') ?? halts[0];
  if (halt) return { outcome: 'halted', failure: failureFrom(halt, installs) };
  if (forward.length < parts.length) {
    const message = parts.map(({ record }) => record?.rejected?.cause).find(Boolean);
    if (message) return { outcome: 'started', failure: { reason: 'Undone', message } };
  }

  const hasEnded = ({ step, record, desired }: RecordedPlan): boolean => step.finished && isGood(record, desired);
  // A Placement whose only cluster is away must not keep the revision from being one to return to.
  const isSkipped = (part: RecordedPlan): boolean =>
    part.assignments.size === 0 ||
    (forward.includes(part) && part.step.isIdle && [...part.assignments.values()].every(({ wait }) => wait));
  if (!parts.some(hasEnded) || !parts.every((part) => hasEnded(part) || isSkipped(part))) return { outcome: 'started' };
  const skipped = skippedBy(parts);
  return skipped ? { outcome: 'partial', skipped } : { outcome: 'completed' };
}
