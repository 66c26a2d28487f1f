import { isDnsLabel } from '../resources/marks.js';
import type { Ref } from '../resources/meta.js';
import type { Executor } from '../resources/ocm/work.js';
import { RenderError } from './manifest.js';

/** The server takes a name that no ServiceAccount could have for an ordinary user's. */
const isAccountName = (name: string): boolean =>
  name.length <= 253 && name.split('.').every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part));

/** The ServiceAccount that an executor names. Throws `RenderError` if it names none. */
export function accountOf({ subject }: Executor): Ref {
  if (subject?.type !== 'ServiceAccount') throw new RenderError('executor.subject.type must be ServiceAccount');
  const { namespace = '', name = '' } = subject.serviceAccount ?? {};
  if (isDnsLabel(namespace) && isAccountName(name)) return { namespace, name };
  throw new RenderError('executor.subject.serviceAccount must have a valid namespace and name, with no placeholders');
}

/** The spec's executor, if it has one. Throws `RenderError` if that is malformed. */
export function validExecutorIn({ executor }: { readonly executor?: Executor | undefined }): Executor | undefined {
  if (executor) accountOf(executor);
  return executor;
}
