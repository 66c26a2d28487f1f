// Limits on input from templates, add-on agents and Secrets. docs/limits.md lists them.

export const REGISTRATIONS_LIMIT = 16;
/** In all of a template's registrations together. Each becomes a RoleBinding for every cluster. */
export const PERMISSIONS_LIMIT = 64;
/** Kubernetes's own limit for the name of a Secret. */
export const NAME_LIMIT = 253;
/** The user, groups and units of a custom subject, and the characters of each. */
export const SUBJECT_LIMITS = { names: 32, length: 512 };
/** The PEM of a signing request. */
export const REQUEST_KIB = 16;
/** How many pending signing requests of one add-on agent are read. */
export const PENDING_REQUESTS_LIMIT = 32;
/** Each file of a signing CA. */
export const AUTHORITY_FILE_KIB = 64;
/** The time that a signature takes grows with the cube of this. */
export const RSA_BITS_LIMIT = 8192;

export const exceedsKib = (base64: string, kib: number): boolean => Buffer.byteLength(base64, 'base64') > kib * 1024;
