import type { Live } from '../kinds.js';
import type { Child } from '../render/child.js';
import type { Scene } from './scene.js';

// Each Job is one attempt. To retry, the plan leaves the Job out, so that it is pruned and then created again.

/** A Job's result can become out of date, so the Job is run again if its success is older than this. */
const SUCCESS_LASTS_MS = 120_000;
const RETRY_MS = 30_000;

export type Run =
  | { readonly is: 'running' }
  | { readonly is: 'succeeded'; readonly at: string }
  | { readonly is: 'failed'; readonly at: string; readonly why: string };

export function runOf({ metadata, status }: Live): Run {
  const end = status?.conditions?.find((each) => each.status === 'True' && ['Complete', 'Failed'].includes(each.type));
  if (!end) return { is: 'running' };
  const at = status?.completionTime ?? end.lastTransitionTime ?? metadata.creationTimestamp ?? '';
  return end.type === 'Complete' ? { is: 'succeeded', at } : { is: 'failed', at, why: end.message ?? 'it failed' };
}

export type Attempt =
  | { readonly is: 'absent' | 'running' | 'succeeded' }
  | { readonly is: 'failed'; readonly why: string; readonly retryInMs: number }
  /** It ended long enough ago to be replaced. */
  | { readonly is: 'expired'; readonly hasSucceeded: boolean };

export function attemptOf(job: Pick<Child, 'kind' | 'name'>, scene: Scene, now: number): Attempt {
  const live = scene.get(job);
  if (!live) return { is: 'absent' };
  const run = runOf(live);
  // A Job left by an earlier Seaweed of the same name has to be adopted before it can be deleted.
  if (run.is === 'running' || !scene.owns(live)) return { is: 'running' };
  const ageMs = now - Date.parse(run.at);
  if (run.is === 'succeeded' && ageMs < SUCCESS_LASTS_MS) return { is: 'succeeded' };
  if (run.is === 'failed' && ageMs < RETRY_MS) return { is: 'failed', why: run.why, retryInMs: RETRY_MS - ageMs };
  return { is: 'expired', hasSucceeded: run.is === 'succeeded' };
}
