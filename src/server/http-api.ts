import { newestServed } from '../actors/singleton/crds.js';
import { serveConsole } from '../api/console/routes.js';
import { serveIdentity } from '../api/identity/routes.js';
import { serveSignIn } from '../api/identity/sign-in.js';
import { purgeTokens } from '../api/identity/tokens.js';
import { serveActors } from '../api/rest/actors.js';
import { addAddonActions } from '../api/rest/addon-actions.js';
import { serveRest } from '../api/rest/routes.js';
import { ApiRouter } from '../api/router.js';
import type { CustomKind } from '../resources/kind.js';
import { Addons } from '../resources/ocm/addon.js';
import { ApiTokens } from '../resources/tokens.js';
import { Inspector } from '../system/inspector.js';
import { onAbort } from '../system/signals.js';
import { type Outcome, settled } from '../system/work-queue.js';
import type { Module, Setup } from './config.js';

const PURGE_EVERY_MS = 60_000;

/** What the API needs on the hub: the kind that holds its tokens, and their purge. */
export const TOKENS: Module = {
  schemas: [ApiTokens],
  singletons: {
    'api-tokens'(context, { hub, every }) {
      const api = hub.within(context);
      const run = async (): Promise<Outcome> => {
        if (!(await newestServed(api, ApiTokens))) return settled;
        const { purged } = await purgeTokens(api);
        if (purged.length > 0) context.log.info({ tokenIds: purged }, 'purged API tokens');
        return settled;
      };
      const queue = context.queue({ name: 'purge API tokens', run });
      every(context, PURGE_EVERY_MS, () => queue.add('all'));
      queue.add('all');
    },
  },
};

/** Everything that is served over HTTP, apart from health and metrics. It closes when the server stops. */
export async function openHttpApi(
  setup: Setup,
  modules: readonly Module[],
  schemas: ReadonlyMap<string, CustomKind>,
): Promise<ApiRouter> {
  const { profile, options } = setup.services;
  const { log, observeOnly = false, publicUrl, apiPrefix: prefix } = options;
  const router = new ApiRouter({ profile, kinds: [...schemas.values()], observeOnly, log, publicUrl, prefix });
  onAbort(setup.signal, () => router.close());
  serveRest(router);
  serveIdentity(router);
  serveSignIn(router, options.oidc, setup.signal);
  serveActors(router, new Inspector(setup.services.backplane));
  if (router.catalog.serves(Addons)) addAddonActions(router);
  serveConsole(router, setup.services.backplane, setup.signal);
  for (const { apiSetup } of modules) await apiSetup?.(router, setup);
  return router;
}
