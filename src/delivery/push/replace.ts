import { EXCLUSIVE_FIELDS } from '../../domain/apply/prerequisites.js';
import { Denied, invalid } from '../../domain/install/errors.js';
import { describe, groupKindOf, type Manifest } from '../../domain/manifest.js';
import { isData } from '../../domain/removal/data.js';
import { ApiError } from '../../kube/api.js';
import { withManagedFields } from '../../kube/managed-fields.js';
import { DELETE_DATA, REPLACE } from '../../resources/marks.js';
import { isMap, memberOf, membersNamed } from '../../resources/values.js';
import { isKeptAsData } from './data.js';
import type { DesiredObject } from './desired.js';
import { listingOf } from './plan.js';
import { deliveryErrorFor, mayBeImmutability } from './refusals.js';
import { createDryRun, type Submission } from './send.js';
import type { Target } from './target.js';

// A change is immutable if the server refuses a field of it as an update, and would take the manifest as a new object.

/** The draft without what the old object holds, and would give up. */
function withoutHeld(draft: Manifest, old: unknown, fields: RegExp): Manifest {
  const held = new Set(membersNamed(old, fields).flat());
  const isHeld = (key: string, member: unknown): boolean =>
    fields.test(key) && [member].flat().every((each) => each !== 'None' && held.has(each));
  const strip = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(strip);
    if (!isMap(value)) return value;
    const members = Object.keys(value).filter((key) => !isHeld(key, memberOf(value, key)));
    return Object.fromEntries(members.map((key) => [key, strip(value[key])]));
  };
  return strip(draft) as Manifest;
}

/** Why the server would not create the object once the old one is gone, if it would not. */
async function refusalAsNew({ api }: Target, submission: Submission): Promise<ApiError | undefined> {
  const { kind, draft } = submission;
  const fields = EXCLUSIVE_FIELDS[groupKindOf(draft)];
  const trial = fields ? withoutHeld(draft, await api.get(withManagedFields(kind), draft.metadata), fields) : draft;
  try {
    await createDryRun(api, { ...submission, draft: trial });
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // The server finds the name taken only after it has validated and admitted the object. A quota, of which the old
    // object still has its share, is the last to be asked, and its refusal has no cause to know it by.
    return error.reason === 'AlreadyExists' || error.message.includes('exceeded quota') ? undefined : error;
  }
}

/** Resolves if deleting the object and creating it again is the answer to the refusal. Otherwise throws what to report. */
export async function assertReplaceable(
  target: Target,
  { desired, submission }: { readonly desired: DesiredObject; readonly submission: Submission },
  refusal: ApiError,
): Promise<void> {
  const { manifest, identity, replaceable } = desired;
  if (!submission.live || !mayBeImmutability(refusal)) throw deliveryErrorFor(refusal, manifest);
  const asNew = await refusalAsNew(target, { ...submission, draft: manifest }).catch((error: unknown) => {
    if (replaceable || !(error instanceof Denied)) throw error;
    return refusal;
  });
  if (!replaceable) {
    const isRemedy = !asNew && manifest.metadata.annotations?.[REPLACE] !== 'true' && !isData(manifest);
    const remedy = `To have it deleted and made again, annotate the manifest ${REPLACE}: "true"`;
    throw deliveryErrorFor(refusal, manifest, isRemedy ? remedy : undefined);
  }
  if (await isKeptAsData(target, listingOf(desired))) {
    const remedy = `To allow that, annotate its manifest ${DELETE_DATA}: "true"`;
    throw invalid(`${describe(identity)} is not replaced, because that would delete data. ${remedy}`);
  }
  if (asNew) throw deliveryErrorFor(asNew, manifest);
}
