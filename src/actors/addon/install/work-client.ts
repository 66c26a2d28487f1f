import type { InstallContext } from '../../../delivery/context.js';
import type { Delivery, DeliveryRequest } from '../../../delivery/delivery.js';
import { Installer } from '../../../delivery/installer.js';
import { ManifestWorkDelivery } from '../../../delivery/manifestwork/delivery.js';
import type { WorkStore } from '../../../delivery/manifestwork/store.js';
import { WorkRefused, WorkWriter } from '../../../delivery/manifestwork/writer.js';
import { AwaitingHooks } from '../../../delivery/uninstall.js';
import { invalid } from '../../../domain/install/errors.js';
import type { Install } from '../../../resources/ocm/addon.js';
import { revisit, settled, stalled } from '../../../system/work-queue.js';
import type { Delivered, DeliveryClient, Withdrawal } from './client.js';

/** The hub's answer to a work may quote all of it. */
const LONGEST_REFUSAL = 300;

/** Runs one install's `Installer` in the reconciler's own pass. The watch of its works tells when to look again. */
export class WorkClient implements DeliveryClient {
  readonly noEvidence = { state: undefined, works: [] };
  readonly #installer: Installer;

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
    const result = await this.#installer.deliver(this.#deliveryFor(install), request);
    const works = this.store.on(this.context.cluster);
    if (result.is === 'blocked' && result.error instanceof WorkRefused) {
      const refusal = invalid(result.error.message.slice(0, LONGEST_REFUSAL));
      return { evidence: { works, state: refusal.state }, outcome: refusal };
    }
    return {
      evidence: result.state && { works, state: result.state },
      outcome: result.is === 'stalled' ? stalled('Invalid') : settled,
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
    return { is: 'under way', note, outcome: hooks ? revisit(hooks.deadline - Date.now() + 50) : settled };
  }

  #deliveryFor(install: Install): Delivery {
    return new ManifestWorkDelivery(this.context, this.store, install);
  }
}
