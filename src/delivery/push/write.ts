import { Denied, waiting } from '../../domain/install/errors.js';
import { describe, inNamespace, type Manifest } from '../../domain/manifest.js';
import { ApiError, hasCode } from '../../kube/api.js';
import { withManagedFields } from '../../kube/managed-fields.js';
import { isDeleting } from '../../resources/meta.js';
import { TryAgain } from '../../system/errors.js';
import { withLiveValues } from './field-paths.js';
import { type Entry, INVENTORY_NAMESPACE } from './inventory.js';
import { entryFor, type Step } from './plan.js';
import { isInvalid, isRejection } from './refusals.js';
import { assertReplaceable } from './replace.js';
import { type Scaled, withSafeReplicas } from './replicas.js';
import { send, sendDryRun, type Submission } from './send.js';
import type { Target } from './target.js';

// One object on its way to a member: the dry run, and the write itself.

const TRIES = 5;
const UNKNOWN_FIELDS_LISTED = 5;

/** The manifest, with the live value of each ignored field and the replicas that may be applied. */
async function draftOf(target: Target, { desired, live, isNew }: Step): Promise<Scaled> {
  if (!live) return { draft: desired.manifest };
  let draft = desired.manifest;
  const ignored = desired.ignored.filter(({ untilChanged }) => !(untilChanged && isNew));
  const object = ignored.length > 0 && (await target.api.get(withManagedFields(desired.kind), desired.identity));
  if (object) for (const { path } of ignored) draft = withLiveValues(draft, object, path) as Manifest;
  return withSafeReplicas(target, desired, draft, live);
}

function submissionOf({ desired: { kind, dropsUnknown = false }, live }: Step, draft: Manifest): Submission {
  return { kind, draft, live, dropsUnknown };
}

/** The server's rejection of the dry run, if it rejects it. */
async function rejectionOf({ api }: Target, submission: Submission): Promise<ApiError | undefined> {
  try {
    await sendDryRun(api, submission);
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return isRejection(error) ? error : undefined;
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
  const { draft } = await draftOf(target, step);
  const submission = submissionOf(step, draft);
  // If its namespace does not exist yet, the dry run uses another, where only the manifest's own validity can be judged.
  let isElsewhere = newNamespaces.has(desired.identity.namespace);
  const moved = isElsewhere ? inNamespace(draft, INVENTORY_NAMESPACE) : draft;
  const rejection = await rejectionOf(target, { ...submission, draft: moved }).catch((error: unknown) => {
    // An executor has no rights in that other namespace. Its rights in the real one are checked even before that exists.
    if (!isElsewhere || !(error instanceof Denied)) throw error;
    isElsewhere = false;
    return rejectionOf(target, submission);
  });
  if (!rejection) return;
  // Admission gives no causes, so its words are all there is. Were they to change, an upgrade would only be refused.
  const isPremature =
    (isElsewhere && !isInvalid(rejection)) ||
    (hasCode(rejection, 404) && newNamespaces.has(desired.identity.namespace)) ||
    (hasCode(rejection, 403) && /not found|no \w+ with name/.test(rejection.message)) ||
    (hasWebhooks && rejection.message.includes('admission webhook')) ||
    rejection.message.includes('does not support dry run');
  if (!isPremature) await assertReplaceable(target, { desired, submission }, rejection);
}

/** Brings one object to its manifest, and resolves with what the inventory is to say of it. */
export async function write(target: Target, step: Step, triesLeft = TRIES): Promise<Entry> {
  const { desired, live } = step;
  const { kind, identity, readVersion } = desired;
  if (live && readVersion !== undefined && live.metadata.resourceVersion !== readVersion) {
    throw new TryAgain(`${describe(identity)} has changed since its generated values were read`);
  }
  const { draft, ...flags } = await draftOf(target, step);
  const submission = submissionOf(step, draft);
  try {
    const { reply, unknown } = await send(target.api, submission);
    const dropped = unknown.length > 0 && { unknown: unknown.slice(0, UNKNOWN_FIELDS_LISTED) };
    return { ...entryFor(desired, target.live.wrote(kind, reply)), ...flags, ...dropped };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (!hasCode(error, 409)) {
      await assertReplaceable(target, { desired, submission }, error);
      if (live) await target.api.remove(kind, live);
    }
  }
  const fresh = await target.live.read(kind, identity);
  if (fresh && isDeleting(fresh)) throw waiting(`${describe(identity)} is being deleted`);
  // An object that changed hands meanwhile has to be judged again from the start, unless it was this write that took it.
  const isAsJudged = fresh?.metadata.uid === live?.metadata.uid && fresh?.addon === live?.addon;
  const isOurs = fresh?.addon === target.addon && fresh.cluster === target.cluster && !fresh.ownership.isSole;
  if (fresh && !isAsJudged && !isOurs) throw new TryAgain(`${describe(identity)} changed hands while it was applied`);
  if (triesLeft === 1) throw waiting(`${describe(identity)} keeps changing while it is applied`);
  return write(target, { ...step, live: fresh }, triesLeft - 1);
}
