import type { Executor } from '../../resources/ocm/work.js';
import { digestOf } from '../common/status.js';
import { ExecutorApi } from './executor-api.js';
import type { LiveObjects } from './live.js';
import type { Site } from './site.js';

/** What a `Site` is made from. It has no `api`, so that nothing is done for an add-on before its executor is known. */
export interface SiteBase extends Omit<Site, 'executor' | 'api' | 'live'> {
  readonly signal: AbortSignal;
  readonly objects: LiveObjects;
}

export function siteFor({ signal, objects, ...base }: SiteBase, executor: Executor | undefined): Site {
  const api = executor ? new ExecutorApi(base.ownApi, executor, signal) : base.ownApi;
  return { ...base, executor, api, live: objects.readBy(api, executor ? digestOf(executor) : '') };
}
