// The names and paths of the SeaweedFS operator, so that its Secrets and pods can be taken over as they are.

export const CONFIG_MOUNT = { name: 'sw-security', mountPath: '/etc/sw-security', readOnly: true };
export const TLS_MOUNT = { name: 'sw-tls', mountPath: '/etc/sw-tls', readOnly: true };
export const CONFIG_FILE = 'security.toml';

/** Not `filer.toml`, which weed would find in the same directory and take for the filer's own config. */
export const configFileOf = (verifier: string): string => `${verifier}-${CONFIG_FILE}`;

export const SECRET_ROLES = ['config', 'server', 'ca', 'state'] as const;
export type SecretRole = (typeof SECRET_ROLES)[number];

const SUFFIXES = { config: 'security-config', server: 'server-tls', ca: 'ca', state: 'security-state' };

export const secretNameOf = (seaweed: string, role: SecretRole): string => `${seaweed}-${SUFFIXES[role]}`;
