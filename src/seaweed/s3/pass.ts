import pLimit from 'p-limit';
import { ApiError, ignoring, keyOf, settleStatus } from '../../index.js';
import type { ClusterContext } from '../context.js';
import { connect } from '../filer/connect.js';
import { FilerUnreachable } from '../filer/errors.js';
import { type Seaweed, Seaweeds } from '../kinds.js';
import { type Assessed, held, protectionOf, secretOf } from './assess.js';
import type { Pass } from './contract.js';
import type { GrantGrace } from './grace.js';
import type { Permits } from './grants.js';
import { observe } from './observe.js';
import { runReconcilers } from './reconcilers.js';
import { fieldOf, type SeaweedRef } from './references.js';
import { GROUP } from './schema.js';
import { type Reach, type Settlement, settlementOf } from './status.js';

/** Leaves most of the cluster's request limit to other Seaweeds. */
const WRITES_AT_ONCE = 4;

export interface PassReport {
  readonly hasObjects: boolean;
  /** Something is left to do, and no watch will say when it can be done. */
  readonly needsRetry: boolean;
  /** When a reconciler wants the next pass, at the latest. */
  readonly revisitMs?: number;
}

/** One pass over the S3 objects that refer to a Seaweed: read them, reconcile the filer, and settle each status. */
export class S3Pass {
  #objects: readonly Assessed[] = [];
  #needsRetry = false;

  constructor(
    private readonly ref: SeaweedRef,
    private readonly context: ClusterContext,
    private readonly grace: GrantGrace,
  ) {}

  async run(): Promise<PassReport> {
    const { api, watches } = this.context;
    if (await watches.operator.find(api)) return { hasObjects: false, needsRetry: true };
    const { objects, permits, refusal } = await observe(this.ref, this.context);
    const waitMs = this.grace.waitMs(objects, performance.now());
    if (waitMs > 0) return { hasObjects: true, needsRetry: false, revisitMs: Math.ceil(waitMs) };
    this.#objects = objects;
    const reach: Reach = refusal
      ? { is: 'unreachable', reason: 'Forbidden', message: `Troupe needs another permission: ${refusal}` }
      : await this.#reach(permits);
    const now = new Date();
    await this.#forEach((each) => this.#settle(each, settlementOf(each, reach, now)));

    const results = reach.is === 'reached' ? [...reach.results.values()] : [];
    return {
      hasObjects: objects.length > 0,
      needsRetry: this.#needsRetry || reach.is === 'unreachable',
      revisitMs: results.reduce((soonest, { revisitMs = Infinity }) => Math.min(soonest, revisitMs), Infinity),
    };
  }

  #forEach<T>(write: (assessed: Assessed) => Promise<T>): Promise<T[]> {
    const limit = pLimit(WRITES_AT_ONCE);
    return Promise.all(this.#objects.map((each) => limit(write, each)));
  }

  async #reach(permits: Permits): Promise<Reach> {
    // It is read after the objects, so that one which is deleted together with them is seen to be gone.
    const seaweed = await this.context.api.get(Seaweeds, this.ref);
    const name = keyOf(this.ref);
    if (!seaweed || seaweed.metadata.deletionTimestamp) {
      const message = `The Seaweed ${name} ${seaweed ? 'is being deleted' : 'does not exist'}`;
      return { is: 'absent', reason: 'ClusterRefNotFound', message };
    }
    try {
      return await this.#reconcile(seaweed, permits).catch((error: unknown) => {
        // One dropped connection, or a filer that is replaced by another, does not make every object unready.
        if (error instanceof FilerUnreachable && error.reason === 'ConnectionFailed') {
          return this.#reconcile(seaweed, permits);
        }
        throw error;
      });
    } catch (error) {
      if (!(error instanceof FilerUnreachable)) throw error;
      if (error.reason === 'NoReadyFiler' && !fieldOf(seaweed, 'filer')) {
        return { is: 'absent', reason: 'NoFiler', message: `The Seaweed ${name} has no spec.filer` };
      }
      return { is: 'unreachable', reason: error.reason, message: error.message };
    }
  }

  async #reconcile(seaweed: Seaweed, permits: Permits): Promise<Reach> {
    const { api, log, warnings, watchSecret } = this.context;
    const client = await connect(api, this.ref);
    try {
      // An object gets its finalizer only now, so that one for which nothing was created can always be deleted.
      this.#objects = await this.#forEach((each) => this.#protect(each));
      for (const { kind, referrer } of this.#objects) {
        const secret = referrer.is === 'live' ? secretOf(kind, referrer.spec, referrer.object) : undefined;
        if (secret) watchSecret(secret);
      }
      const pass: Pass = {
        ...{ seaweed, client, api, log, now: Date.now() },
        permits: (from, to) => permits({ from, to: { ...to, group: GROUP } }),
      };
      const { results, isUnfinished = false, warnings: general = [] } = await runReconcilers(pass, this.#objects);
      this.#needsRetry ||= isUnfinished;
      for (const warning of general) await warnings.give({ kind: Seaweeds, object: seaweed, ...warning });
      return { is: 'reached', results };
    } finally {
      client.close();
    }
  }

  async #protect(assessed: Assessed): Promise<Assessed> {
    const { kind, referrer } = assessed;
    const metadata = referrer.is === 'live' ? protectionOf(kind, referrer.object) : undefined;
    if (!metadata) return assessed;
    try {
      const object = await this.context.api.patch(kind, referrer.object, { metadata });
      return { ...assessed, referrer: { ...referrer, object } };
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.#needsRetry = true;
      // After a lost race this is never shown, because the write of the status loses it too.
      return held(assessed, { is: 'failed', reason: 'Blocked', message: `Cannot add the finalizer: ${error.message}` });
    }
  }

  async #settle({ kind, referrer: { object } }: Assessed, settlement: Settlement): Promise<void> {
    const { api, warnings } = this.context;
    const warn = async (): Promise<void> => {
      for (const warning of settlement.warnings) await warnings.give({ kind, object, ...warning });
    };
    try {
      if (settlement.is === 'report') {
        this.#needsRetry ||= settlement.needsRetry;
        await settleStatus(api, kind, object, settlement.status);
        await warn();
      } else {
        // If the Seaweed is gone, this actor stops with its last object.
        await warn();
        const finalizers = object.metadata.finalizers?.filter((each) => each !== kind.finalizer);
        await api.patch(kind, object, { metadata: { finalizers } }).catch(ignoring(404));
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.#needsRetry = true;
      if (error.routine || error.code === 404) return;
      await warnings.give({ kind, object, reason: 'Blocked', message: `Cannot update this object: ${error.message}` });
    }
  }
}
