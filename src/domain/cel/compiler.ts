import type { ASTNode, Environment, ParseResult } from '@marcbachmann/cel-js';
import { InvalidField } from '../../resources/selectors.js';
import { messageOf } from '../../system/errors.js';
import { type Budget, COST_LIMIT, CostExceeded, ERROR_COST } from './cost.js';
import { environmentWith, MATCHES } from './functions.js';
import { Meter, type Variables } from './meter.js';
import { Patterns } from './patterns.js';

const MAX_EXPRESSION_LENGTH = 4096;
/** In all of one object's expressions. Each takes about 500 bytes for as long as the object lives. */
const MAX_NODES = 10_000;
/** An error can quote a value of any length. */
const MAX_ERROR_LENGTH = 256;
const PATTERN_FUNCTIONS = [MATCHES, 'find', 'findAll'];

const firstLineOf = (error: unknown): string =>
  messageOf(error).slice(0, MAX_ERROR_LENGTH).replaceAll(MATCHES, 'matches').split('\n')[0] ?? '';

interface Types {
  bool: boolean;
  string: string;
}

const TYPES = { bool: { js: 'boolean', words: 'true or false' }, string: { js: 'string', words: 'a string' } };

export type Evaluation<T> =
  | { readonly is: 'value'; readonly value: T }
  | { readonly is: 'error'; readonly message: string }
  | { readonly is: 'tooCostly' };

export interface Program<T> {
  /** The names of the methods that it calls. */
  readonly methods: ReadonlySet<string>;
  evaluate(variables: Variables, budget: Budget): Evaluation<T>;
}

/** The expressions of one Placement or config share an environment, and the limits on compiling. */
export class Compiler {
  readonly #meter = new Meter();
  readonly #patterns = new Patterns();
  readonly #environment: Environment;
  #methods = new Set<string>();
  #nodes = 0;

  /** `declare` adds the variables, and any functions of the caller's own. */
  constructor(declare: (cel: Environment, meter: Meter) => void) {
    this.#environment = environmentWith(this.#patterns, this.#meter);
    declare(this.#environment, this.#meter);
    this.#meter.attach(this.#environment, (node) => this.#inspect(node));
  }

  /** Throws `InvalidField` for an expression that cannot be used. */
  compile<T extends keyof Types>(source: string, type: T, field: string): Program<Types[T]> {
    const methods = (this.#methods = new Set());
    try {
      const program = this.#programOf(source, type);
      return { methods, evaluate: (variables, budget) => this.#evaluate(program, type, variables, budget) };
    } catch (error) {
      const tooCostly = `the regular expressions are too costly to compile: the cost limit is ${COST_LIMIT}`;
      throw new InvalidField(field, error instanceof CostExceeded ? tooCostly : firstLineOf(error));
    }
  }

  #programOf(source: string, wanted: keyof Types): ParseResult {
    if (source.length > MAX_EXPRESSION_LENGTH) throw new Error(`it is longer than ${MAX_EXPRESSION_LENGTH} characters`);
    const program = this.#environment.parse(source);
    const { error, type } = program.check();
    if (error) throw error;
    if (type !== wanted && type !== 'dyn') throw new Error(`it gives ${String(type)}, not ${TYPES[wanted].words}`);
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
    this.#methods.add(name);
    // A bad pattern would otherwise fail on every cluster, and a Placement would deselect them all.
    if (PATTERN_FUNCTIONS.includes(name) && argument?.op === 'value' && typeof argument.args === 'string') {
      this.#patterns.declare(argument.args);
    }
  }

  #evaluate<T extends keyof Types>(
    program: ParseResult,
    type: T,
    variables: Variables,
    budget: Budget,
  ): Evaluation<Types[T]> {
    try {
      const value = this.#meter.evaluate(program, variables, budget);
      if (typeof value === TYPES[type].js) return { is: 'value', value: value as Types[T] };
      return { is: 'error', message: `the result is not ${TYPES[type].words}` };
    } catch (error) {
      return budget.spend(ERROR_COST) ? { is: 'error', message: firstLineOf(error) } : { is: 'tooCostly' };
    }
  }
}
