import type { Secret } from '../../resources/core.js';
import { sha256 } from '../../resources/hash.js';
import { RENEW } from '../../resources/marks.js';
import { annotationOf, type Stored } from '../../resources/meta.js';
import { type Content, excessIn, type Format, kubeconfigsIn, REMOTE_SECRETS } from './formats.js';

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
  const clusters = [...kubeconfigsIn(secret, format)].slice(0, excess ? 1 : undefined);
  return {
    // `kubectl apply` copies the whole Secret into an annotation.
    metadata: { ...secret.metadata, annotations: undefined },
    format,
    digests: new Map(clusters.map(([name, content]) => [name, kubeconfigDigestOf(content)])),
    excess,
    renews: format === REMOTE_SECRETS && annotationOf(secret, RENEW) === 'true',
  };
}
