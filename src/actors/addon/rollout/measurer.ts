import { soaksIn } from '../../../domain/measurement/measured.js';
import { quoted, type Range, type Reading, readingsOf, worstOf } from '../../../domain/measurement/readings.js';
import {
  isBehind,
  pollMsOf,
  rangeFor,
  type Scan,
  scanFrom,
  withoutAnswer,
  withReadings,
  withSoaks,
} from '../../../domain/measurement/scan.js';
import type { Measurement } from '../../../domain/measurement/spec.js';
import { measurementStateOf, type Verdict } from '../../../domain/measurement/verdict.js';
import type { Plan } from '../../../domain/rollout/plan.js';
import { MEASUREMENT_STATE } from '../../../resources/marks.js';
import { mapChanges } from '../../../resources/meta.js';
import type { Addon } from '../../../resources/ocm/addon.js';
import { readHttpEndpoint, UnusableSecret } from '../../../sources/http-endpoint.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../../system/work-queue.js';
import type { AddonContext } from '../context.js';
import { NoAnswer, Prometheus } from './prometheus.js';

/** Between two requests for history that has yet to be gone through. */
const CATCH_UP_REST_MS = 100;
const UNPLANNED_REST_MS = 1000;

/** One stage's measurement of one revision. */
interface Run {
  readonly id: string;
  scan?: Scan;
  /** How far Prometheus' clock is ahead of this one. It is found once, so that the points stay a step apart. */
  skewMs?: number;
}

/** In whole steps. Without it, a clock that is behind would be asked about its future, and repeat its last samples. */
async function skewOf(prometheus: Prometheus, stepMs: number): Promise<number> {
  const asked = Date.now();
  const theirs = await prometheus.now();
  // Only what the time of the request cannot explain.
  const skewMs = theirs - Math.min(Date.now(), Math.max(asked, theirs));
  return Math.round(skewMs / stepMs) * stepMs;
}

/** Asks Prometheus about the stages that soak, and records the verdicts on the add-on. The plans follow only what is recorded. */
export class Measurer {
  /** By Placement. */
  readonly #runs = new Map<string, Run>();
  readonly #polls: WorkQueue;

  constructor(
    private readonly ctx: AddonContext,
    private readonly currentPlan: () => Plan | undefined,
    /** Has `record` called, in turn with the add-on's other writes. */
    private readonly onChange: () => void,
  ) {
    this.#polls = ctx.actor.queue({ name: 'measure stage', polls: true, run: (placement) => this.#poll(placement) });
  }

  /** Starts and ends measurements as the current plan says. */
  follow(): void {
    const plan = this.currentPlan();
    if (!plan) return;
    const ids = new Map(plan.rollouts.map(({ placement, measured }) => [placement, measured?.question?.id]));
    for (const [placement, { id }] of this.#runs) if (ids.get(placement) !== id) this.#runs.delete(placement);
    for (const [placement, id] of ids) {
      if (id === undefined || this.#runs.has(placement)) continue;
      this.#runs.set(placement, { id });
      this.#polls.add(placement);
    }
    this.#noteChange();
  }

  async record(addon: Addon): Promise<Outcome> {
    const annotations = this.#changesTo(addon);
    if (annotations) await this.ctx.patchAddon(addon, { annotations });
    return settled;
  }

  #noteChange(): void {
    const { addon } = this.ctx;
    if (addon && this.#changesTo(addon)) this.onChange();
  }

  /** A verdict is dropped once its revision is good, rolled back or replaced. */
  #changesTo(addon: Addon): Record<string, string | null> | undefined {
    const plan = this.currentPlan();
    if (!plan) return undefined;
    const verdicts = new Map<string, Verdict>();
    for (const { placement, measured } of plan.rollouts) {
      const verdict = measured && (this.#runs.get(placement)?.scan?.verdict ?? measured.verdict);
      if (verdict) verdicts.set(placement, verdict);
    }
    return mapChanges(addon.metadata.annotations, { [MEASUREMENT_STATE]: measurementStateOf(verdicts) });
  }

  async #poll(placement: string): Promise<Outcome> {
    const run = this.#runs.get(placement);
    if (!run) return settled;
    const rollout = this.currentPlan()?.rollouts.find((each) => each.placement === placement);
    const measured = rollout?.measured;
    if (!rollout || measured?.question?.id !== run.id) return revisit(UNPLANNED_REST_MS);

    const soaks = soaksIn(rollout.step, measured, (cluster) => this.ctx.installOn(cluster));
    const subject = { soaks, timing: rollout.strategy, now: Date.now() };
    const known = run.scan ?? scanFrom(run.id, measured.verdict, subject);
    if (!known) return revisit(pollMsOf(subject.timing));
    const scan = withSoaks(known, subject);
    const range = rangeFor(scan, subject);
    const readings = range ? await this.#read(measured.question, range, run) : [];
    if (typeof readings === 'string') run.scan = withoutAnswer(scan, readings, subject);
    else run.scan = range ? withReadings(scan, range, readings, subject) : scan;
    this.#noteChange();
    return revisit(range && isBehind(range) && Array.isArray(readings) ? CATCH_UP_REST_MS : pollMsOf(subject.timing));
  }

  /** Resolves with the readings, or with why there are none. */
  async #read({ secret, comparisons }: Measurement, range: Range, run: Run): Promise<Reading[] | string> {
    const { api, actor, options } = this.ctx;
    let subject = '';
    try {
      const prometheus = new Prometheus(await readHttpEndpoint(api, secret), options.http, actor.signal);
      run.skewMs ??= await skewOf(prometheus, range.stepMs);
      const theirs = { ...range, start: range.start + run.skewMs };
      const readings: Reading[][] = [];
      for (const comparison of comparisons) {
        subject = ` to ${quoted(comparison)}`;
        readings.push(readingsOf(comparison, await prometheus.range(comparison.query, theirs), range));
      }
      return worstOf(readings);
    } catch (error) {
      if (error instanceof NoAnswer || error instanceof UnusableSecret) {
        return `there is no answer${subject}: ${error.message}`;
      }
      throw error;
    }
  }
}
