import type { IncomingMessage } from 'node:http';
import type { CallInfo } from './contract.js';

export interface Location {
  /** Where clients reach the API. Without it, links are made from the headers of each request. */
  readonly publicUrl?: URL | undefined;
  /** The path that the handler is mounted under, when the outer server leaves it on the requests. */
  readonly prefix?: string | undefined;
}

type Address = Pick<CallInfo, 'url' | 'base'>;

/** Each is repeated in every link of a list. */
const LONGEST_FORWARDED = 300;
const HOST = {
  test: (host: string): boolean =>
    /^(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?$/i.test(host) && URL.canParse(`http://${host}`),
};
const PREFIX = /^(\/[\w.~-]+)+$/;

export const pathOf = (url: string): string => url.split('?', 1)[0] ?? '';
export const queryOf = (url: string): URLSearchParams => new URLSearchParams(url.slice(pathOf(url).length));
export const isBelow = (path: string, parent: string): boolean => path === parent || path.startsWith(`${parent}/`);

function firstOf({ headers }: IncomingMessage, name: string, pattern: Pick<RegExp, 'test'>): string | undefined {
  const [first = ''] = String(headers[name] ?? '').split(',', 1);
  const value = first.trim();
  return value.length <= LONGEST_FORWARDED && pattern.test(value) ? value : undefined;
}

/** Express and Connect take their mount path off `url`, and keep the whole in `originalUrl`. */
function strippedFrom(request: IncomingMessage): string {
  const original: unknown = Reflect.get(request, 'originalUrl');
  const [whole, rest] = [typeof original === 'string' ? pathOf(original) : '', pathOf(request.url ?? '')];
  const stripped = whole.endsWith(rest) ? whole.slice(0, whole.length - rest.length) : whole;
  return PREFIX.test(stripped) ? stripped : '';
}

/** Forwarding headers shape only the links in the sender's own reply, so they need no trust. */
export function addressOf(request: IncomingMessage, { publicUrl, prefix = '' }: Location): Address {
  const sent = request.url ?? '/';
  const rest = prefix && isBelow(pathOf(sent), prefix) ? sent.slice(prefix.length) : sent;
  const url = rest.startsWith('/') ? rest : `/${rest}`;
  if (publicUrl) return { url, base: publicUrl.href.replace(/\/+$/, '') };
  const scheme =
    firstOf(request, 'x-forwarded-proto', /^https?$/) ?? ('encrypted' in request.socket ? 'https' : 'http');
  const host = firstOf(request, 'x-forwarded-host', HOST) ?? firstOf(request, 'host', HOST) ?? 'localhost';
  const outer = firstOf(request, 'x-forwarded-prefix', PREFIX) ?? '';
  return { url, base: `${scheme}://${host}${outer}${prefix || strippedFrom(request)}` };
}

/** One IPv6 client has a whole /64 to choose from. */
export function clientOf(address = ''): string {
  const plain = address.replace(/^::ffff:(?=\d+\.)/, '');
  if (!plain.includes(':')) return plain;
  const [head = [], tail = []] = plain.split('::').map((half) => half.split(':').filter(Boolean));
  const zeros = Array<string>(Math.max(0, 8 - head.length - tail.length)).fill('0');
  return `${[...head, ...zeros, ...tail].slice(0, 4).join(':')}::/64`;
}
