import type { ValidSeaweed } from '../spec/schema.js';
import type { Child } from './child.js';
import { filerChildren, gatewayChildren, masterChildren } from './components.js';
import { componentIngressesOf, sharedIngressOf } from './network.js';
import { poolChildren, serversOf, type SizedPool } from './volumes.js';

/** The long-running children of a Seaweed, in creation order. */
export function childrenOf(seaweed: ValidSeaweed, pools: readonly SizedPool[]): Child[] {
  const { filer, s3 } = seaweed.spec;
  return [
    ...masterChildren(seaweed),
    ...pools.flatMap((pool) => poolChildren(seaweed, pool)),
    ...(filer ? filerChildren(seaweed, filer) : []),
    ...(s3 ? gatewayChildren(seaweed, s3) : []),
    ...sharedIngressOf(seaweed, pools.flatMap(serversOf)),
    ...componentIngressesOf(seaweed, pools[0]?.name),
  ];
}
