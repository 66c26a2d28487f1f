import type { CustomKind } from '../../index.js';
import { Seaweeds } from '../kinds.js';
import { Buckets } from './bucket/schema.js';
import { Grants } from './grants.js';
import { S3Credentials, S3Identities, S3Policies, S3PolicyBindings } from './iam/schema.js';
import type { S3Kind } from './schema.js';

/** The kinds whose objects refer to a Seaweed. */
export const S3_KINDS: readonly S3Kind[] = [Buckets, S3Identities, S3Credentials, S3Policies, S3PolicyBindings];

/** Every kind of the SeaweedFS operator that Troupe runs. */
export const SEAWEED_KINDS: readonly CustomKind[] = [Seaweeds, ...S3_KINDS, Grants];
