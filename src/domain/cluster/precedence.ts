import { REGISTERED_FROM, type SourceNote } from '../../resources/marks.js';
import { annotationOf, type Stored } from '../../resources/meta.js';
import { REMOTE_SECRETS } from './formats.js';
import type { SecretOutline } from './secret-outline.js';

/** Which Secret a cluster comes from. */
export interface Origin {
  readonly format: string;
  readonly namespace: string;
  readonly secret: string;
}

export function originOf({ format, metadata }: SecretOutline): Origin {
  return { format: format.name, namespace: metadata.namespace ?? '', secret: metadata.name };
}

export function originIn(note: SourceNote | undefined, ownNamespace: string): Origin | undefined {
  if (note?.secret === undefined) return undefined;
  return { format: note.format ?? REMOTE_SECRETS.name, namespace: note.namespace ?? ownNamespace, secret: note.secret };
}

function isFrom(secret: SecretOutline, origin: Origin | undefined): boolean {
  const own = originOf(secret);
  return own.secret === origin?.secret && own.namespace === origin.namespace && own.format === origin.format;
}

/** What the hub holds under a cluster's name. */
export interface NameState {
  readonly ownNamespace: string;
  readonly hubNamespace: Stored | undefined;
  readonly isRegistered: boolean;
  readonly incumbent: Origin | undefined;
}

/**
 * A name brings its cluster's add-ons, and their rights in the hub namespace of that name. So a Secret outside
 * Troupe's namespace may have only a name that is new, or that is its own namespace's already.
 */
export function mayName(
  secret: SecretOutline,
  { ownNamespace, hubNamespace, isRegistered, incumbent }: NameState,
): boolean {
  const { namespace } = originOf(secret);
  if (namespace === ownNamespace || namespace === annotationOf(hubNamespace, REGISTERED_FROM)) return true;
  if (isRegistered) return namespace === incumbent?.namespace;
  return !hubNamespace || hubNamespace.metadata.name === namespace;
}

/**
 * Which of the Secrets that may name a cluster provides it. The one in use keeps it for as long as it names it; otherwise
 * Troupe's own namespace comes first, then the oldest, then the first by name. The order of events plays no part.
 */
export function winnerAmong(
  secrets: readonly SecretOutline[],
  { ownNamespace, incumbent }: Pick<NameState, 'ownNamespace' | 'incumbent'>,
): SecretOutline | undefined {
  const rank = ({ metadata: { namespace, creationTimestamp, name }, format }: SecretOutline): string =>
    [namespace === ownNamespace ? 0 : 1, creationTimestamp, name, namespace, format.name].join(' ');
  return (
    secrets.find((secret) => isFrom(secret, incumbent)) ?? secrets.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1))[0]
  );
}
