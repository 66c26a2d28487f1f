import type { Live } from '../kinds.js';
import type { Child, ChildRef } from '../render/child.js';
import type { ObservedState } from './observed-state.js';

// Each Job is one attempt. To retry, the plan leaves the Job out, so that it is pruned and then created again.

/** A Job's result can become out of date, so the Job is run again if its success is older than this. */
const SUCCESS_LASTS_MS = 120_000;
const RETRY_MS = 30_000;

export type JobState =
  | { readonly is: 'running' }
  | { readonly is: 'succeeded'; readonly at: string }
  | { readonly is: 'failed'; readonly at: string; readonly why: string };

export function jobStateOf({ metadata, status }: Live): JobState {
  const end = status?.conditions?.find((each) => each.status === 'True' && ['Complete', 'Failed'].includes(each.type));
  if (!end) return { is: 'running' };
  const at = status?.completionTime ?? end.lastTransitionTime ?? metadata.creationTimestamp ?? '';
  return end.type === 'Complete' ? { is: 'succeeded', at } : { is: 'failed', at, why: end.message ?? 'it failed' };
}

type Attempt =
  | { readonly is: 'absent' | 'running' | 'succeeded' }
  | { readonly is: 'failed'; readonly why: string; readonly retryInMs: number }
  /** It ended long enough ago to be replaced. */
  | { readonly is: 'expired'; readonly hasSucceeded: boolean };

export function attemptOf(job: ChildRef, observed: ObservedState, now: number): Attempt {
  const live = observed.get(job);
  if (!live) return { is: 'absent' };
  const state = jobStateOf(live);
  // A Job left by an earlier Seaweed of the same name has to be adopted before it can be deleted.
  if (state.is === 'running' || !observed.owns(live)) return { is: 'running' };
  const ageMs = now - Date.parse(state.at);
  if (state.is === 'succeeded' && ageMs < SUCCESS_LASTS_MS) return { is: 'succeeded' };
  if (state.is === 'failed' && ageMs < RETRY_MS) return { is: 'failed', why: state.why, retryInMs: RETRY_MS - ageMs };
  return { is: 'expired', hasSucceeded: state.is === 'succeeded' };
}

/** What the Job of a drain or a migration step is doing. While it is `waiting`, no Job should exist. */
export type Progress =
  | { readonly is: 'waiting'; readonly why: string }
  | { readonly is: 'running'; readonly job: Child }
  | { readonly is: 'failed'; readonly job: Child; readonly why: string; readonly retryInMs: number };

export const waiting = (why: string): Progress => ({ is: 'waiting', why });

/** `blocker` says why the Job may not be created now. It does not affect a Job that exists. */
export function progressOf(job: Child, attempt: Attempt, blocker?: string): Progress {
  if (attempt.is === 'absent' && blocker) return waiting(blocker);
  if (attempt.is === 'expired') return waiting('a new Job is about to start');
  return attempt.is === 'failed' ? { ...attempt, job } : { is: 'running', job };
}

/** What decides whether a Job may start, and whether its result has expired. */
export interface JobContext {
  readonly now: number;
  /** Why no Job may start now. */
  readonly blocker: string | undefined;
}
