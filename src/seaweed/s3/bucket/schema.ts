import { z } from 'zod';
import { builtInKind, conditions, customKind, type ObjectOf } from '../../../index.js';
import { between, flag, oneOf, quantity, text, textWhere } from '../../spec/fields.js';

export const ACTIONS = ['Read', 'Write', 'List', 'Tagging', 'Admin'];
const MAX_GRANTS = 1000;
const MAX_TEXT_LENGTH = 256;

const word = textWhere(
  (value) => value.length <= MAX_TEXT_LENGTH && !/\p{Cc}/u.test(value) && value === value.trim(),
  `at most ${MAX_TEXT_LENGTH} characters, with no control characters and no space at either end`,
);
const required = z.string().refine((value) => value !== '', 'is required');

const grant = z.object({
  user: required,
  actions: z.array(z.string().refine((value) => ACTIONS.includes(value), `must be one of ${ACTIONS.join(', ')}`)),
});

const placement = z.object({
  // weed stores the three digits as one byte, and the number of a TTL as another.
  replication: textWhere((value) => /^\d{3}$/.test(value) && Number(value) <= 255, 'three digits up to "255"'),
  diskType: word,
  ttl: textWhere(
    (value) => /^[1-9]\d*[mhdwMy]$/.test(value) && parseInt(value) <= 255,
    'a number from 1 to 255 and one of m, h, d, w, M and y, such as "30d"',
  ),
  fsync: flag,
  worm: flag,
  readOnly: flag,
  dataCenter: word,
  rack: word,
  dataNode: word,
  volumeGrowthCount: between(0).optional(),
});

export const spec = z.object({
  name: text,
  clusterRef: z.object({ name: required, namespace: text }),
  reclaimPolicy: oneOf('Retain', 'Delete'),
  adoptExisting: flag,
  versioning: oneOf('Off', 'Enabled', 'Suspended'),
  objectLock: flag,
  quota: z.object({ size: quantity, enforce: flag }).optional(),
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

const integer = z.number().meta({ type: 'integer' }).optional();
const status = z
  .object({
    observedGeneration: integer,
    phase: text,
    conditions,
    bucketName: text,
    versioning: text,
    objectLockEnabled: flag,
    quota: z.object({ sizeBytes: integer, enforced: flag }).optional(),
    ownerIdentity: text,
    usage: z.object({ objectCount: integer, sizeBytes: integer, lastUpdated: text }).optional(),
  })
  .optional();

const definition = customKind({
  group: 'seaweed.seaweedfs.com',
  versions: ['v1'],
  kind: 'Bucket',
  plural: 'buckets',
  shortNames: ['swb'],
  namespaced: true,
  optional: true,
  description: 'An S3 bucket in a SeaweedFS cluster.',
  columns: [
    { name: 'Cluster', type: 'string', jsonPath: '.spec.clusterRef.name' },
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    { name: 'Versioning', type: 'string', jsonPath: '.status.versioning' },
    { name: 'ObjectLock', type: 'boolean', jsonPath: '.status.objectLockEnabled' },
    { name: 'QuotaBytes', type: 'integer', jsonPath: '.status.quota.sizeBytes' },
    { name: 'UsedBytes', type: 'integer', jsonPath: '.status.usage.sizeBytes' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
    { name: 'Message', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1 },
  ],
  body: { spec: spec.optional(), status },
});

/** The read schema accepts any spec, so that an invalid Bucket can still be listed and given a condition. */
export const Buckets = { ...definition, ...builtInKind(definition, { spec: z.unknown().optional(), status }) };
export type Bucket = ObjectOf<typeof Buckets>;
export type BucketStatus = NonNullable<Bucket['status']>;
