import type { Environment } from '@marcbachmann/cel-js';
import { z } from 'zod';
import { fits } from '../../resources/fields.js';
import type { KindName } from '../../resources/kind.js';
import { memoized } from '../../resources/memoized.js';
import type { Ref } from '../../resources/meta.js';
import type { ConditionRule, WorkSpec } from '../../resources/ocm/work.js';
import { checked, InvalidField } from '../../resources/selectors.js';
import { isMap } from '../../resources/values.js';
import { Compiler, type Evaluation } from '../cel/compiler.js';
import { Budget } from '../cel/cost.js';
import { configsFor } from '../manifest-config.js';
import { ELIDED } from '../redact.js';
import { type Health, healthOf, type RuleResult } from './health.js';

// OCM's `conditionRules`, evaluated as its agent evaluates them.

type Rule = (groupKind: string, object: unknown, budget: Budget) => RuleResult | undefined;
/** Judges an object by its rules. */
export type HealthCheck = (groupKind: string, object: object) => Health;

/** For all of one object's rules. It is a tenth of a Placement's, because they run again at each change of the object. */
const COST_LIMIT = 100_000;

const withConditions = z.object({ conditions: z.array(z.unknown()).min(1) });

/** The one well-known condition, `Complete`, by kind. Failing is one way to be complete. */
const IS_COMPLETE = new Map([
  [
    'Job.batch',
    "object.status.?conditions.orValue([]).exists(c, c.type in ['Complete', 'Failed'] && c.status == 'True')",
  ],
  ['Pod', "object.status.phase in ['Succeeded', 'Failed']"],
]);

function declareObject(cel: Environment): void {
  cel.registerVariable('object', 'dyn').registerVariable('result', 'bool');
  cel.registerFunction('hasConditions(dyn): bool', (status: unknown) => fits(withConditions, status));
}

const problemOf = (failure: Exclude<Evaluation<unknown>, { is: 'value' }>): string =>
  failure.is === 'error' ? failure.message : `the rules exceed the cost limit of ${COST_LIMIT}`;

function compileCel(compiler: Compiler, rule: ConditionRule, field: string): Rule {
  const { condition: type, celExpressions = [], messageExpression } = rule;
  if (celExpressions.length === 0) throw new InvalidField(`${field}.celExpressions`, 'a CEL rule needs an expression');
  const tests = celExpressions.map((each, i) => compiler.compile(each, 'bool', `${field}.celExpressions[${i}]`));
  const explain = messageExpression && compiler.compile(messageExpression, 'string', `${field}.messageExpression`);
  return (_, object, budget) => {
    let result = true;
    for (const test of tests) {
      const evaluation = test.evaluate({ object }, budget);
      if (evaluation.is !== 'value') return { type, status: 'False', message: problemOf(evaluation) };
      result = evaluation.value;
      if (!result) break;
    }
    const words = explain ? explain.evaluate({ object, result }, budget) : undefined;
    const message = words && (words.is === 'value' ? words.value : problemOf(words));
    return { type, status: result ? 'True' : 'False', message: message || (rule.message ?? '') };
  };
}

function compileRule(compiler: Compiler, rule: ConditionRule, field: string): Rule {
  if (rule.type === 'CEL') return compileCel(compiler, rule, field);
  if (rule.type !== 'WellKnownConditions') {
    throw new InvalidField(`${field}.type`, 'it is not CEL or WellKnownConditions');
  }
  if (rule.condition !== 'Complete') {
    throw new InvalidField(`${field}.condition`, 'the only well-known condition is Complete');
  }
  const byKind = new Map(
    [...IS_COMPLETE].map(([kind, test]) => [kind, compileCel(compiler, { ...rule, celExpressions: [test] }, field)]),
  );
  return (groupKind, object, budget) => byKind.get(groupKind)?.(groupKind, object, budget);
}

const hidden = (values: object | undefined): object =>
  Object.fromEntries(Object.entries(values ?? {}).map(([key, value]) => [key, value === '' ? '' : ELIDED]));

function withIntegers(value: unknown): unknown {
  // A long integer is the digits that it prints as, and not the float that is nearest to them.
  if (typeof value === 'number') return /^-?\d+$/.test(String(value)) ? BigInt(String(value)) : value;
  if (Array.isArray(value)) return value.map(withIntegers);
  if (!isMap(value)) return value;
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return Object.fromEntries(members.map(([key, member]) => [key, withIntegers(member)]));
}

/** The object as CEL sees it: with integers, and without a Secret's values, which a message could put into a status. */
function variableOf(groupKind: string, object: { readonly data?: object; readonly metadata?: object }): unknown {
  const metadata = { ...object.metadata, managedFields: undefined };
  // kubectl keeps a copy of the data in an annotation.
  const secret = groupKind === 'Secret' && { data: hidden(object.data), metadata: { ...metadata, annotations: {} } };
  return withIntegers({ ...object, metadata, ...secret });
}

function checkBy(compile: () => Rule[]): HealthCheck {
  const { value: rules = [], problem } = checked(compile);
  if (problem) return () => ({ is: 'failed', why: `its conditionRules cannot be used: ${problem}` });
  return (groupKind, object) => {
    const [variable, budget] = [variableOf(groupKind, object), new Budget(COST_LIMIT)];
    const results = rules.flatMap((rule) => rule(groupKind, variable, budget) ?? []);
    return healthOf(groupKind, object, results);
  };
}

const checksIn = memoized(({ manifestConfigs = [] }: WorkSpec) => {
  const compiler = new Compiler(declareObject);
  return new Map(
    manifestConfigs.map((config, i) => {
      const compile = (rule: ConditionRule, j: number): Rule =>
        compileRule(compiler, rule, `manifestConfigs[${i}].conditionRules[${j}]`);
      return [config, checkBy(() => config.conditionRules?.map(compile) ?? [])];
    }),
  );
});

/** Nothing comes back for an object without rules. Each spec is compiled once. */
export function healthCheckFor(spec: WorkSpec, kind: KindName, ref: Ref): HealthCheck | undefined {
  const config = configsFor(spec, kind, ref).find(({ conditionRules }) => conditionRules?.length);
  return config && checksIn(spec).get(config);
}
