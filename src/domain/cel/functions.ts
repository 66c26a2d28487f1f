import { BlockList, isIP } from 'node:net';
import { Environment } from '@marcbachmann/cel-js';
import semver from 'semver';
import { parseQuantity } from '../../resources/quantity.js';
import type { Meter } from './meter.js';
import type { Patterns } from './patterns.js';

// The functions that OCM adds to CEL: its own `parseJSON`, and most of Kubernetes' libraries. A function that does more than
// read its operands once needs an estimator in cost.ts, or must charge the meter itself.

/** Stands in for `matches`, whose built-in version cannot be replaced and runs on JavaScript's engine. */
export const MATCHES = 'matchesRE2';
const NANO = 10n ** 9n;

type Parser = (text: string, normalise?: boolean) => unknown;
type ParserNames = readonly [parser: string, test: string, type: string];

export function fail(problem: string): never {
  throw new Error(problem);
}

/** Registers a parser such as `quantity(text)`, and its test `isQuantity(text)`. */
function addParser(cel: Environment, [name, test, type]: ParserNames, parse: Parser, parameters = 'string'): void {
  cel.registerFunction(`${name}(${parameters}): ${type}`, parse);
  cel.registerFunction(`${test}(${parameters}): bool`, (...args: Parameters<Parser>) => {
    try {
      parse(...args);
      return true;
    } catch {
      return false;
    }
  });
}

function addOrder<T>(cel: Environment, type: string, compare: (a: T, b: T) => number): void {
  cel
    .registerFunction(`${type}.compareTo(${type}): int`, (a: T, b: T) => BigInt(compare(a, b)))
    .registerFunction(`${type}.isGreaterThan(${type}): bool`, (a: T, b: T) => compare(a, b) > 0)
    .registerFunction(`${type}.isLessThan(${type}): bool`, (a: T, b: T) => compare(a, b) < 0)
    .registerOperator(`${type} == ${type}`, (a: T, b: T) => compare(a, b) === 0);
}

