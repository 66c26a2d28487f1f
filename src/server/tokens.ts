import { purgeTokens } from '../api/identity/tokens.js';
import { newestServed } from '../actors/singleton/crds.js';
import { ApiTokens } from '../resources/tokens.js';
import { type Outcome, settled } from '../system/work-queue.js';
import type { Module } from './config.js';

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
