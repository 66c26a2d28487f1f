import type { PlacedStep } from '../../src/api/console/wire.js';

/** A rollout that goes one cluster at a time is as deep as it is long. */
const DEEPEST_INDENT = 10;

export interface Bar {
  readonly step: PlacedStep;
  /** A request's path loses its API group and version, which would crowd out the object. */
  readonly label: string;
  readonly indent: number;
  readonly offsetMs: number;
  /** In percent of the track. */
  readonly left: number;
  readonly width: number;
}

/** Scaled to the steps that are shown, whatever their order: two replicas' clocks may disagree. */
export function barsOf(steps: readonly PlacedStep[]): { readonly spanMs: number; readonly bars: Bar[] } {
  const start = steps.reduce((first, { at }) => Math.min(first, at), Infinity);
  const spanMs = steps.reduce((span, { at, ms }) => Math.max(span, at + ms - start), 1);
  const bars = steps.map((step) => ({
    step,
    label:
      step.is === 'request'
        ? step.name.replace(/ \/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/(?=.+\/))?/, ' ')
        : step.name,
    indent: Math.min(step.depth, DEEPEST_INDENT),
    offsetMs: step.at - start,
    left: (100 * (step.at - start)) / spanMs,
    width: (100 * step.ms) / spanMs,
  }));
  return { spanMs, bars };
}
