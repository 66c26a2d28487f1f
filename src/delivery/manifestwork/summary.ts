import { z } from 'zod';
import type { WorkSummary } from '../../domain/install/works.js';
import { type Condition, conditionOf } from '../../resources/conditions.js';
import { fits } from '../../resources/fields.js';
import { HOOK_RUN } from '../../resources/marks.js';
import type { Stored } from '../../resources/meta.js';
import type { ManifestWork } from '../../resources/ocm/work.js';
import { isPruning, retentionsOf, whyUnconfirmed } from './retention.js';

type ManifestStatus = NonNullable<
  NonNullable<NonNullable<ManifestWork['status']>['resourceStatus']>['manifests']
>[number];

const hookManifest = z.object({ metadata: z.object({ annotations: z.object({ [HOOK_RUN]: z.string() }) }) });

function workloadStateOf({ resourceMeta, statusFeedback }: ManifestStatus): WorkSummary['workloads'] {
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

export const sharedHookWorkOf = (addon: string): string => `addon-${addon}-pre-delete`;
/** What the names of the works start with that each hold a single hook. */
export const singleHookWorkOf = (addon: string): string => `addon-${addon}-hook-`;
export const isHookWork = ({ metadata }: Stored, addon: string): boolean =>
  [sharedHookWorkOf(addon), singleHookWorkOf(addon)].some((start) => metadata.name.startsWith(start));

export function summarizeWork(work: ManifestWork): WorkSummary {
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
  const states = (work.status?.resourceStatus?.manifests ?? [])
    .filter(({ resourceMeta }) => resources.includes(resourceMeta?.resource ?? ''))
    .map(workloadStateOf);
  const worst = (['failed', 'unready', 'unreported'] as const).find((state) => states.includes(state));
  return {
    metadata: work.metadata,
    applied: current('Applied'),
    available: current('Available'),
    workloads: worst ?? (states.length < expected ? 'unreported' : 'ready'),
    retentions: retentionsOf(work),
    isRetentionApplied: !whyUnconfirmed(work),
    isPruning: isPruning(work),
    hookRun,
  };
}
