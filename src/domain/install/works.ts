import { isSame } from '../../resources/compare.js';
import type { Condition } from '../../resources/conditions.js';
import { stringMap } from '../../resources/fields.js';
import { memoized } from '../../resources/memoized.js';
import { annotationOf, readStored, type Stored } from '../../resources/meta.js';
import { configKeyOf, type Pinned } from '../../resources/ocm/references.js';
import { CONFIG_HASHES } from '../../resources/ocm/work.js';
import type { Retention } from '../addon/spec.js';

/** A ManifestWork without its manifests, of which a fleet has too many to keep. */
export interface WorkSummary extends Stored {
  /** Its conditions, if they are about its current generation. */
  readonly applied: Condition | undefined;
  readonly available: Condition | undefined;
  /** What the agent's feedback says of its Deployments and DaemonSets, or of its hooks. */
  readonly workloads: 'ready' | 'unready' | 'failed' | 'unreported';
  /** Those under which its `deleteOption` is right, and whether the agent has acted on that option. */
  readonly retentions: readonly Retention[];
  readonly isRetentionApplied: boolean;
  readonly isPruning: boolean;
  /** If it holds one of a chart's hooks: which run that is for. */
  readonly hookRun?: string | undefined;
}

export function hashesOf(configs: readonly Pinned[]): Record<string, string> {
  return Object.fromEntries(configs.map((config): [string, string] => [configKeyOf(config), config.hash]).sort());
}

const hashesOn = memoized((work: Stored) => readStored(stringMap, annotationOf(work, CONFIG_HASHES)));

export function carries(work: Stored, configs: readonly Pinned[]): boolean {
  return configs.every(({ hash }) => hash) && isSame(hashesOn(work), hashesOf(configs));
}
