import { shortened } from '../../resources/conditions.js';
import type { Comparison } from './comparison.js';

const EXPRESSION_SHOWN = 400;
const SERIES_SHOWN = 300;

/** So many points in time, a step apart. */
export interface Range {
  readonly start: number;
  readonly stepMs: number;
  readonly points: number;
}

export interface Series {
  readonly labels: Readonly<Record<string, string>>;
  /** One for each point of the range, or none where the series has no sample. */
  readonly values: readonly (number | undefined)[];
}

/** What the expressions came to at one point in time. */
export type Reading = { readonly is: 'held' } | { readonly is: 'breached' | 'unanswered'; readonly why: string };

const HELD: Reading = { is: 'held' };

export const quoted = ({ text }: Comparison): string => `\`${shortened(text.replace(/\s+/g, ' '), EXPRESSION_SHOWN)}\``;

/** " for up{job="web"}" */
function naming({ labels: { __name__: name = '', ...labels } }: Series): string {
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  const series = name + (pairs.length > 0 ? `{${pairs.join(', ')}}` : '');
  return series && ` for ${shortened(series, SERIES_SHOWN)}`;
}

function readingAt(point: number, comparison: Comparison, all: readonly Series[]): Reading {
  const samples = all.flatMap((series) => {
    const value = series.values[point];
    return value === undefined ? [] : { series, value };
  });
  const [first, ...others] = samples.filter(({ value }) => !Number.isNaN(value) && !comparison.holdsFor(value));
  if (first) {
    const found = `${comparison.subject} was ${Number(first.value.toPrecision(6))}${naming(first.series)}`;
    const rest = others.length > 0 ? `, and ${others.length} more series failed` : '';
    return { is: 'breached', why: `${quoted(comparison)} did not hold: ${found}${rest}` };
  }
  // A ratio is NaN while there is no traffic, which proves nothing either way.
  const unknown = samples.find(({ value }) => Number.isNaN(value));
  if (unknown) return { is: 'unanswered', why: `${quoted(comparison)} gives NaN${naming(unknown.series)}` };
  return samples.length > 0 ? HELD : { is: 'unanswered', why: `${quoted(comparison)} gives no data` };
}

/** An expression holds at a point if it has a series there, and holds for every one. */
export const readingsOf = (comparison: Comparison, all: readonly Series[], { points }: Range): Reading[] =>
  Array.from({ length: points }, (_, point) => readingAt(point, comparison, all));

/** The worst of several expressions' readings at each point. */
export function worstOf([first = [], ...others]: readonly (readonly Reading[])[]): Reading[] {
  return first.map((reading, point) => {
    const all = [reading, ...others.flatMap((readings) => readings[point] ?? [])];
    return all.find(({ is }) => is === 'breached') ?? all.find(({ is }) => is === 'unanswered') ?? HELD;
  });
}
