import { type ASTNode, type Environment, Optional, type ParseResult } from '@marcbachmann/cel-js';
import { Budget, ERROR_COST, type OperationCost, operationCostOf } from './cost.js';

// The library has no cost limit, and no hook for one. This file is all that relies on its internals, which is why
// package.json names its exact version: every node passes through `Checker.check`, and then through `Evaluator.run`.

/** `{x: x}` doubles the name of a type, and the library spells each name out. */
const MAX_TYPE_NAME_LENGTH = 512;

export type Variables = Readonly<Record<string, unknown>>;

interface Type {
  readonly name: string;
}

interface Checker {
  check: (node: ASTNode & { readonly checkedType?: Type }, scope: Scope) => Type;
}

interface Evaluator {
  run: (node: ASTNode, scope: Scope) => unknown;
  /** Returns what `run` throws. `&&`, `||`, `all` and `exists` go on after an error. */
  tryEval: (node: ASTNode, scope: Scope) => unknown;
  debugType: (value: unknown) => unknown;
  debugTypeDeep: (value: unknown) => unknown;
}

/** The variable and the result so far of a comprehension or of `cel.bind`. */
interface Scope {
  iterValue?: unknown;
  accuValue?: unknown;
}

/** Captures the checker and the evaluator, which the library passes to a program's root node. */
function internalsOf(environment: Environment): { checker: Checker; evaluator: Evaluator } {
  const probe = environment.parse('true');
  let checker: Checker | undefined;
  Object.assign(probe.ast, {
    check: (given: Checker) => ((checker = given), { name: 'bool' }),
    evaluate: (evaluator: Evaluator) => evaluator,
  });
  probe.check();
  if (!checker) throw new Error('this version of cel-js cannot be metered');
  return { checker, evaluator: probe() as Evaluator };
}

interface Operation extends OperationCost {
  readonly values: unknown[];
  known: number;
}

/** Charges every step of an environment's programs to a budget, before the step is taken. */
export class Meter {
  #budget = new Budget();
  #variables: Variables = {};
  readonly #operands = new WeakMap<ASTNode, { readonly operation: Operation; readonly index: number }>();
  readonly #operations = new WeakMap<ASTNode, Operation>();
  readonly #scopes = new Set<Scope>();

  /** The budget of the evaluation that is running. */
  get budget(): Budget {
    return this.#budget;
  }

  get variables(): Variables {
    return this.#variables;
  }

  /** `inspect` sees each node before its type is checked. */
  attach(environment: Environment, inspect: (node: ASTNode) => void): void {
    const { checker, evaluator } = internalsOf(environment);
    const [check, run] = [checker.check.bind(checker), evaluator.run.bind(evaluator)];
    checker.check = (node, scope) => {
      if (node.checkedType) return node.checkedType;
      inspect(node);
      this.#register(node);
      const type = check(node, scope);
      if (type.name.length > MAX_TYPE_NAME_LENGTH) {
        throw new Error(
          `it nests lists and maps too deeply: the limit is a type of ${MAX_TYPE_NAME_LENGTH} characters`,
        );
      }
      return type;
    };
    evaluator.run = (node, scope) => this.#step(node, scope, run);
    evaluator.tryEval = (node, scope) => {
      try {
        return evaluator.run(node, scope);
      } catch (error) {
        this.#budget.charge(ERROR_COST + node.end / 10);
        return error;
      }
    };
    // It would keep a type for every shape of list and map that it has ever seen.
    evaluator.debugTypeDeep = (value) => evaluator.debugType(value);
  }

  /** Throws `CostExceeded` at the first step that the budget does not cover. */
  evaluate(program: ParseResult, variables: Variables, budget: Budget): unknown {
    this.#budget = budget;
    this.#variables = variables;
    try {
      budget.charge(1);
      return program(variables);
    } finally {
      this.#reset(program.ast);
      // Scopes belong to the program, and would hold on to their last values.
      for (const scope of this.#scopes) scope.iterValue = scope.accuValue = undefined;
      this.#scopes.clear();
      this.#budget = new Budget();
      this.#variables = {};
    }
  }

  #register(node: ASTNode): void {
    const cost = operationCostOf(node);
    if (!cost) return;
    const operation = { ...cost, values: [], known: 0 };
    this.#operations.set(node, operation);
    cost.operands.forEach((operand, index) => this.#operands.set(operand, { operation, index }));
  }

  #reset(node: ASTNode): void {
    const operation = this.#operations.get(node);
    if (!operation) return;
    operation.known = 0;
    operation.values.fill(undefined);
  }

  #step(node: ASTNode, scope: Scope, run: Evaluator['run']): unknown {
    // `has` walks its whole path in one step.
    this.#budget.charge(node.op === 'call' && node.args[0] === 'has' ? (node.end - node.start) / 2 : 1);
    this.#scopes.add(scope);
    let value: unknown;
    try {
      value = run(node, scope);
    } finally {
      this.#reset(node);
    }
    // An optional access makes an error for what is missing, and swallows it.
    if (value === Optional.none()) this.#budget.charge(ERROR_COST);
    const operand = this.#operands.get(node);
    if (operand) {
      const { operation, index } = operand;
      operation.values[index] = value;
      if (++operation.known === operation.operands.length) this.#budget.charge(operation.estimate(operation.values));
    }
    return value;
  }
}
