import { setTimeout as sleep } from 'node:timers/promises';
import { kindsDefinedBy } from '../../domain/crd.js';
import { DeliveryError } from '../../domain/install/errors.js';
import { groupKindOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import type { Step } from './plan.js';

/** How long a server may take to go by a CRD, a quota or a policy that has just been written. */
const SETTLING = { withinMs: 5000, pollMs: 100 };

/** The objects whose CRD or prerequisite one pass has just written, and which the server may refuse for a moment. */
export class Settling {
  /** By kind, or by the id of one object. */
  readonly #until = new Map<string, number>();

  noteWritten(manifests: readonly Manifest[]): void {
    for (const kind of kindsDefinedBy(manifests)) this.#until.set(kind, performance.now() + SETTLING.withinMs);
  }

  notePrerequisiteOf(manifest: Manifest): void {
    this.#until.set(idOfManifest(manifest), performance.now() + SETTLING.withinMs);
  }

  /** Tries again for that moment. */
  async retrying<T>(manifest: Manifest, attempt: (isSettling: boolean) => Promise<T>): Promise<T> {
    const keys = [groupKindOf(manifest), idOfManifest(manifest)];
    for (;;) {
      const isSettling = keys.some((key) => performance.now() <= (this.#until.get(key) ?? -1));
      try {
        return await attempt(isSettling);
      } catch (error) {
        if (!(error instanceof DeliveryError) || !isSettling) throw error;
        await sleep(SETTLING.pollMs);
      }
    }
  }

  /** Until then, a field that the server does not know may be one that it is about to, and is not dropped. */
  retryingStep<T>(step: Step, attempt: (step: Step) => Promise<T>): Promise<T> {
    const strict = { ...step, desired: { ...step.desired, dropsUnknown: false } };
    return this.retrying(step.desired.manifest, (isSettling) => attempt(isSettling ? strict : step));
  }
}
