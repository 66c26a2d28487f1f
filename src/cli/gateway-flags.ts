import { isIPv6 } from 'node:net';
import type { Advertised } from '../api/peers/address.js';
import { authorityInFile, isLoopback } from '../operations/server-address.js';
import { InvalidField } from '../resources/selectors.js';
import { type Flags, hostAndPort, textFlag } from './flags.js';

function advertised(text: string | undefined, flag: string): Advertised | undefined {
  if (text === undefined) return undefined;
  const isBare = isIPv6(text) || /^[\w.-]+$/.test(text);
  const { host, port } = isBare ? { host: text, port: undefined } : hostAndPort(text, flag);
  if (host && !['0.0.0.0', '::'].includes(host) && port !== 0) return { host, port };
  throw new InvalidField(flag, `${JSON.stringify(text)} is not an address that another replica can connect to`);
}

/** The file is checked now, and read again at each use. */
export function certificateFile(file: string | undefined, flag: string): string | undefined {
  if (file !== undefined) authorityInFile(file, flag);
  return file;
}

interface ListenSettings {
  readonly api: 'on' | 'off';
  readonly listen: { readonly host: string | undefined };
  readonly tlsCert: string | undefined;
}

/** Whether tokens can reach the API over a network in the clear. */
export function exposesTokens({ api, listen, tlsCert }: ListenSettings): boolean {
  return api === 'on' && tlsCert === undefined && !isLoopback(listen.host ?? '');
}

export const GATEWAY_FLAGS = {
  advertise: {
    value: '<HOST[:PORT]>',
    help: "where other replicas reach this one (default: --listen, or else the machine's first address)",
    parse: advertised,
  },
  publicCa: {
    value: '<FILE>',
    help: "the authority that generated kubeconfigs and tunnel agents' manifests trust",
    parse: certificateFile,
  },
  agentImage: textFlag('<IMAGE>', "Troupe's image, for tunnel agents' manifests"),
} satisfies Flags;
