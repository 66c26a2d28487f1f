import type { Difference } from './compare.js';
import type { StepResult } from './run.js';
import type { Series } from './series.js';

const short = (text: string | undefined, length = 160): string => {
  const line = text?.trim().replace(/\s+/g, ' ') ?? 'nothing';
  return line.length > length ? `${line.slice(0, length)}…` : line;
};

function describe({ id, path, troupe, tools, fresh }: Difference): string {
  const values = Object.entries({ troupe, ...tools, ...(fresh && { 'a new object': fresh.value }) });
  return `${id} ${path}: ${values.map(([name, value]) => `${name} ${short(value, id === 'Hooks' ? 2000 : 160)}`).join('; ')}`;
}

function stepName({ name, steps }: Series, index: number): string {
  const step = steps[index];
  return `${name} step ${index} (${step?.is === 'packaged' ? step.version : (step?.is ?? '')})`;
}

/** A line for each, in the step that first shows it. */
function linesOf(series: Series, results: readonly StepResult[], pick: (result: StepResult) => string[]): string[] {
  const seen = new Set<string>();
  return results.flatMap((result) =>
    pick(result).flatMap((line) =>
      seen.has(line) ? [] : (seen.add(line), [`${stepName(series, result.index)}: ${line}`]),
    ),
  );
}

export function faultsOf(series: Series, results: readonly StepResult[]): string[] {
  return linesOf(series, results, (result) =>
    result.isStuck
      ? [
          `Troupe refused what ${result.madeBy.join(', ') || 'no other tool'} made: ${short(result.refusals.troupe, 1500)}`,
        ]
      : result.faults.map(describe),
  );
}

/** What is no fault, and may be of interest. */
export function notesOf(series: Series, results: readonly StepResult[]): string[] {
  return linesOf(series, results, ({ refusals, deliberate, leftovers }) => [
    ...Object.entries(refusals).map(
      ([tool, why]) =>
        `${tool} refused: ${short(why.replace(/^[^]*? (--timeout=\w+|--filename=-) |^Warning: .*$/gm, ''), 700)}`,
    ),
    ...deliberate.map((each) => `deliberate (${each.reason}): ${describe(each)}`),
    ...leftovers.map((each) => `shared leftover: ${describe(each)}`),
  ]);
}

export function summaryOf(results: readonly StepResult[]): string {
  const compared = results.filter(({ objects, madeBy }) => objects > 0 && madeBy.length > 0);
  const count = (test: (result: StepResult) => boolean): number => results.filter(test).length;
  const refusals = ['helm3', 'helm4', 'kubectl', 'troupe'].map(
    (tool) => `${tool} ${count(({ refusals }) => tool in refusals)}`,
  );
  return [
    `${results.length} steps, of which ${compared.length} were compared, with ${compared.reduce((sum, { objects }) => sum + objects, 0)} objects in all.`,
    `Steps refused: ${refusals.join(', ')}.`,
    `Steps with a fault: ${count((result) => result.isStuck || result.faults.length > 0)}.`,
  ].join('\n');
}
