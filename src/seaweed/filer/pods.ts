import { z } from 'zod';
import { builtInKind, type ObjectOf, type Stored } from '../../index.js';
import { type Live, Pods } from '../kinds.js';
import { ordinalIn, sizeOf } from '../plan/observed-state.js';
import { FILER_PORT, GRPC_OFFSET, MASTER_PORT } from '../spec/ports.js';

// Which pods Troupe may talk to, and on which port.

const text = z.string().optional();
const optional = z.boolean().optional();
const words = z.array(z.string()).optional();
const items = z.array(z.object({ key: z.string(), path: z.string() })).optional();
const source = z.object({ name: text, items, optional }).optional();
const keyRef = z.object({ name: text, key: z.string(), optional }).optional();

const container = z.object({
  ...{ name: z.string(), command: words, args: words, workingDir: text },
  env: z
    .array(
      z.object({
        name: z.string(),
        value: text,
        valueFrom: z.object({ secretKeyRef: keyRef, configMapKeyRef: keyRef }).optional(),
      }),
    )
    .optional(),
  envFrom: z.array(z.object({ prefix: text, secretRef: source, configMapRef: source })).optional(),
  volumeMounts: z.array(z.object({ name: z.string(), mountPath: z.string(), subPath: text })).optional(),
});
const volume = z.object({
  name: z.string(),
  secret: z.object({ secretName: text, items, optional }).optional(),
  configMap: source,
  projected: z.object({ sources: z.array(z.object({ secret: source, configMap: source })).nullish() }).optional(),
});
const condition = z.object({ type: z.string(), status: z.string(), lastTransitionTime: z.string().nullish() });

export const WeedPods = builtInKind(Pods, {
  spec: z.object({ containers: z.array(container), volumes: z.array(volume).optional() }),
  status: z.object({ conditions: z.array(condition).optional() }).optional(),
});
export type WeedPod = ObjectOf<typeof WeedPods>;
export type WeedContainer = z.infer<typeof container>;
export type WeedVolume = z.infer<typeof volume>;
export type Component = 'filer' | 'master';

export const isControlledBy = ({ metadata }: Stored, owner: Stored): boolean =>
  metadata.ownerReferences?.some(({ controller, uid }) => controller && uid === owner.metadata.uid) ?? false;

const readinessOf = ({ status }: WeedPod): z.infer<typeof condition> | undefined =>
  status?.conditions?.find(({ type, status }) => type === 'Ready' && status === 'True');

/**
 * The ready pods of a StatefulSet. Anyone who may create pods can copy labels, so a pod must also have the name of one
 * of its replicas, and be controlled by it.
 *
 * The one that has been ready longest comes first. So the choice changes only when that pod goes, and never falls on a
 * filer that has just started and is still copying from the others.
 */
export function readyPodsOf(set: Live, pods: readonly WeedPod[]): WeedPod[] {
  const prefix = `${set.metadata.name}-`;
  const ordinalOf = ({ metadata: { name } }: WeedPod): number =>
    ordinalIn(name, prefix).find((ordinal) => name === `${prefix}${ordinal}`) ?? Infinity;
  const since = (pod: WeedPod): string => readinessOf(pod)?.lastTransitionTime ?? '';
  return pods
    .filter((pod) => isControlledBy(pod, set) && ordinalOf(pod) < sizeOf(set))
    .filter((pod) => readinessOf(pod) && !pod.metadata.deletionTimestamp)
    .sort((a, b) => since(a).localeCompare(since(b)) || ordinalOf(a) - ordinalOf(b));
}

/** A webhook may have put another container first. */
export const containerIn = ({ spec }: WeedPod, component: Component): WeedContainer | undefined =>
  spec.containers.find(({ name }) => name === component) ?? spec.containers[0];

/** The last value of one of weed's flags, which may have come from `extraArgs`. */
export function flagOf(container: WeedContainer | undefined, name: string): string | undefined {
  const line = [...(container?.command ?? []), ...(container?.args ?? [])].join(' ').replace(/["']/g, '');
  const flag = new RegExp(`(?<=\\s)--?${name.replaceAll('.', '\\.')}(?:=|\\s+)(\\S+)`, 'g');
  return [...line.matchAll(flag)].at(-1)?.[1];
}

/** Whatever `-ip.bind` says, weed listens on loopback too, which is where a port-forward arrives. */
export function grpcPortOf(pod: WeedPod, component: Component): number {
  const portIn = (flag: string): number | undefined => {
    const port = Number(flagOf(containerIn(pod, component), flag));
    return Number.isInteger(port) && port > 0 ? port : undefined;
  };
  return portIn('port.grpc') ?? (portIn('port') ?? (component === 'filer' ? FILER_PORT : MASTER_PORT)) + GRPC_OFFSET;
}
