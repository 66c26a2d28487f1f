import type { RedisOptions } from 'ioredis';
import { tlsOptionsFor } from '../streams/tls-options.js';

export interface RedisSettings {
  readonly options: RedisOptions;
  /** Starts every key and channel, so that several deployments can share a server. */
  readonly prefix: string;
  /** The address and prefix, without credentials. */
  readonly identity: string;
}

/** Names one run of a server, and this deployment's part of it. Redis draws a new `run_id` at each start. */
export function serverName({ options, prefix }: RedisSettings, runId: string): string {
  return `Redis run ${runId}/${options.db ?? 0}#${prefix}`;
}

export interface RedisConfig {
  readonly url: string;
  /** The server's name, unless given. */
  readonly prefix?: string;
  readonly ca?: Buffer | undefined;
  readonly sentinelPassword?: string | undefined;
}

const FORMS =
  'redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB] or redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT],…/MASTER[/DB]';
// `URL` cannot read a list of hosts.
const URL_PARTS = /^(rediss?)(\+sentinel)?:\/\/(?:([^:]*):(.*)@)?([^/@?#]+)((?:\/[^/?#]+)*)\/?$/;
const HOST_PORT = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;

function invalid(): never {
  // The URL may hold a password, so it is not repeated.
  throw new Error(`--redis must have the form ${FORMS}`);
}

function endpoint(text: string, defaultPort: number): { host: string; port: number } {
  const [, ipv6, name, port = defaultPort] = HOST_PORT.exec(text) ?? [];
  if (Number(port) < 1 || Number(port) > 65_535) invalid();
  return { host: ipv6 ?? name ?? invalid(), port: Number(port) };
}

function decoded(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    return invalid();
  }
}

export function redisSettings({ url, prefix, ca, sentinelPassword }: RedisConfig & { prefix: string }): RedisSettings {
  const [, scheme, viaSentinel, username, password, hosts = '', path = ''] = URL_PARTS.exec(url) ?? invalid();
  const segments = path.split('/').slice(1);
  const master = viaSentinel ? (segments.shift() ?? invalid()) : undefined;
  const [db = '0', ...extra] = segments;
  if (extra.length > 0 || !/^\d+$/.test(db)) invalid();
  const tls = scheme === 'rediss' ? { ca } : undefined;
  if (ca && !tls) throw new Error('--redis-ca needs a rediss:// URL in --redis');
  if (sentinelPassword && !viaSentinel) {
    throw new Error('--redis-sentinel-password needs a +sentinel:// URL in --redis');
  }
  const common = { username: decoded(username), password: decoded(password), db: Number(db), tls };

  if (master === undefined) {
    const server = endpoint(hosts, 6379);
    return {
      options: { ...common, ...server, tls: tls && tlsOptionsFor(server.host, ca) },
      prefix,
      identity: `redis://${server.host}:${server.port}/${db}#${prefix}`,
    };
  }
  const sentinels = hosts.split(',').map((host) => endpoint(host, 26_379));
  const options = {
    ...common,
    name: master,
    sentinels,
    sentinelPassword,
    enableTLSForSentinelMode: Boolean(tls),
    sentinelTLS: tls,
  };
  const places = sentinels.map(({ host, port }) => `${host}:${port}`).sort();
  return { options, prefix, identity: `redis+sentinel://${places.join(',')}/${master}/${db}#${prefix}` };
}
