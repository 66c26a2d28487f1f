import { type Backoff, backoffMs, jittered, type Outcome, revisit, settled } from '../../index.js';
import type { ClusterContext } from '../context.js';
import { Seaweeds } from '../kinds.js';
import { GrantGrace } from './grace.js';
import { type PassReport, S3Pass } from './pass.js';
import type { SeaweedRef } from './references.js';

/** No watch reports a change in the filer. */
const DRIFT_CHECK_MS = 60_000;
const TIMER_SLACK_MS = 100;
const RETRY: Backoff = { firstMs: 1000, longestMs: 30_000 };

/** Decides when a Seaweed's S3 objects get a pass. */
export class S3Reconciler {
  readonly #grace = new GrantGrace();
  #retries = 0;
  #dueAt = 0;
  /** Every pass repeats some warnings, so they are remembered for as long as their connection lasts. */
  #warned: Pick<ClusterContext, 'watches' | 'warnings'> | undefined;
  /** The uid of the Seaweed, while its filer is known to hold nothing of an object that has gone. */
  #cleanUid: string | undefined;

  constructor(private readonly ref: SeaweedRef) {}

  async run(cluster: ClusterContext): Promise<Outcome> {
    // A pass that comes early was asked for by a change, so what failed may succeed soon.
    if (performance.now() < this.#dueAt - TIMER_SLACK_MS) this.#retries = 0;
    if (this.#warned?.watches !== cluster.watches) this.#warned = cluster;
    const context = { ...cluster, warnings: this.#warned.warnings };
    if (context.watches.s3.hasReferrers(this.ref)) {
      this.#cleanUid = undefined;
      context.watches.s3.watchGrants();
      return this.#outcomeOf(await new S3Pass(this.ref, context, this.#grace).run());
    }
    // Most such Seaweeds have never had an S3 object, so a failure is no reason to alarm anyone.
    return this.#cleanUp(context).catch((error: unknown) => {
      context.log.debug({ cause: String(error) }, 'cannot look for what deleted S3 objects have left');
      return this.#outcomeOf({ hasObjects: false, needsRetry: true });
    });
  }

  /** Objects may have gone while Troupe or the filer was away, so a Seaweed without any gets one complete pass. */
  async #cleanUp(context: ClusterContext): Promise<Outcome> {
    const seaweed = await context.api.get(Seaweeds, this.ref);
    if (!seaweed?.status?.filer?.readyReplicas || seaweed.metadata.uid === this.#cleanUid) return settled;
    this.#cleanUid = undefined;
    const report = await new S3Pass(this.ref, context, this.#grace).run();
    if (!report.hasObjects && !report.needsRetry) this.#cleanUid = seaweed.metadata.uid;
    return this.#outcomeOf(report);
  }

  #outcomeOf({ hasObjects, needsRetry, revisitMs = Infinity }: PassReport): Outcome {
    this.#retries = needsRetry ? this.#retries + 1 : 0;
    if (!needsRetry && !hasObjects) return settled;
    const afterMs = Math.min(revisitMs, needsRetry ? backoffMs(RETRY, this.#retries) : jittered(DRIFT_CHECK_MS));
    this.#dueAt = performance.now() + afterMs;
    return revisit(afterMs);
  }
}
