import { type RedisOptions, type SentinelAddress, SentinelConnector, type SentinelConnectionOptions } from 'ioredis';
import { tlsOptionsFor } from '../streams/tls-options.js';

type ConnectToSentinel = (endpoint: SentinelAddress, options?: RedisOptions) => unknown;

/** ioredis has one set of TLS options for all Sentinels, and no public way to give each its own name. */
class NamingConnector extends SentinelConnector {
  constructor(options: unknown) {
    super(options as SentinelConnectionOptions);
    const connect = (Reflect.get(this, 'connectToSentinel') as ConnectToSentinel).bind(this);
    const connectToSentinel: ConnectToSentinel = (endpoint, more) =>
      connect(endpoint, { ...more, tls: tlsOptionsFor(endpoint.host, this.options.sentinelTLS?.ca) });
    Object.assign(this, { connectToSentinel });
  }
}

/** Sends each Sentinel, and the master that they name, its own name in the TLS handshake. */
export function sentinelTlsOptions({ ca }: NonNullable<RedisOptions['sentinelTLS']>): RedisOptions {
  return {
    Connector: NamingConnector,
    natMap(address) {
      const colon = address.lastIndexOf(':');
      const host = address.slice(0, colon);
      return { ...tlsOptionsFor(host, ca), host, port: Number(address.slice(colon + 1)) };
    },
  };
}
