import type { ASTNode, Environment, ParseResult } from '@marcbachmann/cel-js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { InvalidField } from '../../resources/selectors.js';
import { messageOf } from '../../system/errors.js';
import { type Budget, CLUSTER_COST_LIMIT, CostExceeded, ERROR_COST } from './cel-cost.js';
import { environmentWith, MATCHES, type ScoreLookup } from './cel-functions.js';
import { Meter } from './cel-meter.js';
import { Patterns } from './cel-patterns.js';

const MAX_EXPRESSION_LENGTH = 4096;
/** In all of a Placement's expressions. Each takes about 500 bytes for as long as the Placement lives. */
const MAX_NODES = 10_000;
/** An error can quote a value of any length. */
const MAX_ERROR_LENGTH = 256;
const PATTERN_FUNCTIONS = [MATCHES, 'find', 'findAll'];

const firstLineOf = (error: unknown): string =>
  messageOf(error).slice(0, MAX_ERROR_LENGTH).replaceAll(MATCHES, 'matches').split('\n')[0] ?? '';

type CelResult =
  | { readonly is: 'true' | 'false' | 'tooCostly' }
  /** An error selects nothing. */
  | { readonly is: 'error'; readonly message: string };

export interface Expression {
  readonly source: string;
  readonly field: string;
  /** Whether its result can change without the cluster changing. */
  readonly readsScores: boolean;
  readonly evaluate: (cluster: ManagedCluster, budget: Budget) => CelResult;
}

/** One Placement's expressions share an environment, and the limits on compiling. */
class Compiler {
  readonly #meter = new Meter();
  readonly #patterns = new Patterns();
  readonly #environment: Environment;
  #scoreCalls = 0;
  #nodes = 0;

  constructor(scoreOf: ScoreLookup) {
    this.#environment = environmentWith(scoreOf, this.#patterns, this.#meter);
    this.#meter.attach(this.#environment, (node) => this.#inspect(node));
  }

  compile(source: string, field: string): Expression {
    const scoreCalls = this.#scoreCalls;
    try {
      const program = this.#programOf(source);
      const evaluate: Expression['evaluate'] = (cluster, budget) => this.#evaluate(program, cluster, budget);
      return { source, field, readsScores: this.#scoreCalls > scoreCalls, evaluate };
    } catch (error) {
      const tooCostly = `the regular expressions are too costly to compile: the cost limit is ${CLUSTER_COST_LIMIT}`;
      throw new InvalidField(field, error instanceof CostExceeded ? tooCostly : firstLineOf(error));
    }
  }

  #programOf(source: string): ParseResult {
    if (source.length > MAX_EXPRESSION_LENGTH) throw new Error(`it is longer than ${MAX_EXPRESSION_LENGTH} characters`);
    const program = this.#environment.parse(source);
    const { error, type } = program.check();
    if (error) throw error;
    if (type !== 'bool' && type !== 'dyn') throw new Error(`it gives ${String(type)}, not true or false`);
    return program;
  }

  #inspect(node: ASTNode): void {
    if (++this.#nodes > MAX_NODES) throw new Error(`the expressions together have more than ${MAX_NODES} nodes`);
    // The smallest integer is written as a minus and 2^63.
    if (node.op === 'value' && typeof node.args === 'bigint' && node.args > 2n ** 63n) {
      throw new Error('it has an integer of more than 64 bits');
    }
    if (node.op !== 'rcall') return;
    if (node.args[0] === 'matches') node.args[0] = MATCHES;
    const [name, , [argument]] = node.args;
    if (name === 'scores') this.#scoreCalls++;
    // A bad pattern would otherwise fail on every cluster, and so deselect them all.
    if (PATTERN_FUNCTIONS.includes(name) && argument?.op === 'value' && typeof argument.args === 'string') {
      this.#patterns.declare(argument.args);
    }
  }

  #evaluate(program: ParseResult, managedCluster: ManagedCluster, budget: Budget): CelResult {
    try {
      const result = this.#meter.evaluate(program, managedCluster, budget);
      if (typeof result === 'boolean') return { is: result ? 'true' : 'false' };
      return { is: 'error', message: 'the result is not true or false' };
    } catch (error) {
      return budget.spend(ERROR_COST) ? { is: 'error', message: firstLineOf(error) } : { is: 'tooCostly' };
    }
  }
}

/** Compiles one Placement's expressions. Throws `InvalidField` for one that cannot be used. */
export function compilerWith(scoreOf: ScoreLookup): (source: string, field: string) => Expression {
  // Most Placements have none.
  let compiler: Compiler | undefined;
  return (source, field) => (compiler ??= new Compiler(scoreOf)).compile(source, field);
}
