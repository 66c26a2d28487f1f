import { RECORDS } from '../../domain/addon/annotations.js';
import { placementsOf } from '../../domain/addon/spec.js';
import { scheduledGroupsOf } from '../../domain/rollout/mandatory-groups.js';
import type { Cache, Change } from '../../kube/cache.js';
import { isSame } from '../../resources/compare.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Placement } from '../../resources/ocm/placement.js';
import type { AddonContext } from './context.js';
import type { AddonEvent } from './messages.js';

/** What users decide about an add-on or a Placement, as opposed to what Troupe records on it. */
function intentOf(object: Stored | undefined): unknown {
  const { uid, generation, deletionTimestamp, finalizers, annotations } = object?.metadata ?? {};
  const decided = Object.entries(annotations ?? {}).filter(([key]) => !RECORDS.includes(key));
  return [uid, generation, deletionTimestamp, finalizers, Object.fromEntries(decided)];
}

/** What the planner reads of that record. An add-on's own manager writes its hashes into the status. */
function recordOf(addon: Addon | undefined): unknown {
  const { defaultConfigReferences, defaultconfigReferences, installProgressions } = addon?.status ?? {};
  const references = installProgressions?.map((each) => [keyOf(each), each.configReferences]);
  return [addon?.metadata.annotations, defaultConfigReferences, defaultconfigReferences, references];
}

function addonEvent(name: string, { key, before, after }: Change<Addon>): AddonEvent | undefined {
  if (!isSame(intentOf(before), intentOf(after))) return { is: key === name ? 'spec changed' : 'other add-on changed' };
  if (key !== name) return undefined;
  return { is: isSame(recordOf(before), recordOf(after)) ? 'status changed' : 'record changed' };
}

function placementEvent({ key, before, after }: Change<Placement>): AddonEvent | undefined {
  if (before?.metadata.uid !== after?.metadata.uid || after?.metadata.deletionTimestamp) {
    return { is: 'placement replaced', key };
  }
  // Only its status says that an edit has left a mandatory group empty: no new decisions need follow.
  const essence = (placement: Placement | undefined): unknown => [intentOf(placement), scheduledGroupsOf(placement)];
  return isSame(essence(before), essence(after)) ? undefined : { is: 'placement changed', key };
}

/** Turns the caches' changes into events in the actor's mailbox. */
export function subscribe(ctx: AddonContext): void {
  const { actor, hub, installs, works, name } = ctx;
  const follow = <V extends Stored>(cache: Cache<V>, eventOf: (change: Change<V>) => AddonEvent | undefined): void =>
    cache.subscribe((change) => {
      const event = eventOf(change);
      if (event) actor.notify(event);
    }, actor.signal);
  const clusterOf = ({ object }: Change<Stored>): string => object.metadata.namespace ?? '';

  follow(installs, (change) => ({ is: change.after ? 'install changed' : 'install deleted', key: clusterOf(change) }));
  follow(works.cache, (change) => ({ is: 'work changed', key: clusterOf(change) }));
  follow(hub.clusters, ({ key }) => ({ is: 'cluster changed', key }));
  follow(hub.namespaces, ({ key }) => ({ is: 'cluster changed', key }));
  follow(hub.templates, () => ({ is: 'config changed' }));
  follow(hub.deploymentConfigs, () => ({ is: 'config changed' }));
  follow(hub.addons, (change) => addonEvent(name, change));
  follow(hub.placements, (change) =>
    ctx.addon && placementsOf(ctx.addon).map(keyOf).includes(change.key) ? placementEvent(change) : undefined,
  );
  hub.onProblem(() => actor.notify({ is: 'hub watch changed' }), actor.signal);
}
