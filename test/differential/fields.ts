// An object as fields that can be compared between clusters.
import { at, isList, isObject, type Json, listAt, toJson } from './json.js';
import type { Manifest } from './series.js';

/** By path, each value as JSON. An object that is absent has none. */
export type Fields = ReadonlyMap<string, string>;

export const EXISTS = '(exists)';
/** The API server allocates node ports above this one. A series that chooses one takes it from below. */
const LAST_CHOSEN_PORT = 30_085;

/** What the server writes, and the marks by which each tool knows its objects. */
const BOOKKEEPING = [
  /^\.(status|apiVersion)\b/,
  /^\.metadata\.(uid|resourceVersion|generation|creationTimestamp|managedFields)\b/,
  /^\.metadata\.labels\.(troupe\.dev\/(addon|cluster)|app\.kubernetes\.io\/managed-by)$/,
  /^\.metadata\.annotations\.(meta\.helm\.sh\/|kubectl\.kubernetes\.io\/last-applied-configuration$|deprecated\.daemonset\.)/,
  /^\.metadata\.annotations\.(troupe\.dev\/hook-run|addon\.open-cluster-management\.io\/deletion-orphan)$/,
  /(controller-uid|job-name)$/,
];

/** These say the same when they are empty as when they are absent. */
const SAME_WHEN_EMPTY = /\.(metadata|labels|annotations|affinity|securityContext|capabilities|resources|lifecycle)$/;

function* leavesOf(value: Json | undefined, path: string): Generator<[string, string]> {
  if (value === undefined || BOOKKEEPING.some((pattern) => pattern.test(path))) return;
  if (isList(value) && value.length > 0) {
    // Troupe gives the containers of a template this variable.
    const items = value.filter((item) => !(path.endsWith('.env') && at(item, 'name') === 'CLUSTER_NAME'));
    for (const [index, item] of items.entries()) yield* leavesOf(item, `${path}[${index}]`);
  } else if (isObject(value) && (Object.keys(value).length > 0 || SAME_WHEN_EMPTY.test(path))) {
    for (const [key, item] of Object.entries(value)) yield* leavesOf(item, `${path}.${key}`);
  } else {
    yield [path, toJson(value)];
  }
}

const isAllocated = (path: string, value: string): boolean =>
  (/^\.spec\.clusterIP/.test(path) && value !== '"None"') ||
  (/^\.spec\.(ports\[\d+\]\.n|healthCheckN)odePort$/.test(path) && Number(value) > LAST_CHOSEN_PORT);

/** What the server gave the object, and what others therefore rely on. */
function identitiesOf(object: Manifest | undefined): Map<string, Json | undefined> {
  const ports = listAt(object, 'spec', 'ports').map((port): [string, Json | undefined] => [
    `nodePort of ${toJson([at(port, 'name'), at(port, 'port'), at(port, 'protocol')])}`,
    at(port, 'nodePort'),
  ]);
  return new Map([['uid', object?.metadata.uid], ['clusterIP', at(object, 'spec', 'clusterIP')], ...ports]);
}

/** With the object as it was `before` the step, there are also fields such as `(uid)`, which say whether that was kept. */
export function fieldsOf(object: Manifest | undefined, before?: Manifest): Fields {
  // The controllers that would finish these off do not run here.
  if (!object || object.metadata.deletionTimestamp || at(object, 'spec', 'ttlSecondsAfterFinished') !== undefined) {
    return new Map();
  }
  const fields = new Map([[EXISTS, 'true']]);
  for (const [path, value] of leavesOf(object, '')) fields.set(path, isAllocated(path, value) ? 'allocated' : value);
  const earlier = identitiesOf(before);
  for (const [name, value] of identitiesOf(object)) {
    if (value && earlier.get(name)) fields.set(`(${name})`, value === earlier.get(name) ? 'kept' : 'new');
  }
  return fields;
}
