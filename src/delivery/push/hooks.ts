import { hasCompleted } from '../../domain/health/health.js';
import { describe, identityOf, idOf, type Manifest } from '../../domain/manifest.js';
import { ApiError } from '../../kube/api.js';
import { isDeleting } from '../../resources/meta.js';
import { type DesiredObject, desiredObjectOf } from './desired.js';
import { ensureNamespace, type Entry, type Inventory } from './inventory.js';
import { memberKind, observe } from './live.js';
import { listingOf } from './plan.js';
import { reasonOf } from './refusals.js';
import type { Target } from './target.js';

/** A pause between tries keeps a hook that fails at once from spinning. */
const RETRY_PAUSE_MS = 3000;

export interface Hooks {
  readonly manifests: readonly Manifest[];
  /** Namespaces that are made if a hook needs them. */
  readonly namespaces: readonly string[];
}

async function start(target: Target, { kind, manifest }: DesiredObject, { namespaces }: Hooks): Promise<string> {
  const namespace = namespaces.find((name) => name === manifest.metadata.namespace);
  try {
    if (namespace) await ensureNamespace(target, namespace);
    await target.api.apply(memberKind(kind), manifest, undefined);
    return 'it is running';
  } catch (error) {
    if (error instanceof ApiError) return `it could not be started: ${reasonOf(error, manifest)}`;
    throw error;
  }
}

/** Starts the hook, or starts it again if it has failed. Resolves with why it is not done, if it is not. */
async function advance(target: Target, desired: DesiredObject, hooks: Hooks): Promise<string | undefined> {
  const { kind, identity } = desired;
  target.live.follow(kind, target.addon);
  const object = await target.api.get(memberKind(kind), identity);
  if (!object) return start(target, desired, hooks);
  const seen = observe(kind, object);
  if (seen.addon !== target.addon) return 'an object of that name exists and is not the hook';
  if (hasCompleted(object)) return undefined;
  if (seen.health.is !== 'failed') return 'it is running';
  const isDue = Date.now() - Date.parse(object.metadata.creationTimestamp ?? '') > RETRY_PAUSE_MS;
  if (isDue && !isDeleting(seen)) await target.api.remove(kind, seen);
  return 'it failed, and will be run again';
}

/** A hook that an earlier removal left behind has succeeded for that removal, not for this one. */
async function discardEarlierRun({ api, addon, cluster }: Target, { kind, identity }: DesiredObject): Promise<void> {
  const object = await api.get(memberKind(kind), identity);
  const seen = object && observe(kind, object);
  if (seen?.addon === addon && seen.cluster === cluster && hasCompleted(object)) await api.remove(kind, seen);
}

/** Throws if the executor may not start the hook, so that its deadline does not pass while it waits for rights. */
async function assertPermitted({ api, executor }: Target, { kind, manifest }: DesiredObject): Promise<void> {
  if (!executor) return;
  await api.dryRun(kind, manifest).catch((error: unknown) => {
    if (!(error instanceof ApiError)) throw error;
  });
}

/**
 * Takes each hook one step on, and resolves with why some have not succeeded yet. The inventory lists a hook before it
 * starts, so that it is removed with the rest, and notes its success, so that it runs once even if it expires.
 */
export async function advanceHooks(target: Target, before: Inventory, hooks: Hooks): Promise<string[]> {
  const unfinished: string[] = [];
  const desiredObjects: DesiredObject[] = [];
  for (const hook of hooks.manifests) {
    const kind = await target.api.discover(hook.apiVersion, hook.kind);
    if (kind) desiredObjects.push(desiredObjectOf(hook, kind, {}, target));
    else unfinished.push(`${describe(identityOf(hook))}: the cluster does not serve ${hook.apiVersion}`);
  }
  const entries = new Map<string, Entry>(before.objects.map((entry) => [idOf(entry), entry]));
  const hooksSince = before.hooksSince ?? Date.now();
  const record = (): Promise<void> =>
    target.inventory.write({ ...before, revision: undefined, hooksSince, objects: [...entries.values()] });

  for (const desired of before.hooksSince === undefined ? desiredObjects : []) {
    await discardEarlierRun(target, desired);
    await assertPermitted(target, desired);
  }
  const pending = desiredObjects.filter(({ identity }) => !(before.hooksSince && entries.get(idOf(identity))?.done));
  for (const desired of pending) entries.set(idOf(desired.identity), listingOf(desired));
  await record();
  for (const desired of pending) {
    const why = await advance(target, desired, hooks);
    if (why) unfinished.push(`${describe(desired.identity)}: ${why}`);
    else entries.set(idOf(desired.identity), { ...listingOf(desired), done: true });
  }
  await record();
  return unfinished;
}
