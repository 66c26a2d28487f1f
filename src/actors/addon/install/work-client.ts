import type { InstallContext } from '../../../delivery/context.js';
import type { Delivery, DeliveryRequest } from '../../../delivery/delivery.js';
import { type DeliveryResult, Installer } from '../../../delivery/installer.js';
import { ManifestWorkDelivery } from '../../../delivery/manifestwork/delivery.js';
import type { WorkStore } from '../../../delivery/manifestwork/store.js';
import { WorkRefused, WorkWriter } from '../../../delivery/manifestwork/writer.js';
import { AwaitingHooks } from '../../../delivery/uninstall.js';
import type { DeliveryState } from '../../../domain/install/delivery-state.js';
import { invalid, Superseded } from '../../../domain/install/errors.js';
import { hasSucceeded } from '../../../domain/install/progress.js';
import { workHealthOf } from '../../../domain/install/work-health.js';
import type { Install } from '../../../resources/ocm/addon.js';
import { jittered } from '../../../system/backoff.js';
import { isRoutine } from '../../../system/errors.js';
import { revisit, settled, stalled } from '../../../system/work-queue.js';
import type { Delivered, DeliveryClient, Withdrawal } from './client.js';

/** The hub's answer to a work may quote all of it. */
const LONGEST_REFUSAL = 300;
/** For what no watch tells: that a deadline has passed, a revision is stored again, or the hub accepts a hook's work. */
const RECHECK_MS = { blocked: 2 * 60_000, hooks: 15_000 };

function settle(result: DeliveryResult): { state: DeliveryState | undefined; outcome: Delivered['outcome'] } {
  const { state } = result;
  if (result.is !== 'blocked') return { state, outcome: result.is === 'stalled' ? stalled('Invalid') : settled };
  if (!(result.error instanceof WorkRefused)) return { state, outcome: revisit(jittered(RECHECK_MS.blocked)) };
  const refusal = invalid(result.error.message.slice(0, LONGEST_REFUSAL));
  return { state: refusal.state, outcome: refusal };
}

/** Runs one install's `Installer` in the reconciler's own pass. The watch of its works tells when to look again. */
export class WorkClient implements DeliveryClient {
  readonly noEvidence = { state: undefined, works: [] };
  readonly #installer: Installer;
  #last: { readonly revision: string; readonly state: DeliveryState } | undefined;

  constructor(
    private readonly context: InstallContext,
    private readonly store: WorkStore,
  ) {
    this.#installer = new Installer(context);
  }

  writerFor(install: Install): WorkWriter {
    return new WorkWriter(this.context, this.store, install);
  }

  async deliver(install: Install, request: DeliveryRequest): Promise<Delivered> {
    const startedAt = Date.now();
    const { state, outcome } = await this.writerFor(install)
      .followUp()
      .then(() => this.#installer.deliver(this.#deliveryFor(install), request))
      .then(settle, (error: unknown) => {
        if (!(error instanceof Error) || error instanceof Superseded) throw error;
        return { state: this.#stateDespite(error, install, request), outcome: error };
      });
    if (state && !(outcome instanceof Error)) this.#last = { revision: request.revision, state };
    const works = this.store.on(this.context.cluster);
    const { renderNote } = this.context;
    if (state?.is !== 'applied') return { evidence: state && { works, state, renderNote }, outcome };
    // The feedback shows a problem, which becomes the same conditions as on a pushed cluster.
    const { until } = workHealthOf(works, install, startedAt);
    const isTimed = until !== undefined && outcome === settled;
    return {
      evidence: { state, renderNote },
      outcome: isTimed ? revisit(Math.max(until - Date.now(), 0) + 50) : outcome,
    };
  }

  async withdraw(install: Install, paused: boolean): Promise<Withdrawal> {
    const result = paused
      ? undefined
      : await this.#installer.withdraw(this.#deliveryFor(install), install.metadata.uid);
    const state = result?.state;
    if (state?.is === 'withdrawn') return { is: 'withdrawn', left: state.left };
    const hooks = result?.is === 'blocked' && result.error instanceof AwaitingHooks ? result.error : undefined;
    const reason = hooks ? 'RunningHooks' : 'WaitingForAgent';
    const note = state && 'message' in state ? { reason, message: `Waiting, because ${state.message}` } : undefined;
    return {
      is: 'under way',
      note,
      outcome: hooks ? revisit(Math.min(hooks.deadline - Date.now() + 50, RECHECK_MS.hooks)) : settled,
    };
  }

  /** The status still follows the cluster while a work cannot be written. But no revision completes on a pass that failed. */
  #stateDespite(error: Error, install: Install, { revision }: DeliveryRequest): DeliveryState | undefined {
    if (this.#last?.revision === revision) return this.#last.state;
    if (hasSucceeded(install)) return { is: 'written' };
    return isRoutine(error) ? undefined : { is: 'waiting', message: error.message };
  }

  #deliveryFor(install: Install): Delivery {
    return new ManifestWorkDelivery(this.context, this.store, install);
  }
}
