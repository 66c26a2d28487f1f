import type { ActorContext, KubeApi, Verdict } from '../../index.js';
import type { FilerClient } from '../filer/client.js';
import type { Seaweed } from '../kinds.js';
import type { Reference } from './grants.js';
import type { ReclaimPolicy, S3Kind, S3Object } from './schema.js';

// What one pass over a Seaweed's S3 objects gives to the reconcilers of buckets and IAM, and what they return.

/** A pass starts only once every kind has been listed in full and the filer has answered. */
export interface Pass {
  readonly seaweed: Seaweed;
  readonly client: FilerClient;
  /** The Seaweed's cluster. Finalizers, statuses and Events are left to the pass. */
  readonly api: KubeApi;
  readonly log: ActorContext['log'];
  /** In epoch milliseconds. */
  readonly now: number;
  /** Whether a reference between two kinds of this group stays in one namespace, or has a grant. */
  readonly permits: (from: Reference['from'], to: Omit<Reference['to'], 'group'>) => boolean;
}

/** An object that refers to the Seaweed. */
export type Referrer<Spec = unknown, Status = object> = { readonly object: S3Object<Status> } & (
  | /** It is valid, its references are granted, and it has its finalizer. */
    { readonly is: 'live'; readonly spec: Spec; readonly reclaimPolicy: ReclaimPolicy }
    /** Its references are granted, and it still has its finalizer. It has no `spec` if that is invalid. */
  | { readonly is: 'deleting'; readonly spec: Spec | undefined; readonly reclaimPolicy: ReclaimPolicy }
  /** It cannot be acted on now, for example because it is invalid. It keeps what it has, and gets nothing new. */
  | { readonly is: 'held' }
  /**
   * No grant permits its reference. It claims no name and deletes no data. Any access that it gave while it had a grant
   * is withdrawn, whatever its reclaim policy.
   */
  | { readonly is: 'denied' }
);

export type ReferrerOf<K> = K extends S3Kind<infer Spec, infer Status> ? Referrer<Spec, Status> : never;

/** What became of a `live` or `deleting` object. */
export type Result<Status = object> = {
  /** The kind's own status fields. One that is left out stays, and one that is `undefined` is removed. */
  readonly status?: Partial<Status>;
  /** Of the kind's `conditionTypes`. */
  readonly conditions?: readonly Verdict[];
  /** Each becomes a Warning Event, once. A problem in `reason` and `message` gets its Event anyway. */
  readonly warnings?: readonly { readonly reason: string; readonly message: string }[];
  /** Asks for the next pass sooner than it would come. */
  readonly revisitMs?: number;
} & (
  | /** A live object matches its spec. A deleting one has been cleaned up, and loses its finalizer. */
    { readonly is: 'done' }
    /** `pending` waits for something that is expected to come. Both are retried. */
  | { readonly is: 'pending' | 'failed'; readonly reason: string; readonly message: string }
);

/**
 * By the uid of the object.
 *
 * A reconciler turns an error about one object into that object's result. It lets every other error through, such as
 * `FilerUnreachable` and those of the gate.
 */
export type Results = ReadonlyMap<string, Result>;

export interface BucketResults {
  readonly results: Results;
  /** The name of the bucket that each `live` Bucket owns, by the Bucket's uid. */
  readonly owned: ReadonlyMap<string, string>;
  /** The `live` Buckets that turned out to be invalid, or whose bucket is unknown. They count as `held` from here on. */
  readonly held: ReadonlySet<string>;
  /** The `deleting` Buckets whose objects are gone. Every other one's bucket stays, for now or for good. */
  readonly deleted: ReadonlySet<string>;
}

export interface IamResults {
  /** A result for a Bucket is about its `access`, and is combined with the Bucket's other result. */
  readonly results: Results;
  /** Something that no result covers is left to do, such as revoking the key of an object that has gone. */
  readonly isUnfinished?: boolean;
  /** Each becomes a Warning Event on the Seaweed, once. */
  readonly warnings?: Result['warnings'];
}
