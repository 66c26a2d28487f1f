import { setTimeout as sleep } from 'node:timers/promises';
import { definitionsIn } from '../../domain/crd.js';
import { DeliveryError } from '../../domain/install/errors.js';
import { groupKindOf, type Manifest } from '../../domain/manifest.js';

/** How long a server may take to serve a CRD that has just been written, and to validate by its new schema. */
const SETTLING = { withinMs: 5000, pollMs: 100 };

/** The kinds that the CRDs among the manifests define, in the form of `groupKindOf`. */
export function kindsDefinedBy(manifests: readonly Manifest[]): Set<string> {
  return new Set(definitionsIn(manifests).map(({ group, names }) => `${names.kind}.${group}`));
}

/** The CRDs that one pass has just written. */
export class NewCrds {
  #kinds = new Set<string>();
  #until = 0;

  noteWritten(manifests: readonly Manifest[]): void {
    const kinds = kindsDefinedBy(manifests);
    if (kinds.size > 0) [this.#kinds, this.#until] = [kinds, performance.now() + SETTLING.withinMs];
  }

  /** Tries again for a moment if the manifest's CRD is one of them. Until then, the server may judge by its old schema. */
  async retrying<T>(manifest: Manifest, attempt: (isSettling: boolean) => Promise<T>): Promise<T> {
    for (;;) {
      const isSettling = this.#kinds.has(groupKindOf(manifest)) && performance.now() <= this.#until;
      try {
        return await attempt(isSettling);
      } catch (error) {
        if (!(error instanceof DeliveryError) || !isSettling) throw error;
        await sleep(SETTLING.pollMs);
      }
    }
  }
}
