import type { Entry, FilerConfiguration, FilerService } from '../../filer/client.js';
import type { Pass } from '../contract.js';
import type { BucketReferrer } from './ownership.js';
import { ruleChangesFor, RULES } from './rules.js';
import type { Placement } from './schema.js';
import { type Usage, usageIn } from './usage.js';

/** A filer during one pass. What all buckets share is read once, and only if one of them needs it. */
export class Store {
  readonly filer: FilerService;
  #rules: Promise<Entry | undefined> | undefined;
  #usage: Promise<(collection: string) => Usage> | undefined;

  constructor(
    private readonly pass: Pass,
    readonly configuration: FilerConfiguration,
  ) {
    this.filer = pass.client.filer;
  }

  rules(): Promise<Entry | undefined> {
    return (this.#rules ??= this.filer.lookUp(RULES.directory, RULES.name));
  }

  async usageOf(collection: string): Promise<Usage> {
    return (await (this.#usage ??= this.pass.client.volumes().then(usageIn)))(collection);
  }

  /** Makes this the part of the prefix's rule that Troupe sets. */
  async place(prefix: string, placement: Placement): Promise<void> {
    const entry = await this.rules();
    const changes = ruleChangesFor(entry, prefix, placement);
    if (!changes) return;
    this.#rules = undefined;
    const { directory, name } = RULES;
    if (entry) await this.filer.update(directory, name, (live) => ruleChangesFor(live, prefix, placement) ?? {});
    else await this.filer.create(directory, name, { ...changes, isDirectory: false });
  }
}

export interface Context {
  readonly pass: Pass;
  readonly store: Store;
  readonly referrers: readonly BucketReferrer[];
}
