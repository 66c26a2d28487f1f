import { isSame } from '../../../index.js';
import type { Entry, EntryChanges } from '../../filer/client.js';
import { MARK, type Mark, markOf } from './mark.js';
import { type Bucket, type BucketSpec, quotaBytesOf } from './schema.js';

// The settings that weed keeps on a bucket's directory.

const VERSIONING = 'Seaweed-X-Amz-Versioning';
const OBJECT_LOCK = 'Seaweed-X-Amz-Object-Lock-Enabled';
const OWNER = 's3-identity-id';

export interface Problem {
  readonly reason: string;
  readonly message: string;
}

export interface Settings {
  readonly versioning: string;
  readonly objectLock: boolean;
  readonly owner: string | undefined;
}

export function settingsOf({ extended = {} }: EntryChanges): Settings {
  return {
    versioning: extended[VERSIONING] || 'Off',
    objectLock: ['Enabled', 'true'].includes(extended[OBJECT_LOCK] ?? ''),
    owner: extended[OWNER] || undefined,
  };
}

const asksForVersions = ({ versioning }: BucketSpec): boolean => versioning === 'Enabled' || versioning === 'Suspended';

/** The quota in bytes that is to stop writes, or 0. */
export const limitOf = ({ quota }: BucketSpec): number =>
  quota && quota.enforce !== false ? quotaBytesOf(quota.size) : 0;

/** Why the bucket cannot go from what it is to what the spec asks. */
export function transitionProblemIn(spec: BucketSpec, { metadata }: Bucket, entry: Entry): Problem | undefined {
  const mark = markOf(entry);
  const asked = mark?.uid === metadata.uid ? mark.settings : [];
  if (asked.includes('objectLock') && !spec.objectLock) {
    return { reason: 'InvalidSpec', message: 'spec.objectLock: cannot be turned off' };
  }
  if (asked.includes('versioning') && !asksForVersions(spec)) {
    return { reason: 'InvalidSpec', message: 'spec.versioning: cannot return to Off. Use Suspended' };
  }
  if (spec.versioning === 'Suspended' && settingsOf(entry).objectLock) {
    return {
      reason: 'VersioningSuspendBlocked',
      message: 'spec.versioning: a bucket with Object Lock must stay Enabled',
    };
  }
  return undefined;
}

function storedQuotaOf(spec: BucketSpec): number {
  const bytes = quotaBytesOf(spec.quota?.size ?? 0);
  // Whatever enforces a quota in weed also makes a bucket writable while it is below it, which would undo `readOnly`.
  return bytes === 0 || (limitOf(spec) > 0 && !spec.placement?.readOnly) ? bytes : -bytes;
}

/** What the SeaweedFS operator has set, by the status that it wrote. */
const inheritedSettingsOf = ({ status }: Bucket): string[] => [
  ...(status?.ownerIdentity ? ['owner'] : []),
  ...(status?.quota ? ['quota'] : []),
];

/** Sets what the spec has, and removes what only an earlier spec had. */
export function entryChangesFor(
  spec: BucketSpec,
  object: Bucket,
  entry: Entry | undefined,
  isCollectionShared = false,
): EntryChanges {
  const { namespace = '', name, uid } = object.metadata;
  const previous = markOf(entry);
  const asked = {
    versioning: asksForVersions(spec),
    objectLock: spec.objectLock,
    owner: spec.owner,
    quota: spec.quota,
  };
  const settings = Object.entries(asked).flatMap(([field, value]) => (value ? [field] : []));
  const managed = [...settings, ...(previous?.settings ?? (entry ? inheritedSettingsOf(object) : []))];
  const mark: Mark = {
    ...{ version: 1, namespace, name, uid, settings },
    ...(spec.reclaimPolicy === 'Delete' && { reclaimPolicy: 'Delete' }),
    ...((isCollectionShared || previous?.isCollectionShared) && { isCollectionShared: true }),
  };
  return {
    extended: {
      ...(!isSame(mark, previous) && { [MARK]: JSON.stringify(mark) }),
      ...(asked.versioning && { [VERSIONING]: spec.versioning }),
      ...(spec.objectLock && { [OBJECT_LOCK]: 'Enabled' }),
      ...(managed.includes('owner') && { [OWNER]: spec.owner || null }),
    },
    ...(managed.includes('quota') && { quota: storedQuotaOf(spec) }),
  };
}

export function wouldChange(entry: Entry, { extended = {}, quota = entry.quota }: EntryChanges): boolean {
  return (
    quota !== entry.quota || Object.entries(extended).some(([key, value]) => (entry.extended[key] ?? null) !== value)
  );
}

/** The settings once these changes are made. */
export function settingsAfter(entry: Entry | undefined, { extended }: EntryChanges): Settings {
  return settingsOf({ extended: { ...entry?.extended, ...extended } });
}
