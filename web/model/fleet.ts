import type { AddonColumn, Changed, ClusterRow, FleetChanges, InstallCell } from '../../src/api/console/wire.js';
import { inWords, isFailing, type StateName, STATES } from '../../src/domain/reasons.js';

/** One add-on's cells, by cluster. */
export type Installs = ReadonlyMap<string, InstallCell>;

/** Each part keeps its identity until it changes, so that what is derived from it can be remembered. */
export interface Fleet {
  readonly clusters: ReadonlyMap<string, ClusterRow>;
  /** As the replica sent them. */
  readonly sentAddons: ReadonlyMap<string, AddonColumn>;
  /** With their installs taken into account. */
  readonly addons: ReadonlyMap<string, AddonColumn>;
  readonly installs: ReadonlyMap<string, Installs>;
}

export const NO_FLEET: Fleet = { clusters: new Map(), sentAddons: new Map(), addons: new Map(), installs: new Map() };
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

const UNFINISHED: readonly StateName[] = ['Held', 'Progressing'];

/** On someone else's CRDs an add-on's status says only that its rollout completed, whatever has happened since. */
function withInstalls(addon: AddonColumn, installs: Installs = NO_INSTALLS): AddonColumn {
  if (addon.reason !== 'Completed') return addon;
  const counts = countsOf(installs);
  const isBroken = (state: StateName): boolean => isFailing(state) || state === 'Offline';
  const unready = STATES.filter((state) => counts[state] > 0 && (isBroken(state) || UNFINISHED.includes(state)));
  if (unready.length === 0) return addon;
  const message = `Not ready everywhere: ${unready.map((state) => `${counts[state]} ${inWords(state)}`).join(', ')}`;
  return { ...addon, reason: unready.some(isBroken) ? 'Unavailable' : 'Progressing', message };
}

export function withChanges(fleet: Fleet, changes: FleetChanges): Fleet {
  const touched = new Map<string, Map<string, InstallCell>>();
  for (const { addon, cell, clusters } of changes.installs) {
    const installs = touched.get(addon) ?? new Map(fleet.installs.get(addon));
    touched.set(addon, installs);
    for (const cluster of clusters) {
      if (cell) installs.set(cluster, cell);
      else installs.delete(cluster);
    }
  }
  const installs = new Map([...fleet.installs, ...touched]);
  for (const [addon, { size }] of touched) if (size === 0) installs.delete(addon);
  const sentAddons = merged(fleet.sentAddons, changes.addons);
  const put = [...sentAddons.values()]
    .filter((addon) => touched.has(addon.name) || addon !== fleet.sentAddons.get(addon.name))
    .map((addon) => withInstalls(addon, installs.get(addon.name)))
    .filter((addon) => addon !== fleet.addons.get(addon.name));
  return {
    clusters: merged(fleet.clusters, changes.clusters),
    sentAddons,
    addons: merged(fleet.addons, { ...changes.addons, put }),
    installs,
  };
}

export function installsOf(fleet: Fleet, addon: string): Installs {
  return fleet.installs.get(addon) ?? NO_INSTALLS;
}

export type StateCounts = Readonly<Record<StateName, number>>;

const cachedCounts = new WeakMap<Installs, StateCounts>();

export function countsOf(installs: Installs): StateCounts {
  const known = cachedCounts.get(installs);
  if (known) return known;
  const counts = Object.fromEntries(STATES.map((state) => [state, 0])) as Record<StateName, number>;
  for (const { state } of installs.values()) counts[state]++;
  cachedCounts.set(installs, counts);
  return counts;
}

/** An add-on's clusters, by state and in all. */
export interface Tally {
  readonly counts: StateCounts;
  readonly total: number;
}

export function tallyOf({ unlisted }: AddonColumn, installs: Installs): Tally {
  const counts = countsOf(installs);
  return { counts: { ...counts, Failed: counts.Failed + unlisted }, total: installs.size + unlisted };
}
