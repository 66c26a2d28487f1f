import { z } from 'zod';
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
import { deliveryErrorFor, isImmutability, isVerdict } from './refusals.js';
import type { Target } from './target.js';

// One object on its way to a member: the dry run, and the write itself.

const TRIES = 3;
const STAND_IN_NAME = 'troupe-rehearsal';
const specOnly = z.object({ spec: z.looseObject({}) });

/** The manifest, less what others are entitled to decide. */
async function draftOf({ api }: Target, { desired, live, isNew }: Step): Promise<Manifest> {
  if (!live) return desired.manifest;
  let draft = desired.manifest;
  const ignored = desired.ignored.filter(({ untilChanged }) => !(untilChanged && isNew));
  const object = ignored.length > 0 && (await api.get(withManagedFields(desired.kind), desired.identity));
  if (object) for (const { path } of ignored) draft = withLiveValues(draft, object, path) as Manifest;
  const spec = live.scaled ? specOnly.safeParse(draft).data?.spec : undefined;
  return spec ? { ...draft, spec: { ...spec, replicas: undefined } } : draft;
}

/** The server's verdict against the draft, if it has one. Nothing is stored. */
async function verdictOn({ api }: Target, { kind }: DesiredObject, draft: Manifest): Promise<ApiError | undefined> {
  try {
    await api.dryRun(kind, draft);
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return isVerdict(error) ? error : undefined;
  }
}

/** Throws unless no data goes with the old object, and the server would take the new one. */
async function dryRunReplacement(target: Target, desired: DesiredObject): Promise<void> {
  const { manifest } = desired;
  if (await isKeptAsData(target, listingOf(desired))) {
    const remedy = `To allow that, annotate its manifest ${DELETE_DATA}: "true"`;
    throw invalid(`${describe(desired.identity)} is not replaced, because that would delete data. ${remedy}`);
  }
  const standIn = { ...manifest, metadata: { ...manifest.metadata, name: STAND_IN_NAME } };
  const verdict = await verdictOn(target, desired, standIn);
  // The object that is to be replaced still holds its addresses, its ports and its share of a quota.
  if (verdict && !/already allocated|exceeded quota/.test(verdict.message)) throw deliveryErrorFor(verdict, manifest);
}

/** What the pass is about to bring, for want of which a dry run may fail where the write would not. */
export interface DryRunContext {
  readonly newNamespaces: ReadonlySet<string | undefined>;
  readonly hasWebhooks: boolean;
}

/** Throws what `write` would, as far as that can be known before anything has changed. */
export async function dryRun(target: Target, step: Step, { newNamespaces, hasWebhooks }: DryRunContext): Promise<void> {
  const { desired } = step;
  const draft = await draftOf(target, step);
  // A namespace that is still to come has a stand-in, where only the manifest's own validity can be judged.
  let isElsewhere = newNamespaces.has(desired.identity.namespace);
  const namespace = isElsewhere ? INVENTORY_NAMESPACE : draft.metadata.namespace;
  const verdict = await verdictOn(target, desired, inNamespace(draft, namespace)).catch((error: unknown) => {
    // An executor has no rights in the stand-in. Those in the real namespace are judged even before that exists.
    if (!isElsewhere || !(error instanceof Denied)) throw error;
    isElsewhere = false;
    return verdictOn(target, desired, draft);
  });
  if (!verdict) return;
  const isAboutThePlace = hasCode(verdict, 403, 404) || isImmutability(verdict) || /admission/i.test(verdict.message);
  const isPremature =
    (isElsewhere && isAboutThePlace) ||
    (hasCode(verdict, 404) && newNamespaces.has(desired.identity.namespace)) ||
    (hasCode(verdict, 403) && /not found|no \w+ with name/.test(verdict.message)) ||
    (hasWebhooks && verdict.message.includes('admission webhook')) ||
    verdict.message.includes('does not support dry run');
  if (isPremature) return;
  if (desired.replaceable && isImmutability(verdict)) return dryRunReplacement(target, desired);
  throw deliveryErrorFor(verdict, desired.manifest);
}

/** Applies one object, and resolves with what the server made of it. */
export async function write(target: Target, step: Step, triesLeft = TRIES): Promise<Observed> {
  const { desired, live } = step;
  const { kind, identity, manifest, basis } = desired;
  if (live && basis !== undefined && live.metadata.resourceVersion !== basis) {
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
