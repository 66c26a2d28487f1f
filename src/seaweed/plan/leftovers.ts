import { type Live, WORKLOADS } from '../kinds.js';
import { type Child, idOf } from '../render/child.js';
import { hasTemplateHash } from './changes.js';
import { componentOf, type LiveChild, type ObservedState } from './observed-state.js';

// The SeaweedFS operator keeps an admin or workers running after the spec has dropped them. Someone may rely on them,
// so Troupe deletes only those that it has made or adopted.

const KEPT = ['admin', 'worker', 'sftp'];

/** The workloads that the spec does not ask for, and that Troupe has never run. */
export function leftoversIn(observed: ObservedState, wanted: readonly Child[]): LiveChild[] {
  const ids = new Set(wanted.map(idOf));
  return observed
    .owned()
    .filter(({ kind, live }) => WORKLOADS.includes(kind) && KEPT.includes(componentOf(live) ?? ''))
    .filter(({ kind, live }) => !hasTemplateHash(live) && !ids.has(idOf({ kind, name: live.metadata.name })));
}

/** Whether an unwanted child is one of them, or a Service or the like that leads to one. */
export const belongsTo = (leftovers: readonly LiveChild[], live: Live): boolean =>
  !hasTemplateHash(live) && leftovers.some((each) => componentOf(each.live) === componentOf(live));
