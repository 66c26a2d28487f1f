import { z } from 'zod';
import { WITHHELD_TTL } from '../resources/marks.js';
import { annotated, groupKindOf, type Manifest } from './manifest.js';

const expiringJob = z.object({ spec: z.looseObject({ ttlSecondsAfterFinished: z.int().nonnegative() }) });

/**
 * A Job that expires before anyone has seen how it ended looks like one that never ran, and would be run again. So its
 * time to live waits in an annotation.
 */
export function withTtlWithheld(manifest: Manifest): Manifest {
  const spec = groupKindOf(manifest) === 'Job.batch' ? expiringJob.safeParse(manifest).data?.spec : undefined;
  if (!spec) return manifest;
  const { ttlSecondsAfterFinished, ...rest } = spec;
  return annotated({ ...manifest, spec: rest }, { [WITHHELD_TTL]: String(ttlSecondsAfterFinished) });
}
