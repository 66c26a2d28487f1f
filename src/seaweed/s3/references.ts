import { z } from 'zod';
import { keyOf, readStored, type Ref } from '../../index.js';
import { type S3Kind, type S3Object, seaweedReference } from './schema.js';

// Which Seaweed an object belongs to. This reads the unchecked spec, because an invalid object belongs to one too.

/** On an object that holds data: the Seaweed that it was first used with. */
export const BINDING = 'troupe.dev/bound-to';
/** Stands for a reference that names nothing, so that the object has an actor to tell it so. No Seaweed has this name. */
const NO_NAME = '-';
const NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const NAMESPACE = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

export interface SeaweedRef extends Ref {
  readonly namespace: string;
}

const binding = z.object({
  version: z.literal(1),
  /** A copy of the object has another uid, and is not bound. */
  uid: z.string(),
  namespace: z.string().regex(NAMESPACE),
  name: z.string().regex(NAME),
});

export const bindingOf = ({ metadata: { uid } }: S3Object, { namespace, name }: SeaweedRef): string =>
  JSON.stringify({ version: 1, uid, namespace, name } satisfies z.infer<typeof binding>);

export const fieldOf = ({ spec }: Pick<S3Object, 'spec'>, field: string): unknown =>
  typeof spec === 'object' && spec !== null ? Reflect.get(spec, field) : undefined;

/** The Seaweed that the spec names, unless no Seaweed can have that name. */
export function namedSeaweedOf(kind: S3Kind, object: S3Object): SeaweedRef | undefined {
  const { data } = seaweedReference.safeParse(fieldOf(object, kind.referenceField));
  const namespace = data?.namespace || (object.metadata.namespace ?? '');
  return data && NAME.test(data.name) && NAMESPACE.test(namespace) ? { namespace, name: data.name } : undefined;
}

export function boundSeaweedOf(kind: S3Kind, { metadata }: S3Object): SeaweedRef | undefined {
  const stored = kind.holdsData ? readStored(binding, metadata.annotations?.[BINDING]) : undefined;
  return stored?.uid === metadata.uid ? { namespace: stored.namespace, name: stored.name } : undefined;
}

/** The Seaweed whose actor reconciles the object. */
export function seaweedOf(kind: S3Kind, object: S3Object): SeaweedRef {
  const { namespace = '' } = object.metadata;
  return boundSeaweedOf(kind, object) ?? namedSeaweedOf(kind, object) ?? { namespace, name: NO_NAME };
}

/** Whether the spec names another Seaweed than the one that has the object's data. */
export function hasMoved(kind: S3Kind, object: S3Object): boolean {
  const [bound, named] = [boundSeaweedOf(kind, object), namedSeaweedOf(kind, object)];
  return bound !== undefined && (!named || keyOf(bound) !== keyOf(named));
}
