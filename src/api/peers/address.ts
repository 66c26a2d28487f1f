import { createHmac } from 'node:crypto';
import { isIPv6 } from 'node:net';
import type { NetworkInterfaceInfo } from 'node:os';
import { isSameSecret } from '../../resources/hash.js';

type Interfaces = NodeJS.Dict<NetworkInterfaceInfo[]>;

export interface Listening {
  readonly host: string | undefined;
  readonly port: number;
  readonly isSecure: boolean;
}

/** `--advertise`. What it leaves out is as in `--listen`. */
export interface Advertised {
  readonly host: string;
  readonly port?: number | undefined;
}

/** A pod has one interface besides loopback. An IPv4 listener cannot be reached at an IPv6 address. */
function hostAmong(interfaces: Interfaces, listened: string | undefined): string {
  const all = Object.values(interfaces).flatMap((addresses) => addresses ?? []);
  const external = all.filter(({ internal, address }) => !internal && !/^(fe80:|169\.254\.)/i.test(address));
  const usable = listened === '0.0.0.0' ? external.filter(({ family }) => family === 'IPv4') : external;
  return (usable.find(({ family }) => family === 'IPv4') ?? usable[0])?.address ?? '127.0.0.1';
}

/** The origin at which other replicas reach this one. */
export function ownOrigin(
  { host, port, isSecure }: Listening,
  advertised: Advertised | undefined,
  interfaces: () => Interfaces,
): string {
  const isEverywhere = host === undefined || host === '0.0.0.0' || host === '::';
  const chosen = advertised?.host ?? (isEverywhere ? hostAmong(interfaces(), host) : host);
  return `${isSecure ? 'https' : 'http'}://${isIPv6(chosen) ? `[${chosen}]` : chosen}:${advertised?.port ?? port}`;
}

const derive = (key: Buffer, purpose: string, origin: string): Buffer =>
  createHmac('sha256', key).update(`${purpose} ${origin}`).digest();

/** An origin as it is kept in Redis, where whoever can write must not be able to name another. */
export function signedAddress(origin: string, key: Buffer): string {
  return `v1 ${origin} ${derive(key, 'address', origin).toString('base64url')}`;
}

/** The origin, if a replica signed it. */
export function verifiedOrigin(address: string, key: Buffer): string | undefined {
  const origin = address.split(' ')[1] ?? '';
  return isSameSecret(address, signedAddress(origin, key)) ? origin : undefined;
}

/** Each origin has its own, so whoever inherits a dead replica's address cannot even pass bytes on to a live one. */
export const linkKey = (origin: string, key: Buffer): Buffer => derive(key, 'link', origin);
