import { describe, groupKindOf, type Identity, idOf, NAMESPACE } from '../../domain/manifest.js';
import { TryAgain } from '../../system/errors.js';
import { type Inventory, InventoryStore } from './inventory.js';
import type { Observed } from './live.js';
import { belongsTo } from './plan.js';
import type { Target } from './target.js';

// An object belongs to the first add-on whose inventory lists it.

const ownedIn = (inventory: Inventory | undefined): Set<string> =>
  new Set(inventory?.objects.filter(({ borrowed }) => !borrowed).map(idOf));

/** The other add-on whose label the object carries, if that add-on's inventory lists it too. */
export async function otherOwnerOf(
  target: Target,
  identity: Identity,
  live: Observed | undefined,
): Promise<string | undefined> {
  if (!live?.addon || live.addon === target.addon) return undefined;
  // A namespace is shared, so no inventory needs to confirm the label.
  if (groupKindOf(identity) === NAMESPACE) return live.addon;
  const inventory = await new InventoryStore(target.ownApi, live.cluster ?? target.cluster, live.addon).read();
  return ownedIn(inventory).has(idOf(identity)) ? live.addon : undefined;
}

/** The add-ons that seem to list one of the objects. The server's cache may lag, so this replica's own writes count too. */
async function possibleOwnersOf(target: Target, identities: readonly Identity[]): Promise<Set<string>> {
  const listed = await target.inventory.others('same cluster name');
  const written = [...target.inventories].map(([addon, { lastSeen }]) => ({ addon, inventory: lastSeen }));
  const ids = new Set(identities.map(idOf));
  const owners = [...listed, ...written].filter(
    ({ addon, inventory }) => addon !== target.addon && [...ownedIn(inventory)].some((id) => ids.has(id)),
  );
  return new Set(owners.map(({ addon }) => addon));
}

/**
 * Calls `record` to add the objects to this add-on's inventory, unless another lists one of them. No other add-on can
 * claim them between the check and the record.
 */
export async function claim(
  target: Target,
  identities: readonly Identity[],
  record: () => Promise<void>,
): Promise<void> {
  const wanted = identities.filter((identity) => groupKindOf(identity) !== NAMESPACE);
  const contested = wanted.find((identity) => target.claims.has(idOf(identity)));
  if (contested) throw new TryAgain(`another add-on is claiming ${describe(contested)}`);
  for (const identity of wanted) target.claims.set(idOf(identity), target.addon);
  try {
    for (const addon of wanted.length > 0 ? await possibleOwnersOf(target, wanted) : []) {
      const owned = ownedIn(await new InventoryStore(target.ownApi, target.cluster, addon).read());
      const taken = wanted.find((identity) => owned.has(idOf(identity)));
      if (taken) throw belongsTo(addon, taken);
    }
    await record();
  } finally {
    for (const identity of wanted) target.claims.delete(idOf(identity));
  }
}
