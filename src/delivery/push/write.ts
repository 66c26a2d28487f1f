import { Denied, invalid, waiting } from '../../domain/install/errors.js';
import { describe, inNamespace, type Manifest } from '../../domain/manifest.js';
import { ApiError, hasCode } from '../../kube/api.js';
import { withManagedFields } from '../../kube/managed-fields.js';
import { DELETE_DATA } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import { TryAgain } from '../../system/errors.js';
import { isKeptAsData } from './data.js';
import type { DesiredObject } from './desired.js';
import { withLiveValues } from './field-paths.js';
import { INVENTORY_NAMESPACE } from './inventory.js';
import type { Observed } from './live.js';
import { listingOf, type Step } from './plan.js';
import { deliveryErrorFor, isImmutability, isRejection } from './refusals.js';
import { withSafeReplicas } from './replicas.js';
import type { Target } from './target.js';

// One object on its way to a member: the dry run, and the write itself.

const TRIES = 3;
const DRY_RUN_NAME = 'troupe-dry-run';

/** The manifest, with the live value of each ignored field and the replicas that may be applied. */
async function draftOf(target: Target, { desired, live, isNew }: Step): Promise<Manifest> {
  if (!live) return desired.manifest;
  let draft = desired.manifest;
  const ignored = desired.ignored.filter(({ untilChanged }) => !(untilChanged && isNew));
  const object = ignored.length > 0 && (await target.api.get(withManagedFields(desired.kind), desired.identity));
  if (object) for (const { path } of ignored) draft = withLiveValues(draft, object, path) as Manifest;
  return withSafeReplicas(target, desired, draft, live);
}

/** The server's rejection of the draft, if it rejects it. Nothing is stored. */
async function rejectionOf({ api }: Target, { kind }: DesiredObject, draft: Manifest): Promise<ApiError | undefined> {
  try {
    await api.dryRun(kind, draft);
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return isRejection(error) ? error : undefined;
  }
}

/** Throws unless no data goes with the old object, and the server would take the new one. */
async function dryRunReplacement(target: Target, desired: DesiredObject): Promise<void> {
  const { manifest } = desired;
  if (await isKeptAsData(target, listingOf(desired))) {
    const remedy = `To allow that, annotate its manifest ${DELETE_DATA}: "true"`;
    throw invalid(`${describe(desired.identity)} is not replaced, because that would delete data. ${remedy}`);
  }
  const renamed = { ...manifest, metadata: { ...manifest.metadata, name: DRY_RUN_NAME } };
  const rejection = await rejectionOf(target, desired, renamed);
  // The object that is to be replaced still holds its addresses, its ports and its share of a quota.
  if (rejection && !/already allocated|exceeded quota/.test(rejection.message)) {
    throw deliveryErrorFor(rejection, manifest);
  }
}

/** What the pass has yet to create. A dry run may fail for lack of it, although the write would succeed. */
export interface DryRunContext {
  readonly newNamespaces: ReadonlySet<string | undefined>;
  readonly hasWebhooks: boolean;
}

/** Throws what `write` would, as far as that can be known before anything has changed. */
export async function dryRun(target: Target, step: Step, { newNamespaces, hasWebhooks }: DryRunContext): Promise<void> {
  const { desired } = step;
  const draft = await draftOf(target, step);
  // If its namespace does not exist yet, the dry run uses another, where only the manifest's own validity can be judged.
  let isElsewhere = newNamespaces.has(desired.identity.namespace);
  const namespace = isElsewhere ? INVENTORY_NAMESPACE : draft.metadata.namespace;
  const rejection = await rejectionOf(target, desired, inNamespace(draft, namespace)).catch((error: unknown) => {
    // An executor has no rights in that other namespace. Its rights in the real one are checked even before that exists.
    if (!isElsewhere || !(error instanceof Denied)) throw error;
    isElsewhere = false;
    return rejectionOf(target, desired, draft);
  });
  if (!rejection) return;
  const isAboutNamespace =
    hasCode(rejection, 403, 404) || isImmutability(rejection) || /admission/i.test(rejection.message);
  const isPremature =
    (isElsewhere && isAboutNamespace) ||
    (hasCode(rejection, 404) && newNamespaces.has(desired.identity.namespace)) ||
    (hasCode(rejection, 403) && /not found|no \w+ with name/.test(rejection.message)) ||
    (hasWebhooks && rejection.message.includes('admission webhook')) ||
    rejection.message.includes('does not support dry run');
  if (isPremature) return;
  if (desired.replaceable && isImmutability(rejection)) return dryRunReplacement(target, desired);
  throw deliveryErrorFor(rejection, desired.manifest);
}

/** Applies one object, and resolves with what the server made of it. */
export async function write(target: Target, step: Step, triesLeft = TRIES): Promise<Observed> {
  const { desired, live } = step;
  const { kind, identity, manifest, readVersion } = desired;
  if (live && readVersion !== undefined && live.metadata.resourceVersion !== readVersion) {
    throw new TryAgain(`${describe(identity)} has changed since its generated values were read`);
  }
  try {
    return target.live.wrote(kind, await target.api.apply(withManagedFields(kind), await draftOf(target, step), live));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (live && desired.replaceable && isImmutability(error) && !error.message.includes('metadata.uid')) {
      await dryRunReplacement(target, desired);
      await target.api.remove(kind, live);
    } else if (!hasCode(error, 409)) throw deliveryErrorFor(error, manifest);
  }
  const fresh = await target.live.read(kind, identity);
  if (fresh && isDeleting(fresh)) throw waiting(`${describe(identity)} is being deleted`);
  // An object that changed hands meanwhile has to be judged again from the start.
  const hasChangedHands = fresh && (fresh.metadata.uid !== live?.metadata.uid || fresh.addon !== live.addon);
  if (hasChangedHands) throw new TryAgain(`${describe(identity)} changed hands while it was applied`);
  if (triesLeft === 1) throw waiting(`${describe(identity)} keeps changing while it is applied`);
  return write(target, { ...step, live: fresh }, triesLeft - 1);
}
