import type { Logger } from 'pino';
import { type Format, OPTIONAL_FORMATS, REMOTE_SECRETS, selectorOf, TUNNELS } from '../../domain/cluster/formats.js';
import { outlineOf, type SecretOutline } from '../../domain/cluster/secret-outline.js';
import { Cache } from '../../kube/cache.js';
import { problemsOf } from '../../kube/caches.js';
import type { Hub } from '../../kube/hub.js';
import { Index } from '../../kube/indexer.js';
import { Secrets } from '../../resources/core.js';

/** The Secrets of one format in one namespace. */
interface SecretWatch {
  readonly format: Format;
  readonly namespace: string;
  readonly cache: Cache<SecretOutline>;
  readonly byCluster: Index<SecretOutline>;
}

/** The namespaces in which each optional format is looked for. */
type SecretNamespaces = Readonly<Record<(typeof OPTIONAL_FORMATS)[number]['name'], readonly string[]>>;

/** Everywhere that clusters are registered. A namespace of an optional format that cannot be read holds back only its own clusters. */
export class ClusterSecrets {
  readonly all: readonly SecretWatch[];
  readonly #own: SecretWatch;

  constructor(hub: Pick<Hub, 'api' | 'namespace' | 'signal'>, log: Logger, settings?: SecretNamespaces) {
    const watch = (format: Format, namespace: string): SecretWatch => {
      const cache = Cache.watch(hub.api, {
        kind: Secrets,
        query: { namespace, labelSelector: selectorOf(format) },
        project: (secret) => outlineOf(secret, format),
        onState: (cause) => {
          if (cause) log.warn({ resource: 'secrets', format: format.name, namespace, cause }, 'cannot watch the hub');
        },
      });
      return { format, namespace, cache, byCluster: new Index(cache, (secret) => secret.digests.keys(), hub.signal) };
    };
    this.#own = watch(REMOTE_SECRETS, hub.namespace);
    const optional = OPTIONAL_FORMATS.flatMap(
      (format) => settings?.[format.name].map((each) => watch(format, each)) ?? [],
    );
    // Tunnel agents dial only Troupe itself, which is what has settings.
    const tunnels = settings ? [watch(TUNNELS, hub.namespace)] : [];
    this.all = [this.#own, ...tunnels, ...optional];
  }

  get synced(): boolean {
    return this.#own.cache.synced;
  }

  problems(): string[] {
    return problemsOf(this.#own.cache);
  }

  find(format: string, namespace: string): SecretWatch | undefined {
    return this.all.find((each) => each.format.name === format && each.namespace === namespace);
  }

  onChange(listener: () => void, signal: AbortSignal): void {
    for (const { cache } of this.all) cache.subscribe(listener, signal);
  }

  clusterNames(): string[] {
    return this.all.flatMap(({ byCluster }) => [...byCluster.terms()]);
  }

  naming(cluster: string): SecretOutline[] {
    return this.all.flatMap(({ byCluster }) => byCluster.get(cluster));
  }
}
