// The names of users and policies, which are global to a Seaweed.

/** The user that weed takes a request without a signature for. */
export const ANONYMOUS = 'anonymous';
/** weed gives these a meaning of its own, so they belong to the Seaweed's namespace even while they do not exist. */
export const SPECIAL_USERS = [ANONYMOUS, 'admin'];

/** Troupe's own users, by which it asks a gateway which changes it has. */
export const LOADED_MARKER = 'troupe-loaded';
export const PUSHED_MARKER = 'troupe-pushed';
/** Begins the names of Troupe's own policies. */
export const ACCESS_POLICY_PREFIX = 'troupe-access-';

/** An action that allows nothing, as no bucket has this name. weed 4.18 allows everything to a user without any. */
export const NO_ACCESS = 'Read:.troupe-no-access';

/** A user is the file `NAME.json`, and the name of a file has at most 255 bytes. */
const MAX_USER_BYTES = 250;

export function userNameProblem(name: string): string | undefined {
  if (name === LOADED_MARKER || name === PUSHED_MARKER) return `must not be ${name}, which Troupe uses itself`;
  const isWellFormed = /^[^\s\p{C}/\\*?]+$/u.test(name) && Buffer.byteLength(name) <= MAX_USER_BYTES;
  return isWellFormed ? undefined : `must have 1 to ${MAX_USER_BYTES} bytes, and no space, slash or wildcard`;
}

export function policyNameProblem(name: string): string | undefined {
  if (name.startsWith(ACCESS_POLICY_PREFIX)) {
    return `must not begin with ${ACCESS_POLICY_PREFIX}, which Troupe uses itself`;
  }
  return /^[\w-]{1,128}$/.test(name) ? undefined : 'must have 1 to 128 letters, digits, hyphens and underscores';
}
