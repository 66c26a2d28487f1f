import { Denied } from '../../domain/install/errors.js';
import { hasCode } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { examples } from '../../resources/examples.js';
import { keyOf } from '../../resources/meta.js';
import { type Pod, Pods } from '../../resources/workloads.js';
import { messageOf } from '../../system/errors.js';
import type { Target } from './target.js';

/** Deletes pods for their StatefulSet to make again. Resolves with why it may not, if it may not. */
export async function replacePods({ api, context }: Target, pods: readonly Pod[]): Promise<string | undefined> {
  try {
    await concurrently(pods, (pod) => api.remove(Pods, pod));
  } catch (error) {
    // A pod that has changed since it was read is judged again.
    if (hasCode(error, 409)) return undefined;
    if (!(error instanceof Denied || hasCode(error, 403))) throw error;
    return `The update waits until that pod is deleted, but ${messageOf(error)}`;
  }
  const names = examples(pods.map(({ metadata }) => keyOf(metadata)));
  await context.warn(
    'PodReplaced',
    `Deleted the broken pod ${names} on ${context.cluster}, so that its StatefulSet is updated`,
  );
  return undefined;
}
