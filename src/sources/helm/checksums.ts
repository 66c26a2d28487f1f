import type { Manifest } from '../../domain/manifest.js';
import { isSame } from '../../resources/compare.js';
import { isMap, memberOf } from '../../resources/values.js';

// What a `checksum` annotation on a pod template may stand for: the ConfigMaps and Secrets that the pods read.

/** On an object from the cluster, a key that the chart does not have is someone else's, and stays. */
export function hasChanged({ data }: Manifest, predecessor: unknown): boolean {
  const before = memberOf(predecessor, 'data');
  const isLive = memberOf(memberOf(predecessor, 'metadata'), 'uid') !== undefined;
  return !isSame(isLive && isMap(before) ? { ...before, ...(isMap(data) && data) } : data, before);
}
