import { z } from 'zod';
import { fits, list, part, text } from '../resources/fields.js';
import { DELETE_DATA } from '../resources/marks.js';
import { describe, type Identity, type Manifest } from './manifest.js';
import { deletesData } from './removal/data.js';

const scalable = z.object({
  spec: z.object({
    replicas: z.number().nullish(),
    volumeClaimTemplates: list(z.unknown()).nullable(),
    persistentVolumeClaimRetentionPolicy: part({ whenScaled: text.nullable() }).nullable(),
  }),
});

export interface Scaling {
  readonly replicas: number | undefined;
  /** What becomes of the claims of the pods that a smaller count removes, if it has claims and says so. */
  readonly whenScaled: string | undefined;
}

/** Nothing comes back for an object that says neither. */
export function scalingOf(object: unknown): Scaling | undefined {
  if (!fits(scalable, object)) return undefined;
  const { volumeClaimTemplates, persistentVolumeClaimRetentionPolicy: policy } = object.spec;
  const replicas = object.spec.replicas ?? undefined;
  const whenScaled = volumeClaimTemplates?.length ? (policy?.whenScaled ?? undefined) : undefined;
  return replicas === undefined && whenScaled === undefined ? undefined : { replicas, whenScaled };
}

/** A HorizontalPodAutoscaler, KEDA's ScaledObject, or any other kind that has copied their field. */
const scaler = z.object({ spec: z.object({ scaleTargetRef: z.object({ kind: text, name: z.string() }) }) });
const commands = z.object({ command: list(z.string()).nullable(), args: list(z.string()).nullable() });
const workload = z.object({
  spec: z.object({ template: z.object({ spec: z.object({ containers: z.array(commands) }) }) }),
});

export const scaleKeyOf = ({ kind, name }: Pick<Identity, 'kind' | 'name'>): string => `${kind}/${name}`.toLowerCase();

/** What the object is there to scale, in the form of `scaleKeyOf`. */
export function scaleTargetsOf(object: unknown): string[] {
  if (fits(scaler, object)) {
    const { kind = 'Deployment', name } = object.spec.scaleTargetRef;
    return [scaleKeyOf({ kind, name })];
  }
  // The cluster-proportional autoscaler has no object of its own.
  return (fits(workload, object) ? object.spec.template.spec.containers : [])
    .flatMap(({ command, args }) => [...(command ?? []), ...(args ?? [])])
    .flatMap((word) => /^--target=(.+)/.exec(word)?.[1]?.toLowerCase().split(',') ?? []);
}

/** Whether applying the manifest over what is running would have Kubernetes delete claims that it may not. */
export function scalesAwayData(running: Scaling | undefined, manifest: Manifest): boolean {
  const { replicas = 1, whenScaled = running?.whenScaled } = scalingOf(manifest) ?? {};
  return whenScaled === 'Delete' && replicas < (running?.replicas ?? 1) && !deletesData(manifest);
}

export const notScaledDown = (identity: Identity): string =>
  `${describe(identity)} is not scaled down, because that would delete claims. To allow that, annotate its manifest or the add-on ${DELETE_DATA}: "true"`;
