import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { readStored } from '../../resources/meta.js';
import type { Caller } from '../contract.js';
import { HttpError } from '../errors.js';

/** A browser cannot give a WebSocket a header, so it offers the token as a subprotocol, as it would to Kubernetes. */
const PROTOCOL_PREFIX = 'base64url.bearer.authorization.k8s.io.';

/** Moves a token from the subprotocols to `Authorization`, so that it is neither echoed nor passed on. */
export function liftProtocolToken({ headers }: IncomingMessage): void {
  const offered = headers['sec-websocket-protocol']?.split(',').map((protocol) => protocol.trim()) ?? [];
  const withToken = offered.find((protocol) => protocol.startsWith(PROTOCOL_PREFIX));
  if (withToken === undefined) return;
  headers.authorization ??= `Bearer ${Buffer.from(withToken.slice(PROTOCOL_PREFIX.length), 'base64url').toString()}`;
  const others = offered.filter((protocol) => !protocol.startsWith(PROTOCOL_PREFIX));
  if (others.length > 0) headers['sec-websocket-protocol'] = others.join(', ');
  else delete headers['sec-websocket-protocol'];
}

/** Never a cookie, which another site could make a browser send, and never the query, which ends up in logs. */
export function bearerOf({ headers }: IncomingMessage): string {
  const token = /^bearer +([\x21-\x7e]+)$/i.exec(headers.authorization ?? '')?.[1];
  if (token === undefined) throw new HttpError('Unauthorized', 'send a token, as "Authorization: Bearer TOKEN"');
  return token;
}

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
