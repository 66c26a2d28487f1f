import { accessTo } from '../../resources/identity.js';
import { LARGE_BODY, SMALL_BODY } from '../bodies.js';
import type { BodyLimit, Call, Head } from '../contract.js';
import type { StoredType } from './catalog.js';
import { single } from './query.js';
import { refIn } from './resource.js';

export type Change =
  | { readonly is: 'create'; readonly type: StoredType }
  | { readonly is: 'act' | 'replace' | 'patch' | 'remove'; readonly type: StoredType; readonly id: string };

const VERBS = { act: 'get', replace: 'update', patch: 'patch', remove: 'delete' } as const;

const NAMESPACE_UNKNOWN: BodyLimit = {
  ...SMALL_BODY,
  remedy: 'a larger one is read only once you are known to have the right to create it, so add ?namespace=NAME',
};

/** Asks the hub before a body is read, so that one who may not make a change cannot make the replica parse for them. */
export async function authorizeChange(call: Call & Head, change: Change): Promise<BodyLimit> {
  const { kind } = change.type;
  if (change.is !== 'create') {
    if (change.is === 'act') call.note({ action: call.query.get('action') ?? undefined });
    const ref = refIn(kind, change.id);
    await call.authorize(accessTo(kind, VERBS[change.is], ref));
    // An action is authorized by its own writes, so until then its caller may be no more than a reader.
    if (change.is === 'act') return (await call.may(accessTo(kind, 'patch', ref))) ? LARGE_BODY : SMALL_BODY;
    return change.is === 'remove' ? SMALL_BODY : LARGE_BODY;
  }
  const namespace = kind.namespaced ? single(call.query, 'namespace') : undefined;
  const access = accessTo(kind, 'create', { namespace });
  if (kind.namespaced && namespace === undefined) return (await call.may(access)) ? LARGE_BODY : NAMESPACE_UNKNOWN;
  await call.authorize(access);
  return LARGE_BODY;
}
