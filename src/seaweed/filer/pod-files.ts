import { posix } from 'node:path';
import type { WeedContainer, WeedVolume } from './pods.js';

// Where the files and variables of a container come from.

/** One key of a Secret or a ConfigMap. */
export interface Source {
  readonly kind: 'Secret' | 'ConfigMap';
  readonly name: string;
  readonly key: string;
  /** The pod starts without the object. */
  readonly optional: boolean;
}

interface Projection {
  readonly name?: string | undefined;
  readonly optional?: boolean | undefined;
  readonly items?: readonly { readonly key: string; readonly path: string }[] | undefined;
}

function sourcesIn(kind: Source['kind'], projection: Projection | undefined, path: string): Source[] {
  const { name, items, optional = false } = projection ?? {};
  const key = items?.length ? items.find((item) => posix.normalize(item.path) === path)?.key : path;
  return name && key && !key.includes('/') ? [{ kind, name, key, optional }] : [];
}

/** The keys that may be this file, of which the first that exists is. None if it is not from a Secret or a ConfigMap. */
export function sourcesOfFile(container: WeedContainer, volumes: readonly WeedVolume[], file: string): Source[] {
  const [innermost] = (container.volumeMounts ?? [])
    .map((mount) => ({ ...mount, rest: posix.relative(posix.resolve('/', mount.mountPath), file) }))
    .filter(({ rest }) => rest.split('/')[0] !== '..')
    .sort((a, b) => a.rest.length - b.rest.length);
  const volume = volumes.find(({ name }) => name === innermost?.name);
  if (!innermost || !volume) return [];
  const path = posix.join(innermost.subPath ?? '', innermost.rest);
  const { secret, configMap, projected } = volume;
  const parts = projected?.sources ?? [{ secret: secret && { ...secret, name: secret.secretName }, configMap }];
  return parts
    .flatMap((part) => [...sourcesIn('Secret', part.secret, path), ...sourcesIn('ConfigMap', part.configMap, path)])
    .reverse();
}

/** The value of a variable, or the keys that may hold it, of which the first that exists does. */
export function sourcesOfVariable({ env = [], envFrom = [] }: WeedContainer, name: string): string | Source[] {
  const own = env.findLast((each) => each.name === name);
  if (own && !own.valueFrom) return own.value ?? '';
  const { secretKeyRef, configMapKeyRef } = own?.valueFrom ?? {};
  const inherited = envFrom
    .filter(({ prefix = '' }) => name.startsWith(prefix))
    .flatMap(({ prefix = '', secretRef, configMapRef }) => [
      ...sourcesIn('Secret', secretRef, name.slice(prefix.length)),
      ...sourcesIn('ConfigMap', configMapRef, name.slice(prefix.length)),
    ]);
  return [
    ...sourcesIn('Secret', secretKeyRef, secretKeyRef?.key ?? ''),
    ...sourcesIn('ConfigMap', configMapKeyRef, configMapKeyRef?.key ?? ''),
    ...inherited.reverse(),
  ];
}
