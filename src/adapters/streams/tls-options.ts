import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';

/**
 * How to reach a host over TLS as Go's programs do. Left to itself, Node sends no server name, and takes an authority
 * only if it is a self-signed root.
 */
export function tlsOptionsFor(host: string, ca: ConnectionOptions['ca']): ConnectionOptions {
  return {
    host,
    ...(!isIP(host) && { servername: host.replace(/\.$/, '') }),
    ...(ca && { ca, allowPartialTrustChain: true }),
  };
}
