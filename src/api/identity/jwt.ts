import { z } from 'zod';
import { readStored } from '../../resources/meta.js';
import type { Caller } from '../contract.js';

/** In any other text, the part between the dots is not what a signature covers. */
const COMPACT = /^[\w-]+\.([\w-]+)\.[\w-]+$/;
/** The end of the year 9999, in seconds. */
const LATEST = 253_402_300_799;

const anything = z.unknown().optional();
const claims = z.object({
  exp: z.number().min(0).max(LATEST),
  'kubernetes.io': z.object({ pod: anything, secret: anything, node: anything }).optional(),
});

/** The expiry that a token claims. No signature is checked here, so the hub must have accepted the token. */
export function lifetimeOf(token: string): Pick<Caller, 'expiresAt' | 'isBound'> {
  const found = readStored(claims, Buffer.from(COMPACT.exec(token)?.[1] ?? '', 'base64url').toString());
  if (!found) return {};
  return { expiresAt: found.exp * 1000, isBound: Object.values(found['kubernetes.io'] ?? {}).some(Boolean) };
}
