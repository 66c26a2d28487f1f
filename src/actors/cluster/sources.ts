import type { Logger } from 'pino';
import { Cache } from '../../kube/cache.js';
import { problemsOf } from '../../kube/caches.js';
import type { Hub } from '../../kube/hub.js';
import { Index } from '../../kube/indexer.js';
import { type Secret, Secrets } from '../../resources/core.js';
import { sha256 } from '../../resources/hash.js';
import { RENEW } from '../../resources/marks.js';
import { annotationOf, type Stored } from '../../resources/meta.js';
import {
  clustersIn,
  type Content,
  excessIn,
  type Format,
  OPTIONAL_FORMATS,
  REMOTE_SECRETS,
  selectorOf,
  TUNNELS,
} from './formats.js';

/** A Secret without its credentials: every replica sees every Secret, but runs only some clusters. */
export interface SecretOutline extends Stored {
  readonly format: Format;
  /** Identifies the kubeconfig of each cluster that it names. */
  readonly digests: ReadonlyMap<string, string>;
  /** Why it is refused as a whole. Then it names only its first cluster, whose actor says so. */
  readonly excess: string | undefined;
  /** Whether its tokens are Troupe's to renew. */
  readonly renews: boolean;
}

export function kubeconfigDigestOf(content: Content): string {
  return sha256(content instanceof Error ? content.message : content);
}

export function outlineOf(secret: Secret, format: Format): SecretOutline {
  const excess = excessIn(secret, format);
  const clusters = [...clustersIn(secret, format)].slice(0, excess ? 1 : undefined);
  return {
    // `kubectl apply` copies the whole Secret into an annotation.
    metadata: { ...secret.metadata, annotations: undefined },
    format,
    digests: new Map(clusters.map(([name, content]) => [name, kubeconfigDigestOf(content)])),
    excess,
    renews: format === REMOTE_SECRETS && annotationOf(secret, RENEW) === 'true',
  };
}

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
export class Sources {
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
