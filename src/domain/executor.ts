import { isDnsLabel, isDnsSubdomain } from '../resources/marks.js';
import type { Ref } from '../resources/meta.js';
import type { Executor } from '../resources/ocm/work.js';
import { RenderError } from './manifest.js';

/** The ServiceAccount that an executor names. Throws `RenderError` if it names none. */
export function accountOf({ subject }: Executor): Ref {
  if (subject?.type !== 'ServiceAccount') throw new RenderError('executor.subject.type must be ServiceAccount');
  const { namespace = '', name = '' } = subject.serviceAccount ?? {};
  // The server takes a name that no ServiceAccount could have for an ordinary user's.
  if (isDnsLabel(namespace) && isDnsSubdomain(name)) return { namespace, name };
  throw new RenderError('executor.subject.serviceAccount must have a valid namespace and name, with no placeholders');
}

/** The spec's executor, if it has one. Throws `RenderError` if that is malformed. */
export function validExecutorIn({ executor }: { readonly executor?: Executor | undefined }): Executor | undefined {
  if (executor) accountOf(executor);
  return executor;
}
