import type { AddonColumn, ClusterRow } from '../../src/api/console/wire.js';
import { isBehind, isFailing, type StateName } from '../../src/domain/reasons.js';
import { type Fleet, installsOf } from './fleet.js';
import { passes, type Term } from './search.js';

export const FILTERS = ['all', 'behind', 'failing', 'offline'] as const;
export type Filter = (typeof FILTERS)[number];

export interface Matrix {
  readonly columns: readonly AddonColumn[];
  /** The clusters that the search finds, under each filter. */
  readonly rows: Readonly<Record<Filter, readonly ClusterRow[]>>;
}

/** A cluster must pass every term. If any terms name add-ons, only those have a column. */
export function matrixOf(fleet: Fleet, terms: readonly Term[]): Matrix {
  const named = [...fleet.addons.values()].filter(({ name }) =>
    terms.some((term) => term.is === 'addon' && term.word === name),
  );
  const columns = named.length > 0 ? named : [...fleet.addons.values()];
  const installs = columns.map(({ name }) => installsOf(fleet, name));
  const has = ({ name }: ClusterRow, test: (state: StateName) => boolean): boolean =>
    installs.some((each) => test(each.get(name)?.state ?? 'Ready'));

  const all = [...fleet.clusters.values()].filter((cluster) => terms.every((term) => passes(cluster, term, fleet)));
  const behind = all.filter((cluster) => has(cluster, isBehind));
  const failing = behind.filter((cluster) => has(cluster, isFailing));
  return { columns, rows: { all, behind, failing, offline: all.filter(({ outage }) => outage !== undefined) } };
}

export const ROW_HEIGHT = 32;
const SPARE_ROWS = 8;

/** The rows to draw: those in view, and a few on either side. */
export function visibleRows(
  scrollTop: number,
  height: number,
  count: number,
  rowHeight = ROW_HEIGHT,
): { first: number; end: number } {
  const fitting = Math.ceil(height / rowHeight);
  const top = Math.min(Math.floor(scrollTop / rowHeight), count - fitting);
  return { first: Math.max(0, top - SPARE_ROWS), end: Math.min(count, Math.max(0, top) + fitting + SPARE_ROWS) };
}

/** Column 0 holds the clusters' names. */
export interface Position {
  readonly row: number;
  readonly column: number;
}

export interface Press {
  readonly key: string;
  readonly ctrlKey: boolean;
}

/** Where a key takes the cursor, if it is one that moves it. */
export function moved(from: Position, { key, ctrlKey }: Press, last: Position, page: number): Position | undefined {
  const steps: Readonly<Record<string, readonly [number, number]>> = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
    PageUp: [-page, 0],
    PageDown: [page, 0],
    Home: ctrlKey ? [-Infinity, 0] : [0, -Infinity],
    End: ctrlKey ? [Infinity, 0] : [0, Infinity],
  };
  const step = steps[key];
  const within = (value: number, most: number): number => Math.max(0, Math.min(most, value));
  return step && { row: within(from.row + step[0], last.row), column: within(from.column + step[1], last.column) };
}

/** The column already names the add-on, so a cell gives the rest of the config's name, or failing that the hash. */
export function briefVersion(version: string, addon: string): string {
  const [name = '', hash = ''] = version.split('@');
  if (name === addon) return hash;
  return name.startsWith(`${addon}-`) ? name.slice(addon.length + 1) : name;
}
