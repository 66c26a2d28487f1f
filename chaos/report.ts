import type { Fault } from './faults.js';
import type { Violation } from './witness.js';

export interface Survival {
  readonly fault: Pick<Fault, 'name' | 'is'>;
  /** The longest that a change took to reach every cluster, between the fault and full recovery. */
  readonly delayMs: number;
}

export interface Report {
  readonly inflicted: number;
  readonly survived: readonly Survival[];
  readonly changes: number;
  /** The same measure as a survival's, taken before the first fault. */
  readonly calmDelayMs: number;
  readonly violations: readonly Violation[];
}

/** By nearest rank, so the result is always a value that was measured. */
export function percentile(values: readonly number[], percent: number): number | undefined {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];
}

export const seconds = (ms: number | undefined): string => (ms === undefined ? '-' : `${(ms / 1000).toFixed(2)} s`);

function row(name: string, survived: readonly Survival[]): string {
  const delays = survived.map(({ delayMs }) => delayMs);
  return line(name, [String(delays.length), ...[50, 99].map((percent) => seconds(percentile(delays, percent)))]);
}

function line(name: string, cells: readonly string[]): string {
  return name.padEnd(34) + cells.map((cell) => cell.padStart(10)).join('');
}

export function formatReport({ inflicted, survived, changes, calmDelayMs, violations }: Report): string {
  const count = (is: Violation['is']): string => String(violations.filter((each) => each.is === is).length);
  const section = (title: string, is: Fault['is']): string[] => {
    const members = survived.filter(({ fault }) => fault.is === is);
    const byName = (name: string): Survival[] => members.filter(({ fault }) => fault.name === name);
    const names = [...new Set(members.map(({ fault }) => fault.name))].sort();
    return [row(title, members), ...names.map((name) => row(`  ${name}`, byName(name)))];
  };
  return [
    line('Faults survived', [`${survived.length} of ${inflicted}`]),
    line('Unwanted deletes', [count('unwanted delete')]),
    line('Stale writes', [count('stale write')]),
    line('Changes published', [String(changes)]),
    line('Slowest change before any fault', [seconds(calmDelayMs)]),
    '',
    line('Slowest change during a fault', ['faults', 'p50', 'p99']),
    ...section('Fail-over, from the fault', 'fail-over'),
    ...section('Outage, from its end', 'outage'),
    ...violations.map(({ is, detail }) => `VIOLATION, ${is}: ${detail}`),
  ].join('\n');
}
