import { type Command, Option } from 'commander';
import { parseDuration } from '../resources/amounts.js';
import { isDnsLabel } from '../resources/marks.js';
import { InvalidField } from '../resources/selectors.js';

/** A command-line flag, which the variable `TROUPE_<FLAG>` can set too. */
export interface Flag<T> {
  /** `<FILE>` for a value, or `[true|false]` for a switch. */
  readonly value: string;
  readonly help: string;
  /** A letter that stands for the flag: `o` for `-o`. */
  readonly short?: string;
  readonly fallback?: string;
  /** A list that may also be given a piece at a time, by repeating the flag. */
  readonly repeatable?: boolean;
  /** No environment variable can set it. */
  readonly explicit?: boolean;
  /** Throws `InvalidField`. Commander's own errors would repeat the value, which may hold a password. */
  readonly parse: (text: string | undefined, flag: string) => T;
}

export type Flags = Readonly<Record<string, Flag<unknown>>>;
export type Values<F> = { readonly [K in keyof F]: F[K] extends Flag<infer T> ? T : never };

const dashed = (name: string): string => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
const variableOf = (name: string): string => `TROUPE_${dashed(name).replaceAll('-', '_').toUpperCase()}`;

export function withFlags(command: Command, flags: Flags): Command {
  for (const [name, { value, help, short, fallback, repeatable, explicit }] of Object.entries(flags)) {
    const option = new Option(`${short ? `-${short}, ` : ''}--${dashed(name)} ${value}`, help);
    if (!explicit) option.env(variableOf(name));
    if (repeatable) option.argParser((more: string, before?: string) => (before ? `${before},${more}` : more));
    command.addOption(fallback === undefined ? option : option.default(fallback));
  }
  return command;
}

export function readFlags<F extends Flags>(command: Command, flags: F): Values<F> {
  const entries = Object.entries(flags).map(([name, { parse, fallback }]) => {
    const given: unknown = command.getOptionValue(name);
    const fromEnvironment = command.getOptionValueSource(name) === 'env';
    const flag = fromEnvironment ? `${variableOf(name)} (--${dashed(name)})` : `--${dashed(name)}`;
    // Deployment templates set unused variables to nothing.
    const text =
      given === true ? 'true' : typeof given === 'string' && !(fromEnvironment && given === '') ? given : fallback;
    return [name, parse(text, flag)];
  });
  return Object.fromEntries(entries) as Values<F>;
}

/** Errors from other layers name only flags. This adds the environment variable to each flag that one has set. */
export function namingVariables(message: string, command: Command): string {
  return message.replace(/(?<![\w(-])--[a-z-]+/g, (flag) => {
    const name = command.options.find(({ long }) => long === flag)?.attributeName();
    return name && command.getOptionValueSource(name) === 'env' ? `${variableOf(name)} (${flag})` : flag;
  });
}

function refuse(flag: string, text: string | undefined, expected: string): never {
  throw new InvalidField(flag, `${JSON.stringify(text ?? '')} is not ${expected}`);
}

export const optionalText = (text: string | undefined, flag: string): string | undefined =>
  text === '' ? refuse(flag, text, 'a value') : text;

export function matching(pattern: RegExp, expected: string): Flag<string>['parse'] {
  return (text, flag) => (text !== undefined && pattern.test(text) ? text : refuse(flag, text, expected));
}

export function dnsLabel(expected: string): Flag<string>['parse'] {
  return (text = '', flag) => (isDnsLabel(text) ? text : refuse(flag, text, expected));
}

export function oneOf<const T extends string>(choices: readonly T[]): Flag<T>['parse'] {
  return (text, flag) =>
    choices.find((choice) => choice === text) ?? refuse(flag, text, `one of ${choices.join(', ')}`);
}

export function listOf<T>(parse: Flag<T>['parse']): Flag<T[]>['parse'] {
  return (text, flag) => [...new Set(text?.split(',').map((item) => parse(item.trim(), flag)))];
}

export function wholeNumber(most: number): Flag<number>['parse'] {
  return (text, flag) =>
    /^\d+$/.test(text ?? '') && Number(text) <= most
      ? Number(text)
      : refuse(flag, text, `a whole number up to ${most}`);
}

export function duration(leastMs: number): Flag<number>['parse'] {
  return (text, flag) => {
    const ms = parseDuration(text ?? '', flag);
    return ms >= leastMs ? ms : refuse(flag, text, `at least ${leastMs / 1000}s`);
  };
}

export function hostAndPort(text: string | undefined, flag: string): { host: string | undefined; port: number } {
  const [, ipv6, name, port] = /^(?:\[([0-9a-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text ?? '') ?? [];
  if (port === undefined || Number(port) > 65_535) refuse(flag, text, 'HOST:PORT');
  return { host: ipv6 ?? (name || undefined), port: Number(port) };
}

/** The error leaves the text out, since a URL can hold a password. */
export function parseUrl(text: string, flag: string, schemes: readonly string[], advised = schemes.join(' or ')): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && schemes.includes(url.protocol.slice(0, -1)) && url.href === url.origin + url.pathname) return url;
  throw new InvalidField(flag, `it must be an ${advised} URL without credentials or a query`);
}

export function urlWith(...schemes: string[]): Flag<URL | undefined>['parse'] {
  return (text, flag) => (text === undefined ? undefined : parseUrl(text, flag, schemes));
}

export const httpsUrl = urlWith('https');

/** The file is checked now, and read again at each use. */
export function fileWith(read: (file: string, flag: string) => unknown): Flag<string | undefined>['parse'] {
  return (file, flag) => {
    if (file !== undefined) read(file, flag);
    return file;
  };
}

export function textFlag(value: string, help: string): Flag<string | undefined> {
  return { value, help, parse: optionalText };
}

export function durationFlag(fallback: string, help: string, leastMs = 0): Flag<number> {
  return { value: '<DURATION>', help, fallback, parse: duration(leastMs) };
}

export function toggle(help: string): Flag<boolean> {
  return {
    value: '[true|false]',
    help,
    parse: (text, flag) => oneOf(['true', 'false'])(text ?? 'false', flag) === 'true',
  };
}
