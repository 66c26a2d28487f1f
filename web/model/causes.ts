import { type StateName, STATES } from '../../src/domain/reasons.js';
import { inOrder, type Installs } from './fleet.js';

export interface Cause {
  readonly state: StateName;
  readonly why: string;
  readonly clusters: readonly string[];
}

/** Why clusters are not ready. A thousand that fail alike are one cause; the worst and widest comes first. */
export function causesOf(installs: Installs): Cause[] {
  const causes = new Map<string, Cause & { readonly clusters: string[] }>();
  for (const [cluster, { state, why }] of installs) {
    if (state === 'Ready') continue;
    // Messages that differ only by the cluster's own name have the same cause.
    const key = [state, ...why.split(cluster)].join('\n');
    const cause = causes.get(key) ?? { state, why, clusters: [] };
    cause.clusters.push(cluster);
    causes.set(key, cause);
  }
  return [...causes.values()]
    .map((cause) => ({ ...cause, clusters: cause.clusters.sort(inOrder) }))
    .sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.clusters.length - a.clusters.length);
}

/** How many clusters have been given each version, the commonest first. */
export function versionsOf(installs: Installs): [version: string, clusters: number][] {
  const counts = new Map<string, number>();
  for (const { version } of installs.values()) if (version) counts.set(version, (counts.get(version) ?? 0) + 1);
  return [...counts].sort(([, a], [, b]) => b - a);
}