function addPatterns(cel: Environment, patterns: Patterns, meter: Meter): void {
  const findAll = (text: string, pattern: string, most = -1n): string[] =>
    patterns.find(text, pattern, most < 0 ? Infinity : Number(most), meter.budget);
  cel
    .registerFunction(
      `string.${MATCHES}(string): bool`,
      (text: string, pattern: string) => findAll(text, pattern, 1n).length > 0,
    )
    .registerFunction(
      'string.find(string): string',
      (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? '',
    )
    .registerFunction('string.findAll(string): list<string>', findAll)
    .registerFunction('string.findAll(string, int): list<string>', findAll);
}

function addStrings(cel: Environment): void {
  const replace = (text: string, from: string, to: string, most = -1n): string => {
    let done = 0;
    return text.replaceAll(from, () => (most < 0 || done++ < most ? to : from));
  };
  cel
    .registerFunction('string.parseJSON(): dyn', (json: string) => JSON.parse(json) as unknown)
    .registerFunction('string.replace(string, string): string', replace)
    .registerFunction('string.replace(string, string, int): string', replace)
    .registerFunction('string.charAt(int): string', (text: string, index: bigint) =>
      index < 0 || index > text.length ? fail('the index is out of range') : text.charAt(Number(index)),
    );
}

function addLists(cel: Environment): void {
  type Items = readonly (bigint | number | string)[];
  // JavaScript would turn a nested list into text, again for every comparison.
  const flat = (items: Items): Items =>
    items.some((item) => Array.isArray(item) || ArrayBuffer.isView(item))
      ? fail('the list holds lists or bytes')
      : items;
  const best = (items: Items, isBetter: (a: Items[number], b: Items[number]) => boolean): Items[number] =>
    items.length > 0 ? flat(items).reduce((a, b) => (isBetter(b, a) ? b : a)) : fail('the list is empty');
  cel
    .registerFunction('list.min(): dyn', (items: Items) => best(items, (a, b) => a < b))
    .registerFunction('list.max(): dyn', (items: Items) => best(items, (a, b) => a > b))
    .registerFunction('list.sum(): dyn', (items: Items) => {
      const sum = flat(items).reduce<number>((total, item) => total + Number(item), 0);
      return items.every((item) => typeof item === 'bigint') ? BigInt(sum) : sum;
    })
    .registerFunction('list.isSorted(): bool', (items: Items) =>
      flat(items).every((item, i) => (items[i - 1] ?? item) <= item),
    )
    .registerFunction('list.indexOf(dyn): int', (items: Items, item: string) => BigInt(items.indexOf(item)))
    .registerFunction('list.lastIndexOf(dyn): int', (items: Items, item: string) => BigInt(items.lastIndexOf(item)));
}

function addVersions(cel: Environment): void {
  const parse = (text: string, normalise = false): semver.SemVer => {
    const exact = text.startsWith('v') && !normalise ? null : semver.parse(text);
    const parsed = exact ?? (normalise ? semver.coerce(text, { includePrerelease: true, loose: true }) : null);
    return parsed ?? fail(`${text} is not a semantic version`);
  };
  cel.registerType('Semver', { ctor: semver.SemVer, fields: {} });
  addParser(cel, ['semver', 'isSemver', 'Semver'], parse);
  addParser(cel, ['semver', 'isSemver', 'Semver'], parse, 'string, bool');
  addOrder<semver.SemVer>(cel, 'Semver', (a, b) => a.compare(b));
  for (const part of ['major', 'minor', 'patch'] as const) {
    cel.registerFunction(`Semver.${part}(): int`, (parsed: semver.SemVer) => BigInt(parsed[part]));
  }
}

class Quantity {
  constructor(readonly nanos: bigint) {}
}

function addQuantities(cel: Environment): void {
  const isWhole = ({ nanos }: Quantity): boolean => nanos % NANO === 0n;
  cel
    .registerType('Quantity', { ctor: Quantity, fields: {} })
    .registerFunction('Quantity.isInteger(): bool', isWhole)
    .registerFunction('Quantity.asInteger(): int', (quantity: Quantity) =>
      isWhole(quantity) ? quantity.nanos / NANO : fail('the quantity is not an integer'),
    )
    .registerFunction('Quantity.asApproximateFloat(): double', ({ nanos }: Quantity) => Number(nanos) / Number(NANO))
    .registerFunction('Quantity.sign(): int', ({ nanos }: Quantity) => BigInt(Math.sign(Number(nanos))));
  for (const [name, sign] of Object.entries({ add: 1n, sub: -1n })) {
    const combine = ({ nanos }: Quantity, other: Quantity | bigint): Quantity =>
      new Quantity(nanos + sign * (other instanceof Quantity ? other.nanos : other * NANO));
    cel.registerFunction(`Quantity.${name}(Quantity): Quantity`, combine);
    cel.registerFunction(`Quantity.${name}(int): Quantity`, combine);
  }
  const parse = (text: string): Quantity => new Quantity(parseQuantity(text) ?? fail(`${text} is not a quantity`));
  addParser(cel, ['quantity', 'isQuantity', 'Quantity'], parse);
  addOrder<Quantity>(cel, 'Quantity', (a, b) => Math.sign(Number(a.nanos - b.nanos)));
}

function addUrls(cel: Environment): void {
  const parts: Readonly<Record<string, (url: URL) => string>> = {
    getScheme: ({ protocol }) => protocol.slice(0, -1),
    getHost: ({ host }) => host,
    getHostname: ({ hostname }) => hostname.replace(/^\[|\]$/g, ''),
    getPort: ({ port }) => port,
    getEscapedPath: ({ pathname }) => pathname,
  };
  cel.registerType('URL', { ctor: URL, fields: {} });
  addParser(cel, ['url', 'isURL', 'URL'], (text) => new URL(text));
  for (const [name, read] of Object.entries(parts)) cel.registerFunction(`URL.${name}(): string`, read);
}

class Address {
  readonly family: 'ipv4' | 'ipv6';

  constructor(readonly text: string) {
    if (isIP(text) === 0) fail(`${text} is not an IP address`);
    this.family = isIP(text) === 4 ? 'ipv4' : 'ipv6';
  }
}

class Network {
  readonly range = new BlockList();

  constructor(text: string) {
    const [, base = '', bits = ''] = /^(.+)\/(\d+)$/.exec(text) ?? fail(`${text} is not a CIDR`);
    this.range.addSubnet(base, Number(bits), new Address(base).family);
  }
}

function addAddresses(cel: Environment): void {
  const contains = ({ range }: Network, { text, family }: Address): boolean => range.check(text, family);
  cel
    .registerType('IP', { ctor: Address, fields: {} })
    .registerType('CIDR', { ctor: Network, fields: {} })
    .registerFunction('IP.family(): int', ({ text }: Address) => BigInt(isIP(text)))
    .registerFunction('CIDR.containsIP(IP): bool', contains)
    .registerFunction('CIDR.containsIP(string): bool', (network: Network, text: string) =>
      contains(network, new Address(text)),
    );
  addParser(cel, ['ip', 'isIP', 'IP'], (text) => new Address(text));
  addParser(cel, ['cidr', 'isCIDR', 'CIDR'], (text) => new Network(text));
}

export function environmentWith(patterns: Patterns, meter: Meter): Environment {
  const cel = new Environment({ enableOptionalTypes: true, limits: { maxAstNodes: 1000, maxDepth: 64 } });
  for (const add of [addStrings, addLists, addVersions, addQuantities, addUrls, addAddresses]) add(cel);
  addPatterns(cel, patterns, meter);
  return cel;
}
