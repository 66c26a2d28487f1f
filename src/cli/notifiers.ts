import { isIPv6 } from 'node:net';
import { notifierActors } from '../actors/notifier/kind.js';
import { sendRequest } from '../adapters/streams/request.js';
import type { Cache } from '../kube/cache.js';
import type { Hub } from '../kube/hub.js';
import { type Notifier, Notifiers } from '../resources/notifier.js';
import type { Module } from '../server/config.js';
import { watchOptional } from './optional-watch.js';
import { HUB_FLAGS, type Settings } from './settings.js';

/** A replica that listens on every address is most likely in a pod, and is reached by `kubectl port-forward`. */
export function consoleUrlOf(settings: Pick<Settings, 'publicUrl' | 'api' | 'listen' | 'tlsCert'>): string | undefined {
  const { publicUrl, api, listen, tlsCert } = settings;
  if (publicUrl) return `${publicUrl.href.replace(/\/+$/, '')}/console/`;
  if (api === 'off' || listen.port === 0) return undefined;
  const host = !listen.host || ['0.0.0.0', '::'].includes(listen.host) ? 'localhost' : listen.host;
  return `${tlsCert ? 'https' : 'http'}://${isIPv6(host) ? `[${host}]` : host}:${listen.port}/console/`;
}

/** The part of the `addons` controller that sends notifications. An observer sends none. */
export function notifications(settings: Settings, hub: () => Hub): Required<Pick<Module, 'clients' | 'actors'>> {
  if (settings.observeOnly || settings.apiOnly) return { clients: [], actors: [] };
  let notifiers: Cache<Notifier>;
  const { namespace } = settings;
  const commandSuffix = namespace === HUB_FLAGS.namespace.fallback ? '' : ` --namespace ${namespace}`;
  const options = { http: sendRequest, consoleUrl: consoleUrlOf(settings), commandSuffix };
  return {
    clients: [watchOptional(Notifiers, 'no notification is sent', (cache) => (notifiers = cache))],
    actors: [({ services }) => notifierActors(hub(), { ...options, notifiers, jobs: services.backplane.jobs })],
  };
}
