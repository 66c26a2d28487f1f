import vm from 'node:vm';
import { Environment } from '@marcbachmann/cel-js';
import semver from 'semver';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import type { PlacementScore } from '../../resources/ocm/placement.js';
import { parseQuantity } from '../../resources/quantity.js';
import { InvalidField } from '../../resources/selectors.js';
import { messageOf, TryAgain } from '../../system/errors.js';

const EXPRESSION_LIMIT = 4096;
/** Evaluation holds the event loop, so it gets this long at a time. */
const SLICE_MS = 200;
/** An expression that cannot judge this many clusters in one slice is too costly. */
const LEAST_PER_SLICE = 20;

export type ScoreLookup = (cluster: string, name: string) => PlacementScore | undefined;

class Quantity {
  readonly nanos: bigint;

  constructor(text: string) {
    const nanos = parseQuantity(text);
    if (nanos === undefined) throw new Error(`${text} is not a quantity`);
    this.nanos = nanos;
  }
}

function version(text: string, normalise = false): semver.SemVer {
  const parsed =
    semver.parse(text) ?? (normalise ? semver.coerce(text, { includePrerelease: true, loose: true }) : null);
  if (!parsed || (!normalise && text.startsWith('v'))) throw new Error(`${text} is not a semantic version`);
  return parsed;
}

function succeeds(work: () => unknown): boolean {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}

function registerOrdered<T>(environment: Environment, type: string, compare: (a: T, b: T) => number): void {
  environment
    .registerFunction(`${type}.compareTo(${type}): int`, (a: T, b: T) => BigInt(compare(a, b)))
    .registerFunction(`${type}.isGreaterThan(${type}): bool`, (a: T, b: T) => compare(a, b) > 0)
    .registerFunction(`${type}.isLessThan(${type}): bool`, (a: T, b: T) => compare(a, b) < 0)
    .registerOperator(`${type} == ${type}`, (a: T, b: T) => compare(a, b) === 0);
}

/** CEL with the functions that OCM adds to it. */
function environmentWith(scoreOf: ScoreLookup): Environment {
  const environment = new Environment({ enableOptionalTypes: true, limits: { maxAstNodes: 1000, maxDepth: 64 } })
    .registerVariable('managedCluster', 'map')
    .registerType('Semver', { ctor: semver.SemVer, fields: {} })
    .registerType('Quantity', { ctor: Quantity, fields: {} })
    .registerFunction('map.scores(string): list', ({ metadata }: ManagedCluster, name: string) =>
      (scoreOf(metadata.name, name)?.status?.scores ?? []).map((score) => ({
        ...score,
        value: BigInt(score.value),
        quantity: String(score.value),
      })),
    )
    .registerFunction('string.parseJSON(): dyn', (json: string) => JSON.parse(json) as unknown)
    .registerFunction('string.replace(string, string): string', (text: string, from: string, to: string) =>
      text.split(from).join(to),
    )
    .registerFunction('semver(string): Semver', (text: string) => version(text))
    .registerFunction('semver(string, bool): Semver', version)
    .registerFunction('isSemver(string): bool', (text: string) => succeeds(() => version(text)))
    .registerFunction('isSemver(string, bool): bool', (text: string, normalise: boolean) =>
      succeeds(() => version(text, normalise)),
    )
    .registerFunction('quantity(string): Quantity', (text: string) => new Quantity(text))
    .registerFunction('isQuantity(string): bool', (text: string) => parseQuantity(text) !== undefined)
    .registerFunction('Quantity.asInteger(): int', ({ nanos }: Quantity) => nanos / 10n ** 9n);
  for (const part of ['major', 'minor', 'patch'] as const) {
    environment.registerFunction(`Semver.${part}(): int`, (parsed: semver.SemVer) => BigInt(parsed[part]));
  }
  registerOrdered<semver.SemVer>(environment, 'Semver', (a, b) => a.compare(b));
  registerOrdered<Quantity>(environment, 'Quantity', (a, b) => Math.sign(Number(a.nanos - b.nanos)));
  return environment;
}

// Not a sandbox: `vm` is used only because its timeout can interrupt anything, a runaway regular expression included.
const watchdog = { script: new vm.Script('work()'), context: vm.createContext({}) };

function finishesInTime(work: () => void): boolean {
  watchdog.context.work = work;
  return succeeds(() => watchdog.script.runInContext(watchdog.context, { timeout: SLICE_MS }));
}

/** True or false, or the error that kept the expression from saying either. An error selects nothing. */
export type CelResult = boolean | { readonly error: string };

/** One expression, with its results for the cluster objects that it has seen. */
export class Expression {
  readonly #evaluate: (cluster: ManagedCluster) => unknown;
  #results = new WeakMap<ManagedCluster, CelResult>();

  constructor(
    readonly source: string,
    private readonly field: string,
    scoreOf: ScoreLookup,
  ) {
    if (source.length > EXPRESSION_LIMIT)
      throw new InvalidField(field, `it is longer than ${EXPRESSION_LIMIT} characters`);
    const environment = environmentWith(scoreOf);
    const { valid, error, type } = environment.check(source);
    if (!valid) throw new InvalidField(field, messageOf(error).split('\n')[0] ?? '');
    if (type !== 'bool' && type !== 'dyn') throw new InvalidField(field, `it gives ${String(type)}, not true or false`);
    const program = environment.parse(source);
    this.#evaluate = (managedCluster) => program({ managedCluster }) as unknown;
  }

  /** Judges the clusters not seen yet. Throws `TryAgain` if it needs another slice of time. */
  prepare(clusters: readonly ManagedCluster[]): void {
    const unseen = clusters.filter((cluster) => !this.#results.has(cluster));
    if (unseen.length === 0) return;
    let judged = 0;
    const finished = finishesInTime(() => {
      for (const cluster of unseen) {
        this.#results.set(cluster, this.#judge(cluster));
        judged++;
      }
    });
    if (finished) return;
    if (judged >= LEAST_PER_SLICE) throw new TryAgain('an expression needs more time');
    throw new InvalidField(this.field, `it is too costly: the limit is ${SLICE_MS} ms for ${LEAST_PER_SLICE} clusters`);
  }

  resultFor(cluster: ManagedCluster): CelResult {
    this.prepare([cluster]);
    return this.#results.get(cluster) ?? false;
  }

  /** Results that rest on scores go stale without the cluster changing. */
  forget(): void {
    this.#results = new WeakMap();
  }

  #judge(cluster: ManagedCluster): CelResult {
    try {
      const result = this.#evaluate(cluster);
      return typeof result === 'boolean' ? result : { error: 'the result is not true or false' };
    } catch (error) {
      return { error: messageOf(error).split('\n')[0] ?? '' };
    }
  }
}
