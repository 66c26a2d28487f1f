import { z } from 'zod';
import { fits, list, part, text } from '../resources/fields.js';
import { DELETE_DATA } from '../resources/marks.js';
import { describe, type Identity, type Manifest } from './manifest.js';
import { deletesData } from './removal/data.js';

const scalable = z.object({
  spec: z.object({
    replicas: z.number().optional(),
    volumeClaimTemplates: list(z.unknown()),
    persistentVolumeClaimRetentionPolicy: part({ whenScaled: text }),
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
  const { replicas, volumeClaimTemplates, persistentVolumeClaimRetentionPolicy: policy } = object.spec;
  const whenScaled = volumeClaimTemplates?.length ? policy?.whenScaled : undefined;
  return replicas === undefined && whenScaled === undefined ? undefined : { replicas, whenScaled };
}

/** Whether applying the manifest over what is running would have Kubernetes delete claims that it may not. */
export function scalesAwayData(running: Scaling | undefined, manifest: Manifest): boolean {
  const { replicas = 1, whenScaled = running?.whenScaled } = scalingOf(manifest) ?? {};
  return whenScaled === 'Delete' && replicas < (running?.replicas ?? 1) && !deletesData(manifest);
}

export const notScaledDown = (identity: Identity): string =>
  `${describe(identity)} is not scaled down, because that would delete claims. To allow that, annotate its manifest or the add-on ${DELETE_DATA}: "true"`;
