import { type Cache, childOf, keyOf, type Ref, type Stored } from '../index.js';

/** Runs a reconcile again when a Secret changes that its last run asked for. */
export class SecretWatch {
  #run: AbortController | undefined;

  constructor(
    private readonly signal: AbortSignal,
    private readonly onChange: () => void,
  ) {}

  /**
   * Forgets the Secrets of the run before, and returns the function with which this run names its own. `secrets` is
   * called only then, so a cluster where no Secret matters has no watch of them.
   */
  begin(secrets: () => Cache<Stored>): (secret: Ref) => void {
    this.#run?.abort();
    const { signal } = (this.#run = childOf(this.signal));
    return (secret) => secrets().subscribe(this.onChange, signal, keyOf(secret));
  }
}
