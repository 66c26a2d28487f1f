import type { ASTNode } from '@marcbachmann/cel-js';

// What CEL's operations cost. As in Kubernetes, one unit is a step, an element or ten characters.

/** For all of a Placement's expressions on one cluster. It equals Kubernetes' limit for a single expression. */
export const COST_LIMIT = 1_000_000;
/** Errors are expensive: each has a stack trace, and a message that quotes the expression. */
export const ERROR_COST = 300;

const PARSER_COST = 300;
const SLOW_KEY_COST = 1000;
const TIME_ZONE_COST = 2000;
/** The library compares and prints values by recursion. */
const MAX_VALUE_DEPTH = 100;

export class CostExceeded extends Error {}

/** Counts the cost of judging one cluster or object. Once it is over the limit, every charge throws. */
export class Budget {
  #spent = 0;

  constructor(private readonly limit = COST_LIMIT) {}

  get spent(): number {
    return Math.min(this.#spent, this.limit);
  }

  /** Adds the cost, and says whether the total is within the limit. */
  spend(cost: number): boolean {
    this.#spent += cost;
    return this.#spent <= this.limit;
  }

  charge(cost: number): void {
    if (!this.spend(cost)) throw new CostExceeded();
  }
}

const isMap = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;

function lengthOf(value: unknown): number {
  if (value instanceof URL) return value.href.length;
  return typeof value === 'string' || value instanceof Uint8Array || Array.isArray(value) ? value.length : 0;
}

/** Listing a map's keys takes about this many steps for each. */
const KEY_COST = 4;
const keysCostOf = (value: unknown): number => (isMap(value) ? KEY_COST * Object.keys(value).length : 0);

/** Stops at the limit, so that working out a cost takes no longer than what it allows. */
function sumOf(values: readonly unknown[], costOf: (value: unknown) => number): number {
  let sum = 0;
  for (const value of values) if ((sum += costOf(value)) > COST_LIMIT) break;
  return sum;
}

/** The cost of reading all of a value. A part that is shared counts each time that it appears. */
function sizeOf(value: unknown, depth = 0): number {
  if (!Array.isArray(value) && !isMap(value)) return 1 + Math.floor(lengthOf(value) / 10);
  if (depth === MAX_VALUE_DEPTH) return Infinity;
  const parts: readonly unknown[] = Array.isArray(value) ? value : [...Object.keys(value), ...Object.values(value)];
  return (Array.isArray(value) ? 2 : KEY_COST * (1 + parts.length)) + sumOf(parts, (part) => sizeOf(part, depth + 1));
}

/** The cost of an operation, from its operands. A method's receiver is the first. */
type CostEstimator = (operands: readonly unknown[]) => number;

/** The default: the operation reads each operand once, and its result is about as large as they are. */
const linear: CostEstimator = (operands) => sumOf(operands, sizeOf);
const search: CostEstimator = (operands) => linear(operands) + (lengthOf(operands[0]) * lengthOf(operands[1])) / 100;
const perCharacter: CostEstimator = (operands) => linear(operands) + lengthOf(operands[0]);
const parsing: CostEstimator = (operands) => PARSER_COST + perCharacter(operands) + lengthOf(operands[0]) ** 2 / 100;
const ofJson: CostEstimator = (operands) => PARSER_COST + 2 * perCharacter(operands);
const inTimeZone: CostEstimator = (operands) =>
  perCharacter(operands.slice(1)) + (operands.length > 1 ? TIME_ZONE_COST : 0);
/** JavaScript turns a key into text, which is slow for anything but a string or a number. */
const ofKey = (key: unknown): number => sizeOf(key) * (typeof key === 'object' ? SLOW_KEY_COST : 1);

/** JavaScript keeps a numeric key in an array that is as long as the number, up to a gap of about a thousand. */
const ofNewKey = (key: unknown): number =>
  ofKey(key) + 2 * KEY_COST + (typeof key !== 'object' && Number(key) >= 16 ? SLOW_KEY_COST : 0);

function ofMembership([item, collection]: readonly unknown[]): number {
  if (!Array.isArray(collection)) return ofKey(item);
  return sizeOf(collection) + sizeOf(item) * (typeof item === 'object' ? collection.length + 1 : 1);
}

function ofReplacing(operands: readonly unknown[]): number {
  const [text = 0, from = 0, to = 0] = operands.map(lengthOf);
  return search(operands) + (text / Math.max(1, from) + 1) * (1 + to / 10);
}

const each = (names: string, estimate: CostEstimator): [string, CostEstimator][] =>
  names.split(' ').map((name) => [name, estimate]);

const ESTIMATORS = new Map<string, CostEstimator>([
  ...each('[] [?] scores', ([, key]) => ofKey(key)),
  ...each('contains indexOf lastIndexOf', search),
  ...each('semver isSemver quantity isQuantity url isURL ip isIP cidr isCIDR timestamp', parsing),
  ...each('parseJSON json', ofJson),
  ...each('lowerAscii upperAscii', perCharacter),
  ...each('getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getMonth', inTimeZone),
  ...each('getHours getMinutes getSeconds', inTimeZone),
  ['{}', (keys) => sumOf(keys, ofNewKey)],
  ['in', ofMembership],
  ['replace', ofReplacing],
  ['split', (operands) => search(operands) + lengthOf(operands[0])],
  ['join', (operands) => linear(operands) + (lengthOf(operands[0]) * lengthOf(operands[1])) / 10],
  ['size', ([value]) => (typeof value === 'string' ? value.length / 4 : keysCostOf(value))],
  ['containsIP', (operands) => parsing(operands.slice(1))],
  ['bytes', (operands) => 20 + linear(operands)],
  ['+', (operands) => (operands[0] instanceof Uint8Array ? 20 : 0) + linear(operands)],
  // The library reads a duration with a pattern that backtracks in cubic time.
  ['duration', (operands) => parsing(operands) + lengthOf(operands[0]) ** 3 / 100],
]);

/** Their bodies are charged step by step. */
const COMPREHENSIONS = new Set(['all', 'exists', 'exists_one', 'map', 'filter']);
/** These only pass a value on. */
const PASS_THROUGH = new Set(['bind', 'or', 'orValue', 'dyn']);

/** An operation's cost, which is charged after its operands are evaluated and before it runs. */
export interface OperationCost {
  readonly operands: readonly ASTNode[];
  readonly estimate: CostEstimator;
}

function costOfCall(name: string, operands: readonly ASTNode[]): OperationCost | undefined {
  if (PASS_THROUGH.has(name)) return undefined;
  if (COMPREHENSIONS.has(name)) return { operands: operands.slice(0, 1), estimate: ([range]) => keysCostOf(range) };
  return { operands, estimate: ESTIMATORS.get(name) ?? linear };
}

/** Returns nothing for a node whose own work is a single step. */
export function operationCostOf(node: ASTNode): OperationCost | undefined {
  switch (node.op) {
    case 'call':
      return costOfCall(node.args[0], node.args[1]);
    case 'rcall':
      return costOfCall(node.args[0], [node.args[1], ...node.args[2]]);
    case 'map':
      return costOfCall(
        '{}',
        node.args.map(([key]) => key),
      );
    case '[]':
    case '[?]':
    case 'in':
    case '+':
    case '==':
    case '!=':
    case '<':
    case '<=':
    case '>':
    case '>=':
      return costOfCall(node.op, node.args);
    default:
      return undefined;
  }
}
