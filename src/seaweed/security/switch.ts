import { examples } from '../../index.js';
import type { ObservedState } from '../plan/observed-state.js';
import { desiredStateOf } from '../plan/plan.js';
import type { ValidSeaweed } from '../spec/schema.js';
import type { Problem } from './condition.js';

// Switching TLS on or off restarts every pod at once. A Job that saves a filer's metadata could not talk to both the
// old filer and the new masters, so a filer without a claim is first given one, under the old settings.

/** On a filer's pods. It only changes their template, which makes Troupe migrate them. */
const AWAITS_SWITCH = 'troupe.dev/awaits-tls-switch';

export interface Obstacle extends Problem {
  /** The Seaweed to deploy meanwhile. */
  readonly seaweed: ValidSeaweed;
}

/** What keeps TLS from being switched now. `seaweed` has the settings that the pods run with. */
export function obstacleTo(seaweed: ValidSeaweed, observed: ObservedState, now: number): Obstacle | undefined {
  const { filers, migration, pools } = desiredStateOf(seaweed, observed, now);
  const { filer } = seaweed.spec;
  const waits = (until: string, meanwhile = seaweed): Obstacle => ({
    reason: 'SwitchWaiting',
    message: `TLS is switched once ${until}`,
    seaweed: meanwhile,
  });
  const retired = pools.filter((pool) => pool.isRetired && pool.size > 0).map(({ name }) => name);
  if (retired.length > 0) return waits(`${examples(retired, 3)}, whose pods the spec no longer describes, is drained`);
  const isMigrating = migration.is !== 'none' && migration.is !== 'kept';
  if (!isMigrating && (filers.is === 'safe' || filers.sources.length === 0)) return undefined;
  if (!filer || filer.persistence?.enabled === false) {
    return waits('no filer would lose its metadata by it. Set spec.filer.persistence.enabled to true');
  }
  const annotations = { ...filer.annotations, [AWAITS_SWITCH]: 'true' };
  return waits("the filers' metadata is on claims", {
    ...seaweed,
    spec: { ...seaweed.spec, filer: { ...filer, annotations } },
  });
}
