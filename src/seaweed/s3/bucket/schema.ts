import { z } from 'zod';
import { type ObjectOf, parseQuantity, type Stored } from '../../../index.js';
import { between, flag, oneOf, quantity, text, textWhere } from '../../spec/fields.js';
import { reclaimPolicy, s3Kind, seaweedReference } from '../schema.js';

const ACTIONS = ['Read', 'Write', 'List', 'Tagging', 'Admin'];
const MAX_GRANTS = 1000;
const MAX_TEXT_LENGTH = 256;
const MIB = 2n ** 20n;
const NANO = 10n ** 9n;
const MINUTES: Readonly<Record<string, number>> = { m: 1, h: 60, d: 1440, w: 10_080, M: 43_200, y: 525_600 };

/** weed keeps the number in a byte, and the seconds in 32 bits. A TTL that overflows them ends early. */
function isTtl(value: string): boolean {
  const [, count = '', unit = ''] = /^([1-9]\d*)([mhdwMy])$/.exec(value) ?? [];
  return Number(count) <= 255 && Number(count) * (MINUTES[unit] ?? Infinity) * 60 < 2 ** 31;
}

/** Rounded up to whole MiB, as weed's shell counts a quota. */
export function quotaBytesOf(size: string | number): number {
  return Number((((parseQuantity(size) ?? 0n) + MIB * NANO - 1n) / (MIB * NANO)) * MIB);
}

const word = textWhere(
  (value) => value.length <= MAX_TEXT_LENGTH && !/\p{Cc}/u.test(value) && value === value.trim(),
  `at most ${MAX_TEXT_LENGTH} characters, with no control characters and no space at either end`,
);

const grant = z.object({
  user: z.string().refine((value) => value !== '', 'is required'),
  actions: z.array(z.string().refine((value) => ACTIONS.includes(value), `must be one of ${ACTIONS.join(', ')}`)),
});

const placement = z.object({
  // weed stores the three digits as one byte.
  replication: textWhere((value) => /^\d{3}$/.test(value) && Number(value) <= 255, 'three digits up to "255"'),
  diskType: word,
  ttl: textWhere(isTtl, 'a number from 1 to 255 and one of m, h, d, w, M and y, such as "30d", and at most 68y'),
  fsync: flag,
  worm: flag,
  readOnly: flag,
  dataCenter: word,
  rack: word,
  dataNode: word,
  volumeGrowthCount: between(0).optional(),
});

const spec = z.object({
  name: text,
  clusterRef: seaweedReference,
  reclaimPolicy: reclaimPolicy.optional(),
  adoptExisting: flag,
  versioning: oneOf('Off', 'Enabled', 'Suspended'),
  objectLock: flag,
  quota: z
    .object({
      size: quantity.refine((size) => Number.isSafeInteger(quotaBytesOf(size)), 'must be less than 8Pi'),
      enforce: flag,
    })
    .optional(),
  owner: word,
  access: z
    .array(grant)
    .refine((grants) => grants.length <= MAX_GRANTS, `must have at most ${MAX_GRANTS} users`)
    .optional(),
  placement: placement.optional(),
  anonymousRead: flag,
});

export type BucketSpec = z.infer<typeof spec>;
export type Placement = z.infer<typeof placement>;

export const bucketNameOf = ({ name }: Pick<BucketSpec, 'name'>, { metadata }: Stored): string => name || metadata.name;

export function nameProblemIn(name: string): string | undefined {
  if (!/^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/.test(name)) {
    return 'must have 3 to 63 lower-case letters, digits, dots and hyphens, and begin and end with a letter or digit';
  }
  if (name.includes('..')) return 'must not hold two dots in a row';
  if (/^\d+(\.\d+){3}$/.test(name)) return 'must not look like an IP address';
  if (/^xn--|-s3alias$/.test(name)) return 'must not begin with xn-- or end with -s3alias';
  return undefined;
}

function* problemsIn(bucket: BucketSpec, object: Stored): Iterable<string> {
  const problem = nameProblemIn(bucketNameOf(bucket, object));
  if (problem && bucket.name) yield `spec.name: ${problem}`;
  else if (problem) yield `metadata.name: names the bucket unless spec.name is set, and so ${problem}`;
  if (bucket.objectLock && bucket.versioning !== 'Enabled') yield 'spec.objectLock: needs spec.versioning: Enabled';
  const users = (bucket.access ?? []).map(({ user }) => user);
  const repeated = users.findIndex((user, i) => users.indexOf(user) < i);
  if (repeated >= 0) yield `spec.access[${repeated}].user: repeats an earlier user`;
  const { replication = '', volumeGrowthCount = 0 } = bucket.placement ?? {};
  const copies = replication.split('').reduce((sum, digit) => sum + Number(digit), 1);
  if (volumeGrowthCount % copies !== 0) {
    yield `spec.placement.volumeGrowthCount: must be a multiple of ${copies}, the number of copies that replication asks for`;
  }
}

const integer = z.number().meta({ type: 'integer' }).optional();

export const Buckets = s3Kind({
  kind: 'Bucket',
  plural: 'buckets',
  shortNames: ['swb'],
  description: 'An S3 bucket in a SeaweedFS cluster.',
  referenceField: 'clusterRef',
  defaultReclaimPolicy: 'Retain',
  holdsData: true,
  spec,
  problemsIn,
  status: {
    bucketName: text,
    versioning: text,
    objectLockEnabled: flag,
    quota: z.object({ sizeBytes: integer, enforced: flag }).optional(),
    ownerIdentity: text,
    usage: z.object({ objectCount: integer, sizeBytes: integer, lastUpdated: text }).optional(),
  },
  conditionTypes: [
    'Owned',
    'BucketAlreadyExists',
    'ObjectLockEnabled',
    'QuotaEnforced',
    'OwnerMissing',
    'DeleteBlockedByRetention',
  ],
  columns: [
    { name: 'Versioning', type: 'string', jsonPath: '.status.versioning' },
    { name: 'ObjectLock', type: 'boolean', jsonPath: '.status.objectLockEnabled' },
    { name: 'QuotaBytes', type: 'integer', jsonPath: '.status.quota.sizeBytes' },
    { name: 'UsedBytes', type: 'integer', jsonPath: '.status.usage.sizeBytes' },
  ],
});

export type Bucket = ObjectOf<typeof Buckets>;
export type BucketStatus = NonNullable<Bucket['status']>;
