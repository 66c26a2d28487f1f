import { isSame, replacing } from '../resources/compare.js';
import type { Kind } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import type { KubeApi } from './api.js';

/** Sets the given status fields and leaves the others alone. Nothing is written if they are already so. */
export async function settleStatus<T extends Stored & { status?: object | undefined }>(
  api: KubeApi,
  kind: Kind<T>,
  live: T,
  wanted: Partial<NonNullable<T['status']>>,
): Promise<T> {
  const liveField = (field: string): unknown => Reflect.get(live.status ?? {}, field);
  const changed = Object.entries(wanted).filter(([field, value]) => !isSame(liveField(field), value));
  if (changed.length === 0) return live;
  return api.patchStatus(
    kind,
    live,
    Object.fromEntries(changed.map(([field, value]) => [field, replacing(liveField(field), value)])),
  );
}
