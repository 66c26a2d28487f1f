import { isSame } from '../common/status.js';
import { idOf, type Manifest } from '../templates/manifest.js';
import { isMap, memberOf } from './values.js';

// What a `checksum` annotation on a pod template may stand for: the ConfigMaps and Secrets that the pods read.

const REFERENCE = /^(configMap|secret)(Ref|KeyRef)?$/;

/** The ids of those that a workload mounts or takes variables from. */
export function configsUsedBy({ metadata: { namespace }, spec }: Manifest): string[] {
  const usedIn = (value: unknown): string[] =>
    Object.entries(typeof value === 'object' && value !== null ? value : {}).flatMap(([key, member]) => {
      const name = memberOf(member, 'secretName') ?? memberOf(member, 'name');
      if (!REFERENCE.test(key) || typeof name !== 'string') return usedIn(member);
      return idOf({ apiVersion: 'v1', kind: key.startsWith('secret') ? 'Secret' : 'ConfigMap', namespace, name });
    });
  return usedIn(memberOf(spec, 'template'));
}

/** On an object from the cluster, a key that the chart does not have is someone else's, and stays. */
export function hasChanged({ data }: Manifest, predecessor: unknown): boolean {
  const before = memberOf(predecessor, 'data');
  const isLive = memberOf(memberOf(predecessor, 'metadata'), 'uid') !== undefined;
  return !isSame(isLive && isMap(before) ? { ...before, ...(isMap(data) && data) } : data, before);
}
