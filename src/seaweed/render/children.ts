import type { ValidSeaweed } from '../spec/schema.js';
import { missingForSftp } from '../spec/sftp.js';
import { adminChildren } from './admin.js';
import type { Child } from './child.js';
import { filerChildren, gatewayChildren, masterChildren } from './components.js';
import { componentIngressesOf, sharedIngressOf } from './network.js';
import { sftpChildren } from './sftp.js';
import { poolChildren, serversOf, type SizedPool } from './volumes.js';
import { workerChildren } from './worker.js';

/** The long-running children of a Seaweed, in creation order. */
export function childrenOf(seaweed: ValidSeaweed, pools: readonly SizedPool[]): Child[] {
  const { filer, admin, worker, s3, sftp } = seaweed.spec;
  return [
    ...masterChildren(seaweed),
    ...pools.flatMap((pool) => poolChildren(seaweed, pool)),
    ...(filer ? filerChildren(seaweed, filer) : []),
    ...(admin ? adminChildren(seaweed, admin) : []),
    ...(admin && worker ? workerChildren(seaweed, worker) : []),
    ...(s3 ? gatewayChildren(seaweed, s3) : []),
    ...(sftp && missingForSftp(seaweed.spec).length === 0 ? sftpChildren(seaweed, sftp) : []),
    ...sharedIngressOf(seaweed, pools.flatMap(serversOf)),
    ...componentIngressesOf(seaweed, pools[0]?.name),
  ];
}
