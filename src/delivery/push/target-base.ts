import { digestOf } from '../../resources/hash.js';
import type { Executor } from '../../resources/ocm/work.js';
import { ExecutorApi } from './executor-api.js';
import type { LiveObjects } from './live.js';
import type { Target } from './target.js';

/** What a `Target` is made from. It has no `api`, so that nothing is done for an add-on before its executor is known. */
export interface TargetBase extends Omit<Target, 'executor' | 'api' | 'live'> {
  readonly signal: AbortSignal;
  readonly objects: LiveObjects;
}

export function targetFor({ signal, objects, ...base }: TargetBase, executor: Executor | undefined): Target {
  const api = executor ? new ExecutorApi(base.ownApi, executor, signal) : base.ownApi;
  return { ...base, executor, api, live: objects.readBy(api, executor ? digestOf(executor) : '') };
}
