import { keyOf, type Ref } from '../../index.js';
import type { Referrer } from './contract.js';
import { denialOf, type Permits, type Reference } from './grants.js';
import { BINDING, bindingOf, boundSeaweedOf, fieldOf, hasMoved, seaweedOf } from './references.js';
import { GROUP, reclaimPolicy, type S3Kind, type S3Object } from './schema.js';
import { validate, type Validation } from './validate.js';

// What a pass may do with an object, judged without the filer.

export const MAX_OBJECTS_PER_KIND = 2000;
export const GRANT_MISSING = 'ReferenceGrantMissing';

export interface Problem {
  readonly is: 'pending' | 'failed';
  readonly reason: string;
  readonly message: string;
}

export interface Listed {
  readonly kind: S3Kind;
  readonly object: S3Object;
}

export interface Assessed {
  readonly kind: S3Kind;
  readonly referrer: Referrer;
  /** Why it is held or denied. */
  readonly problem?: Problem;
  readonly unknownFields: readonly string[];
}

export const isDeleting = ({ metadata }: S3Object): boolean => metadata.deletionTimestamp !== undefined;
export const hasFinalizer = (kind: S3Kind, { metadata }: S3Object): boolean =>
  metadata.finalizers?.includes(kind.finalizer) ?? false;

export function secretOf(kind: S3Kind, spec: unknown, object: S3Object): (Ref & { namespace: string }) | undefined {
  const secret = kind.secretOf?.(spec, object);
  return secret && { name: secret.name, namespace: secret.namespace || (object.metadata.namespace ?? '') };
}

function referencesOf({ kind, object }: Listed, validation: Validation<unknown>): Reference[] {
  const from = { kind: kind.kind, namespace: object.metadata.namespace ?? '' };
  const secret = validation.is === 'valid' ? secretOf(kind, validation.spec, object) : undefined;
  return [
    { from, to: { group: GROUP, kind: 'Seaweed', ...seaweedOf(kind, object) } },
    ...(secret ? [{ from, to: { group: '', kind: 'Secret', ...secret } }] : []),
  ];
}

export function held(assessed: Assessed, problem: Problem): Assessed {
  return { ...assessed, referrer: { is: 'held', object: assessed.referrer.object }, problem };
}

/** An object that comes out as `live` may still lack its finalizer. */
export function assess({ kind, object }: Listed, permits: Permits): Assessed {
  const validation = validate(kind, object);
  const common = { kind, unknownFields: validation.is === 'valid' ? validation.unknownFields : [] };
  const refused = (is: 'held' | 'denied', problem: Problem): Assessed => ({
    ...common,
    referrer: { is, object },
    problem,
  });

  const denied = referencesOf({ kind, object }, validation).find((reference) => !permits(reference));
  if (denied) return refused('denied', { is: 'pending', reason: GRANT_MISSING, message: denialOf(denied) });

  const policy = reclaimPolicy.safeParse(fieldOf(object, 'reclaimPolicy')).data ?? kind.defaultReclaimPolicy;
  const isMoved = hasMoved(kind, object);
  if (isDeleting(object)) {
    const spec = validation.is === 'valid' ? validation.spec : undefined;
    // The policy of a moved object is about the Seaweed that it names now.
    return { ...common, referrer: { is: 'deleting', object, spec, reclaimPolicy: isMoved ? 'Retain' : policy } };
  }
  if (validation.is === 'invalid') {
    return refused('held', { is: 'failed', reason: 'InvalidSpec', message: validation.problems.join('; ') });
  }
  if (isMoved) {
    const message = `spec.${kind.referenceField}: the data is in the Seaweed ${keyOf(seaweedOf(kind, object))}, and cannot be moved. Undo the change, or create another ${kind.kind}`;
    return refused('held', { is: 'failed', reason: 'ClusterRefChanged', message });
  }
  return { ...common, referrer: { is: 'live', object, spec: validation.spec, reclaimPolicy: policy } };
}

/** Holds the new objects that exceed the limit. Those that are in use already stay so. */
export function withinLimit(all: readonly Assessed[]): Assessed[] {
  const counts = new Map<S3Kind, number>();
  return all.map((assessed) => {
    const { kind, referrer } = assessed;
    if (referrer.is !== 'live') return assessed;
    const count = (counts.get(kind) ?? 0) + 1;
    counts.set(kind, count);
    if (count <= MAX_OBJECTS_PER_KIND || hasFinalizer(kind, referrer.object)) return assessed;
    const message = `At most ${MAX_OBJECTS_PER_KIND} objects of the kind ${kind.kind} can refer to one Seaweed`;
    return held(assessed, { is: 'failed', reason: 'TooManyObjects', message });
  });
}

/** The metadata that a live object lacks and must have before anything is created for it. */
export function protectionOf(kind: S3Kind, object: S3Object): Record<string, unknown> | undefined {
  const needsBinding = kind.holdsData && !boundSeaweedOf(kind, object);
  if (hasFinalizer(kind, object) && !needsBinding) return undefined;
  return {
    finalizers: [...new Set([...(object.metadata.finalizers ?? []), kind.finalizer])],
    ...(needsBinding && { annotations: { [BINDING]: bindingOf(object, seaweedOf(kind, object)) } }),
  };
}
