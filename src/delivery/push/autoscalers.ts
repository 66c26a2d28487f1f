import { z } from 'zod';
import type { Identity, Manifest } from '../../domain/manifest.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { fits } from '../../resources/fields.js';
import { Autoscalers } from '../../resources/workloads.js';
import type { Entry } from './inventory.js';
import type { Observed } from './live.js';

/** Those that need no HorizontalPodAutoscaler, by the name of their field manager. */
const STANDALONE = /autoscal|^keda/i;
const HPA_CONTROLLER = 'kube-controller-manager';

const withReplicas = z.object({ spec: z.looseObject({ replicas: z.number() }) });

export const setsReplicas = (manifest: Manifest): boolean => fits(withReplicas, manifest);

export function withoutReplicas(manifest: Manifest): Manifest {
  return fits(withReplicas, manifest) ? { ...manifest, spec: { ...manifest.spec, replicas: undefined } } : manifest;
}

/** Whether an autoscaler has taken over `spec.replicas`. If anyone else has, that is drift. */
export async function isAutoscaled(
  api: KubeApi,
  { kind, name, namespace }: Identity,
  { scalers }: Observed,
): Promise<boolean> {
  if (scalers.length === 0) return false;
  if (scalers.some((manager) => STANDALONE.test(manager))) return true;
  const autoscalers = await api.list(Autoscalers, { namespace }).catch(ignoring(403));
  return (
    autoscalers?.some(({ spec: { scaleTargetRef: target } }) => target.kind === kind && target.name === name) ??
    scalers.includes(HPA_CONTROLLER)
  );
}

/** Whether the manifest's `replicas` count again. */
export async function hasLostAutoscaler(
  api: KubeApi,
  entry: Entry | undefined,
  live: Observed | undefined,
): Promise<boolean> {
  return entry?.scaled === true && live !== undefined && !(await isAutoscaled(api, entry, live));
}
