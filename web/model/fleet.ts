import type { AddonColumn, Changed, ClusterRow, FleetChanges, Standing, State } from '../../src/api/console/wire.js';

/** Where one add-on stands, by cluster. */
export type Installs = ReadonlyMap<string, Standing>;

/** Each part keeps its identity until it changes, so that what is derived from it can be remembered. */
export interface Fleet {
  readonly clusters: ReadonlyMap<string, ClusterRow>;
  readonly addons: ReadonlyMap<string, AddonColumn>;
  readonly installs: ReadonlyMap<string, Installs>;
}

export const NO_FLEET: Fleet = { clusters: new Map(), addons: new Map(), installs: new Map() };
const NO_INSTALLS: Installs = new Map();

/** `edge-2` comes before `edge-10`. */
export const inOrder = new Intl.Collator('en', { numeric: true }).compare;

function merged<T extends { readonly name: string }>(
  before: ReadonlyMap<string, T>,
  { put, gone }: Changed<T>,
): ReadonlyMap<string, T> {
  if (put.length + gone.length === 0) return before;
  const after = new Map(before);
  for (const name of gone) after.delete(name);
  for (const each of put) after.set(each.name, each);
  return put.every(({ name }) => before.has(name)) ? after : new Map([...after].sort(([a], [b]) => inOrder(a, b)));
}

export function withChanges(fleet: Fleet, changes: FleetChanges): Fleet {
  const touched = new Map<string, Map<string, Standing>>();
  for (const { addon, standing, clusters } of changes.installs) {
    const installs = touched.get(addon) ?? new Map(fleet.installs.get(addon));
    touched.set(addon, installs);
    for (const cluster of clusters) {
      if (standing) installs.set(cluster, standing);
      else installs.delete(cluster);
    }
  }
  const installs = new Map([...fleet.installs, ...touched]);
  for (const [addon, { size }] of touched) if (size === 0) installs.delete(addon);
  return {
    clusters: merged(fleet.clusters, changes.clusters),
    addons: merged(fleet.addons, changes.addons),
    installs,
  };
}

export function installsOf(fleet: Fleet, addon: string): Installs {
  return fleet.installs.get(addon) ?? NO_INSTALLS;
}

export type Tally = Readonly<Record<State, number>>;

const tallies = new WeakMap<Installs, Tally>();

export function tallyOf(installs: Installs): Tally {
  const known = tallies.get(installs);
  if (known) return known;
  const tally = { failing: 0, updating: 0, waiting: 0, held: 0, removing: 0, offline: 0, unknown: 0, current: 0 };
  for (const { state } of installs.values()) tally[state]++;
  tallies.set(installs, tally);
  return tally;
}
