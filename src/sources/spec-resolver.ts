import { configIn, specHashOf, whyOversized } from '../domain/addon/configs.js';
import { contentOf } from '../resources/hash.js';
import type { Kind } from '../resources/kind.js';
import type { Resolver, ResolverOptions } from './source.js';

/** For a config whose revision is simply its spec. Its hash is the one that OCM computes. */
export function specResolver({ api, store }: ResolverOptions, kind: Kind): Resolver {
  return {
    refresh: () => Promise.resolve(true),
    lookups: (use) => ({
      whyMissing: (reference) => whyOversized(store, reference),
      hashOf(reference) {
        const config = configIn(store, reference);
        const hash = config ? specHashOf(config) : '';
        if (!config || !hash) return '';
        const isCurrent = async (): Promise<boolean> => {
          const live = await api.get(kind, config.metadata);
          return live !== undefined && specHashOf(live) === hash;
        };
        use(hash, { content: contentOf(config), isCurrent });
        return hash;
      },
    }),
  };
}
