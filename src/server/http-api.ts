import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { serveConsole } from '../api/console/routes.js';
import { FrontDoor } from '../api/door.js';
import { serveIdentity } from '../api/identity/routes.js';
import { serveActors } from '../api/rest/actors.js';
import { addAddonActions } from '../api/rest/addon-actions.js';
import { serveRest } from '../api/rest/routes.js';
import type { CustomKind } from '../resources/kind.js';
import { Addons } from '../resources/ocm/addon.js';
import { Inspector } from '../system/inspector.js';
import { onAbort } from '../system/signals.js';
import type { Client, Module, Setup } from './config.js';

/** Everything that is served over HTTP, apart from health and metrics. */
export interface HttpApi extends Client {
  handler(request: IncomingMessage, response: ServerResponse): void;
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

export async function openHttpApi(
  setup: Setup,
  modules: readonly Module[],
  schemas: ReadonlyMap<string, CustomKind>,
): Promise<HttpApi> {
  const { profile, options } = setup.services;
  const { log, observeOnly = false, publicUrl, apiPrefix: prefix } = options;
  const door = new FrontDoor({ profile, kinds: [...schemas.values()], observeOnly, log, publicUrl, prefix });
  onAbort(setup.signal, () => door.close());
  serveRest(door);
  serveIdentity(door);
  serveActors(door, new Inspector(setup.services.backplane));
  if (door.catalog.serves(Addons)) addAddonActions(door);
  serveConsole(door, setup.services.backplane, setup.signal);
  for (const { apiSetup } of modules) await apiSetup?.(door, setup);
  return { handler: door.handle, upgrade: door.upgrade };
}
