import type { Query } from '../../kube/api.js';
import type { KindName } from '../../resources/kind.js';
import type { Ref } from '../../resources/meta.js';

type Parameters = Readonly<Record<string, string | undefined>>;

/** Names come from users, so each stays one segment of the path. */
function segment(text: string): string {
  if (text === '' || text === '.' || text === '..' || /[/%]/.test(text)) {
    throw new Error(`${JSON.stringify(text)} is not a valid name`);
  }
  return encodeURIComponent(text);
}

export const versionsPath = (group: string): string => `/apis/${segment(group)}`;

export function groupPath({ group, version }: Pick<KindName, 'group' | 'version'>): string {
  return group ? `${versionsPath(group)}/${segment(version)}` : `/api/${segment(version)}`;
}

export function collectionPath(kind: KindName, namespace: string | undefined): string {
  return `${groupPath(kind)}${kind.namespaced && namespace ? `/namespaces/${segment(namespace)}` : ''}/${kind.plural}`;
}

export function objectPath(kind: KindName, { name, namespace }: Ref): string {
  return `${collectionPath(kind, namespace)}/${segment(name)}`;
}

export function queryPath(kind: KindName, query: Query, parameters: Parameters): string {
  const { namespace, labelSelector, fieldSelector } = query;
  const given = Object.entries<string | undefined>({ labelSelector, fieldSelector, ...parameters }).filter(
    (entry): entry is [string, string] => Boolean(entry[1]),
  );
  return `${collectionPath(kind, namespace)}?${new URLSearchParams(given).toString()}`;
}
