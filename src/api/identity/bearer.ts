import type { IncomingMessage } from 'node:http';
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
