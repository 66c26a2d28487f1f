import { podSecurityOf } from '../security/pods.js';
import { MASTER_PORT } from '../spec/ports.js';
import type { Common, ValidSeaweed } from '../spec/schema.js';
import { ordinals } from './child.js';

/**
 * Text as one word for the shell. Kubernetes expands `$(NAME)` and `$$` before the shell sees any quotes, so a quote is
 * closed after each `$`, which leaves it nothing to expand.
 */
export function quoted(text: string): string {
  if (/^[\w@%+=:,./-]+$/.test(text)) return text;
  return `'${text.replaceAll("'", `'\\''`).replaceAll('$', () => `$''`)}'`;
}

/** `-name=value` for each value that is set, in order. */
export function flags(values: Readonly<Record<string, string | number | boolean | undefined>>): string[] {
  return Object.entries(values).flatMap(([name, value]) =>
    value === undefined || value === '' ? [] : [`-${name}=${quoted(String(value))}`],
  );
}

/** The flags for the address that a StatefulSet's pods advertise, and the one that they bind. */
export function addressFlags({ namespace }: ValidSeaweed, set: string, ipBind: string | undefined): string[] {
  return [`-ip=$(POD_NAME).${set}-peer.${namespace}`, ...bindFlag(ipBind)];
}

export const bindFlag = (ipBind = '0.0.0.0'): string[] => flags({ 'ip.bind': ipBind });

export function addressOf({ namespace }: ValidSeaweed, set: string, ordinal: number, port: number): string {
  return `${set}-${ordinal}.${set}-peer.${namespace}:${port}`;
}

export function mastersOf(seaweed: ValidSeaweed): string {
  return ordinals(seaweed.spec.master.replicas)
    .map((i) => addressOf(seaweed, `${seaweed.name}-master`, i, MASTER_PORT))
    .join(',');
}

/** weed as a Job runs it, with the Seaweed's keys and certificates. */
export const weedOf = (seaweed: ValidSeaweed): string => ['weed', ...podSecurityOf(seaweed).flags].join(' ');

export const inShell = (script: string): string[] => ['/bin/sh', '-ec', script];

/** The `words` are quoted already. `extraArgs` is the one thing that reaches the shell as it was written. */
export function commandOf(
  { spec }: ValidSeaweed,
  own: Common,
  words: readonly string[],
  prologue?: readonly string[],
): string[] {
  const logging = [own.loggingArgs, spec.loggingArgs].find((args) => args?.length) ?? ['-logtostderr=true'];
  const loggingWords = logging.flatMap((arg) => arg.split(' ').filter(Boolean)).map(quoted);
  const command = ['weed', ...loggingWords, ...words, ...(own.extraArgs ?? [])].join(' ');
  return inShell(prologue ? [...prologue, `exec ${command}`].join('\n') : command);
}
