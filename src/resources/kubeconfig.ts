/** The message names the cause, and never quotes a credential. */
export class KubeconfigRefused extends Error {}

/** Who can have written a kubeconfig. What the operator allows kubeconfigs to run or read is not for a tenant's. */
export type KubeconfigAuthor = 'operator' | 'tenant';
