import vm from 'node:vm';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { InvalidField } from '../../resources/selectors.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { environmentWith, MATCHES, type ScoreLookup } from './cel-functions.js';

const EXPRESSION_LIMIT = 4096;
/** Evaluation holds the event loop, so it gets this long at a time. */
const SLICE_MS = 200;
/** An expression that cannot judge this many clusters in one slice is too costly. */
const LEAST_PER_SLICE = 20;

/** A string literal, which is to be left alone, or a call of `matches`. */
const STRING_OR_MATCHES = /("""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\.matches(?=\s*\()/g;

// Not a sandbox: `vm` is used only because its timeout can interrupt anything, a runaway regular expression included.
const watchdog = { script: new vm.Script('work()'), context: vm.createContext({}) };

/** `starved`: the time ran out on a machine so busy that the work had little of it. */
function runForOneSlice(work: () => void): 'finished' | 'exhausted' | 'starved' {
  const before = process.cpuUsage();
  watchdog.context.work = work;
  try {
    watchdog.script.runInContext(watchdog.context, { timeout: SLICE_MS });
    return 'finished';
  } catch {
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000 < SLICE_MS / 4 ? 'starved' : 'exhausted';
  } finally {
    watchdog.context.work = undefined;
  }
}

const firstLineOf = (error: unknown): string => messageOf(error).replaceAll(MATCHES, 'matches').split('\n')[0] ?? '';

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
    if (source.length > EXPRESSION_LIMIT) {
      throw new InvalidField(field, `it is longer than ${EXPRESSION_LIMIT} characters`);
    }
    const environment = environmentWith(scoreOf);
    const text = source.replace(STRING_OR_MATCHES, (_, literal?: string) => literal ?? `.${MATCHES}`);
    const { valid, error, type } = environment.check(text);
    if (!valid) throw new InvalidField(field, firstLineOf(error));
    if (type !== 'bool' && type !== 'dyn') throw new InvalidField(field, `it gives ${String(type)}, not true or false`);
    const program = environment.parse(text);
    this.#evaluate = (managedCluster) => program({ managedCluster }) as unknown;
  }

  /** Whether its results can go stale without the cluster changing. */
  get readsScores(): boolean {
    return /\bscores\s*\(/.test(this.source);
  }

  /** Judges the clusters not seen yet. Throws `TryAgain` if it needs another slice of time. */
  prepare(clusters: readonly ManagedCluster[]): void {
    const unseen = clusters.filter((cluster) => !this.#results.has(cluster));
    if (unseen.length === 0) return;
    let judged = 0;
    const outcome = runForOneSlice(() => {
      for (const cluster of unseen) {
        this.#results.set(cluster, this.#judge(cluster));
        judged++;
      }
    });
    if (outcome === 'finished') return;
    if (outcome === 'starved' || judged >= LEAST_PER_SLICE) throw new TryAgain('an expression needs more time');
    throw new InvalidField(this.field, `it is too costly: the limit is ${SLICE_MS} ms for ${LEAST_PER_SLICE} clusters`);
  }

  resultFor(cluster: ManagedCluster): CelResult {
    this.prepare([cluster]);
    return this.#results.get(cluster) ?? false;
  }

  forget(): void {
    this.#results = new WeakMap();
  }

  #judge(cluster: ManagedCluster): CelResult {
    try {
      const result = this.#evaluate(cluster);
      return typeof result === 'boolean' ? result : { error: 'the result is not true or false' };
    } catch (error) {
      return { error: firstLineOf(error) };
    }
  }
}

/** Prepares them all, or throws `TryAgain` once they have held the event loop long enough between them. */
export function prepareAll(expressions: readonly Expression[], clusters: readonly ManagedCluster[]): void {
  const until = performance.now() + SLICE_MS;
  for (const expression of expressions) {
    if (performance.now() > until) throw new TryAgain('the expressions need more time');
    expression.prepare(clusters);
  }
}
