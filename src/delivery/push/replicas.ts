import type { Identity, Manifest } from '../../domain/manifest.js';
import { scaleKeyOf, scalesAwayData, scaleTargetsOf, scalingOf } from '../../domain/scaling.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import type { KindName } from '../../resources/kind.js';
import { Autoscalers } from '../../resources/workloads.js';
import type { DesiredObject } from './desired.js';
import type { Entry } from './inventory.js';
import type { Observed } from './live.js';
import type { Target } from './target.js';

// When `spec.replicas` is not set to what the manifest says: for an autoscaler, and to keep data.

/** By the names of their field managers. */
const MANAGERS = { standalone: /autoscal/i, keda: /^keda/i, hpa: /^kube-controller-manager$/ };

/** If Troupe may not look, the answer is `otherwise`. */
async function isTargeted(api: KubeApi, by: KindName, identity: Identity, otherwise: boolean): Promise<boolean> {
  const { namespace } = identity;
  const scalers = await api.list({ ...by, schema: Autoscalers.schema }, { namespace }).catch(ignoring(403));
  return scalers?.flatMap(scaleTargetsOf).includes(scaleKeyOf(identity)) ?? otherwise;
}

async function isTargetedByKeda(api: KubeApi, identity: Identity): Promise<boolean> {
  const kind = await api.discover('keda.sh/v1alpha1', 'ScaledObject');
  return kind !== undefined && isTargeted(api, kind, identity, true);
}

/** Whether an autoscaler has taken over `spec.replicas`. If anyone else has, that is drift. */
async function isAutoscaled(api: KubeApi, identity: Identity, { scalers, scaling }: Observed): Promise<boolean> {
  if (!scalers) return false;
  const isBy = (pattern: RegExp): boolean => scalers.some((manager) => pattern.test(manager));
  if (isBy(MANAGERS.standalone)) return true;
  // The `scale` subresource records no manager for zero. KEDA scales to zero, where a HorizontalPodAutoscaler gives up.
  if (isBy(MANAGERS.keda) || scaling?.replicas === 0) return isTargetedByKeda(api, identity);
  return isTargeted(api, Autoscalers, identity, isBy(MANAGERS.hpa));
}

/** Whether an autoscaler is aimed at it, though it may have had no reason to scale yet. */
async function awaitsAutoscaler(api: KubeApi, { identity, isScaleTarget }: DesiredObject): Promise<boolean> {
  if (isScaleTarget) return true;
  return (await isTargeted(api, Autoscalers, identity, true)) || isTargetedByKeda(api, identity);
}

const withReplicas = (manifest: Manifest, replicas: number | undefined): Manifest => ({
  ...manifest,
  spec: { ...(manifest.spec as object), replicas },
});

/** A draft, and what the inventory says if its replicas are not the manifest's. */
export type Scaled = { readonly draft: Manifest } & Pick<Entry, 'scaled' | 'oversized'>;

/** The draft with the replicas that may be applied over the live object. */
export async function withSafeReplicas(
  target: Target,
  desired: DesiredObject,
  draft: Manifest,
  live: Observed,
): Promise<Scaled> {
  if (!live.scaling) return { draft };
  const { replicas: running = 1 } = live.scaling;
  if (scalingOf(draft)?.replicas === undefined) {
    // Even a null would take the field from its manager.
    if (live.scalers) return { draft: withReplicas(draft, undefined) };
    // Without the field the server would go back to one, so it stays until the autoscaler takes it.
    if (running > 1 && (await awaitsAutoscaler(target.ownApi, desired))) return { draft: withReplicas(draft, running) };
  } else if (await isAutoscaled(target.ownApi, desired.identity, live)) {
    return { draft: withReplicas(draft, undefined), scaled: true };
  }
  const keepsData = scalesAwayData(live.scaling, draft) && !(await target.context.deletesData());
  return keepsData ? { draft: withReplicas(draft, running), oversized: true } : { draft };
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
