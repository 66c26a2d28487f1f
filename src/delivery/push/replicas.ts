import type { Identity, Manifest } from '../../domain/manifest.js';
import { scalesAwayData, scalingOf } from '../../domain/scaling.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { isSame } from '../../resources/compare.js';
import type { KindName } from '../../resources/kind.js';
import { Autoscalers } from '../../resources/workloads.js';
import type { DesiredObject } from './desired.js';
import { parsePath } from './field-paths.js';
import type { Entry } from './inventory.js';
import type { Observed } from './live.js';
import type { Target } from './target.js';

// When `spec.replicas` is not set to what the manifest says: for an autoscaler, and to keep data.

/** By the names of their field managers. */
const MANAGERS = { standalone: /autoscal/i, keda: /^keda/i, hpa: /^kube-controller-manager$/ };

const REPLICAS = parsePath('.spec.replicas');

/** Nothing comes back if Troupe may not look. */
async function isTargeted(
  api: KubeApi,
  by: KindName,
  { kind, name, namespace }: Identity,
): Promise<boolean | undefined> {
  const scalers = await api.list({ ...by, schema: Autoscalers.schema }, { namespace }).catch(ignoring(403));
  return scalers?.some(
    ({ spec: { scaleTargetRef: target } }) => (target.kind ?? 'Deployment') === kind && target.name === name,
  );
}

/** Whether an autoscaler has taken over `spec.replicas`. If anyone else has, that is drift. */
async function isAutoscaled(api: KubeApi, identity: Identity, { scalers, scaling }: Observed): Promise<boolean> {
  if (!scalers) return false;
  const isBy = (pattern: RegExp): boolean => scalers.some((manager) => pattern.test(manager));
  if (isBy(MANAGERS.standalone)) return true;
  // The `scale` subresource records no manager for zero. KEDA scales to zero, where a HorizontalPodAutoscaler gives up.
  if (isBy(MANAGERS.keda) || scaling?.replicas === 0) {
    const kind = await api.discover('keda.sh/v1alpha1', 'ScaledObject');
    return kind !== undefined && ((await isTargeted(api, kind, identity)) ?? true);
  }
  return (await isTargeted(api, Autoscalers, identity)) ?? isBy(MANAGERS.hpa);
}

const withReplicas = (manifest: Manifest, replicas: number | undefined): Manifest => ({
  ...manifest,
  spec: { ...(manifest.spec as object), replicas },
});

/** The draft with the replicas that may be applied over the live object. */
export async function withSafeReplicas(
  target: Target,
  desired: DesiredObject,
  draft: Manifest,
  live: Observed,
): Promise<Manifest> {
  if (!live.scaling) return draft;
  if (scalingOf(draft)?.replicas === undefined && live.scalers) return draft;
  if (await isAutoscaled(target.ownApi, desired.identity, live)) return withReplicas(draft, undefined);
  const keepsData = scalesAwayData(live.scaling, draft) && !(await target.context.deletesData());
  return keepsData ? withReplicas(draft, live.scaling.replicas) : draft;
}

/** What the inventory says of an object that has just been written with other replicas than its manifest's. */
export function scalingEntryFor(
  { manifest, ignored }: DesiredObject,
  { scalers, scaling }: Observed,
): Pick<Entry, 'scaled' | 'oversized'> {
  const replicas = scalingOf(manifest)?.replicas;
  if (scalers) return replicas === undefined ? {} : { scaled: true };
  const isIgnored = ignored.some(({ path }) => isSame(path, REPLICAS));
  const isLarger = scaling?.whenScaled !== undefined && (scaling.replicas ?? 1) > (replicas ?? 1);
  return isLarger && !isIgnored ? { oversized: true } : {};
}

/** Whether the manifest's replicas, which were not applied, may be now. */
export async function areReplicasDue(
  target: Target,
  entry: Entry | undefined,
  live: Observed | undefined,
): Promise<boolean> {
  if (!entry || !live) return false;
  if (entry.oversized) return live.scaling?.whenScaled !== 'Delete' || target.context.deletesData();
  return entry.scaled === true && !(await isAutoscaled(target.ownApi, entry, live));
}
