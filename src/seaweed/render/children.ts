import type { Store } from '../spec/schema.js';
import type { Child } from './child.js';
import { filerChildren, gatewayChildren, masterChildren } from './components.js';
import { componentIngressesOf, sharedIngressOf } from './network.js';
import { poolChildren, serversOf, type SizedPool } from './volumes.js';

export const idOf = ({ kind, name }: Pick<Child, 'kind' | 'name'>): string => `${kind.kind} ${name}`;

/** The long-running children of a Seaweed, in creation order. */
export function childrenOf(store: Store, pools: readonly SizedPool[]): Child[] {
  const { filer, s3 } = store.spec;
  return [
    ...masterChildren(store),
    ...pools.flatMap((pool) => poolChildren(store, pool)),
    ...(filer ? filerChildren(store, filer) : []),
    ...(s3 ? gatewayChildren(store, s3) : []),
    ...sharedIngressOf(store, pools.flatMap(serversOf)),
    ...componentIngressesOf(store, pools[0]?.name),
  ];
}
