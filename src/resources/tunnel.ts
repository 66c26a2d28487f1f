import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { bytesIn, type Secret } from './core.js';
import { isSameSecret, sha256 } from './hash.js';
import { readStored } from './meta.js';

// A cluster behind a tunnel is registered by a Secret too. It holds no credential, only the digests of its tunnel agent's.

export const TUNNEL_LABEL = 'troupe.dev/tunnel';
const SECRET_PREFIX = 'troupe-tunnel-';
const DATA_KEY = 'admission';

const digest = z.string().regex(/^[0-9a-f]{64}$/);
const registration = z.object({
  version: z.literal(1),
  /** The registration token, until a tunnel agent has used it. */
  token: z.object({ digest, expiresAt: z.iso.datetime() }).optional(),
  /** The key that the agent made for itself, and presented with that token. */
  agentKey: digest.optional(),
});

/** Who may open a cluster's tunnel. */
export type TunnelRegistration = z.infer<typeof registration>;

export const tunnelSecretName = (cluster: string): string => SECRET_PREFIX + cluster;

export function clusterOfTunnelSecret(name: string): string | undefined {
  return name.startsWith(SECRET_PREFIX) ? name.slice(SECRET_PREFIX.length) : undefined;
}

export function registrationIn(secret: Secret | undefined): TunnelRegistration | undefined {
  return readStored(registration, bytesIn(secret, DATA_KEY).toString());
}

export function registrationData(value: TunnelRegistration): Record<string, string> {
  return { [DATA_KEY]: Buffer.from(JSON.stringify(value)).toString('base64') };
}

/** A registration token or an agent's key. At 256 random bits, a plain digest is safe to store. */
export const newPassword = (): string => randomBytes(32).toString('base64url');

export const isPassword = (text: string): boolean => /^[\w-]{43}$/.test(text);

export const digestOfPassword = (password: string): string => sha256(password);

export function fitsDigest(password: string | undefined, stored: string | undefined): boolean {
  return password !== undefined && stored !== undefined && isSameSecret(digestOfPassword(password), stored);
}
