import { z } from 'zod';
import { type Condition, conditionOf } from '../../resources/conditions.js';
import { HOOK_RUN } from '../../resources/marks.js';
import { fits, stringMap } from '../../resources/fields.js';
import { annotationOf, readStored, type Stored } from '../../resources/meta.js';
import { configKeyOf, type Pinned } from '../../resources/ocm/references.js';
import { CONFIG_HASHES, type ManifestWork } from '../../resources/ocm/work.js';
import { isSame } from '../common/status.js';
import type { Retention } from './spec.js';
import { isPruning, retentionsOf, whyUnconfirmed } from './work-retention.js';

type ManifestStatus = NonNullable<
  NonNullable<NonNullable<ManifestWork['status']>['resourceStatus']>['manifests']
>[number];

/** A ManifestWork without its manifests, of which a fleet has too many to keep. */
export interface WorkOutline extends Stored {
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

const hookManifest = z.object({ metadata: z.object({ annotations: z.object({ [HOOK_RUN]: z.string() }) }) });

function judge({ resourceMeta, statusFeedback }: ManifestStatus): WorkOutline['workloads'] {
  const values = new Map(
    statusFeedback?.values?.map(({ name, fieldValue }) => [name, fieldValue.integer ?? fieldValue.string]),
  );
  const count = (name: string): number => Number(values.get(name) ?? 0);
  if (values.size === 0) return 'unreported';
  switch (resourceMeta?.resource) {
    case 'deployments':
      return count('ReadyReplicas') >= Math.min(1, count('Replicas')) ? 'ready' : 'unready';
    case 'daemonsets':
      return count('NumberReady') >= count('DesiredNumberScheduled') ? 'ready' : 'unready';
    default:
      if (values.get('JobFailed') === 'True' || values.get('PodPhase') === 'Failed') return 'failed';
      return values.get('JobComplete') === 'True' || values.get('PodPhase') === 'Succeeded' ? 'ready' : 'unready';
  }
}

export const hookWorkOf = (addon: string): string => `addon-${addon}-pre-delete`;
/** What the names of the works start with that each hold one of a chart's hooks. */
export const chartHookWorkOf = (addon: string): string => `addon-${addon}-hook-`;
export const isHookWork = ({ metadata }: Stored, addon: string): boolean =>
  [hookWorkOf(addon), chartHookWorkOf(addon)].some((start) => metadata.name.startsWith(start));

export function outlineWork(work: ManifestWork): WorkOutline {
  const current = (type: string): Condition | undefined => {
    const condition = conditionOf(work, type);
    return condition?.observedGeneration === work.metadata.generation ? condition : undefined;
  };
  const first: unknown = work.spec?.workload?.manifests?.[0];
  const hookRun = fits(hookManifest, first) ? first.metadata.annotations[HOOK_RUN] : undefined;
  const kinds =
    hookRun !== undefined || work.metadata.name.endsWith('-pre-delete') ? ['Job', 'Pod'] : ['Deployment', 'DaemonSet'];
  const expected = work.spec?.workload?.manifests?.filter(({ kind = '' }) => kinds.includes(kind)).length ?? 0;
  const resources = kinds.map((kind) => `${kind.toLowerCase()}s`);
  const verdicts = (work.status?.resourceStatus?.manifests ?? [])
    .filter(({ resourceMeta }) => resources.includes(resourceMeta?.resource ?? ''))
    .map(judge);
  const worst = (['failed', 'unready', 'unreported'] as const).find((verdict) => verdicts.includes(verdict));
  return {
    metadata: work.metadata,
    applied: current('Applied'),
    available: current('Available'),
    workloads: worst ?? (verdicts.length < expected ? 'unreported' : 'ready'),
    retentions: retentionsOf(work),
    isRetentionApplied: !whyUnconfirmed(work),
    isPruning: isPruning(work),
    hookRun,
  };
}

export function hashesOf(configs: readonly Pinned[]): Record<string, string> {
  return Object.fromEntries(configs.map((config): [string, string] => [configKeyOf(config), config.hash]).sort());
}

export function carries(work: Stored, configs: readonly Pinned[]): boolean {
  const carried = readStored(stringMap, annotationOf(work, CONFIG_HASHES));
  return configs.every(({ hash }) => hash) && isSame(carried, hashesOf(configs));
}
