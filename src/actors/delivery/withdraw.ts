import { isDeleting } from '../../resources/meta.js';
import { messageOf } from '../../system/errors.js';
import type { DeliveryState } from '../addon/messages.js';
import { examples } from '../shared/status.js';
import { describe, identityOf, idOf, type Manifest } from '../templates/manifest.js';
import { hasCompleted } from './health.js';
import type { Inventory } from './inventory.js';
import { memberKind, observe } from './live.js';
import { isVerdict, type Parcel, parcelOf, reasonOf } from './parcels.js';
import { removeObjects } from './remove.js';
import type { Site } from './site.js';

const RETRY_PAUSE_MS = 3000;

/** Starts the hook, or starts it again if it has failed. Resolves with why it is not done, if it is not. */
async function advanceHook({ api, live, addon }: Site, parcel: Parcel): Promise<string | undefined> {
  const { kind, identity, manifest } = parcel;
  // Reading through the watch is what makes the hook's end wake this cluster.
  await live.get(kind, identity);
  const object = await api.get(memberKind(kind), identity);
  if (!object) {
    return api.apply(memberKind(kind), manifest, undefined).then(
      () => 'it is running',
      (error: unknown) => `it could not be started: ${isVerdict(error) ? reasonOf(error, parcel) : messageOf(error)}`,
    );
  }
  const seen = observe(kind, object);
  if (seen.addon !== addon) return 'an object of that name exists and is not the hook';
  if (hasCompleted(object)) return undefined;
  if (seen.health.is !== 'failed') return 'it is running';
  // A pause between tries keeps a hook that fails at once from spinning.
  const isDue = Date.now() - Date.parse(object.metadata.creationTimestamp ?? '') > RETRY_PAUSE_MS;
  if (isDue && !isDeleting(seen)) await api.remove(kind, seen);
  return 'it failed, and will be run again';
}

/** Resolves with the hooks that have not succeeded yet. They are recorded first, so that they are removed too. */
async function runHooks(site: Site, before: Inventory, hooks: readonly Manifest[]): Promise<string[]> {
  const parcels: Parcel[] = [];
  for (const hook of hooks) {
    const kind = await site.api.discover(hook.apiVersion, hook.kind);
    if (!kind) return [`${describe(identityOf(hook))}: the cluster does not serve ${hook.apiVersion}`];
    parcels.push(parcelOf(hook, kind, {}, site));
  }
  const listed = new Set(before.objects.map(idOf));
  const added = parcels
    .filter(({ identity }) => !listed.has(idOf(identity)))
    .map(({ identity, orphan }) => ({ ...identity, orphan: orphan || undefined }));
  await site.inventory.write({
    version: 1,
    hooksSince: before.hooksSince ?? Date.now(),
    objects: [...before.objects, ...added],
  });
  const unfinished: string[] = [];
  for (const parcel of parcels) {
    const why = await advanceHook(site, parcel);
    if (why) unfinished.push(`${describe(parcel.identity)}: ${why}`);
  }
  return unfinished;
}

export interface Withdrawal {
  /** The pre-delete hooks, or why they cannot be known. */
  readonly hooks: readonly Manifest[] | { readonly problem: string };
  readonly hookDeadlineMs: number;
}

/** Takes one step of an uninstall that the hub has confirmed: the hooks, then the objects, then the inventory. */
export async function withdraw(site: Site, { hooks, hookDeadlineMs }: Withdrawal): Promise<DeliveryState> {
  site.inventory.expire();
  let inventory = await site.inventory.read();
  const left: string[] = [];
  if ('problem' in hooks) left.push(`pre-delete hooks were skipped: ${hooks.problem}`);
  else if (hooks.length > 0 && inventory.objects.length > 0 && !inventory.hooksDone) {
    const unfinished = await runHooks(site, inventory, hooks);
    inventory = await site.inventory.read();
    if (unfinished.length > 0) {
      if (Date.now() - (inventory.hooksSince ?? 0) < hookDeadlineMs)
        return { is: 'waiting', message: `Pre-delete hook ${examples(unfinished, 2)}` };
      left.push(`pre-delete hooks did not finish by their deadline (${examples(unfinished, 2)})`);
    }
    await site.inventory.write((inventory = { ...inventory, hooksDone: true }));
  }
  // A withdrawal that is cut short must not look like a finished install.
  if (inventory.revision) await site.inventory.write({ ...inventory, revision: undefined });
  const kept = await removeObjects(site, inventory.objects);
  if (kept.length > 0) left.push(`left because they are in use or have changed hands: ${examples(kept.map(describe))}`);
  await site.inventory.remove();
  return { is: 'withdrawn', ...(left.length > 0 && { left: left.join('; ') }) };
}
