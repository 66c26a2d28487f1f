import { keyOf } from '../../../index.js';
import { hasFinalizer, isDeleting } from '../assess.js';
import { Buckets } from '../bucket/schema.js';
import type { Pass, Referrer } from '../contract.js';
import { seaweedOf } from '../references.js';
import type { S3Kind } from '../schema.js';
import type { Inventory } from './inventory.js';
import { byOwner, type IamObjects, refOf } from './plan/planning.js';
import { S3Credentials, S3Identities, S3Policies, S3PolicyBindings } from './schema.js';

/**
 * The objects come from caches, which may be behind. So before anything is withdrawn from an owner that they lack, the
 * API server is asked, and an owner that still refers to the Seaweed is added as `held`.
 */
export async function withUnlisted(
  { api, seaweed }: Pass,
  objects: IamObjects,
  inventory: Inventory,
): Promise<IamObjects> {
  async function completed<Spec, Status extends object>(
    kind: S3Kind<Spec, Status>,
    listed: readonly Referrer<Spec, Status>[],
    records: readonly object[],
  ): Promise<Referrer<Spec, Status>[]> {
    const all = byOwner(listed);
    const owners = new Set(
      records.flatMap((record) => ('owner' in record && typeof record.owner === 'string' ? record.owner : [])),
    );
    for (const owner of owners) {
      const object = all.has(owner) ? undefined : await api.get(kind, refOf(owner));
      if (!object || (isDeleting(object) && !hasFinalizer(kind, object))) continue;
      if (keyOf(seaweedOf(kind, object)) === keyOf(seaweed.metadata)) all.set(owner, { is: 'held', object });
    }
    return [...all.values()];
  }
  return {
    ...objects,
    identities: await completed(S3Identities, objects.identities, inventory.users),
    credentials: await completed(S3Credentials, objects.credentials, inventory.keys),
    policies: await completed(S3Policies, objects.policies, inventory.policies),
    bindings: await completed(S3PolicyBindings, objects.bindings, inventory.attachments),
    buckets: await completed(Buckets, objects.buckets, inventory.grants),
  };
}
