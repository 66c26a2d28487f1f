import { z } from 'zod';
import { type OwnerReference, type Stored, storedObject } from './meta.js';

export interface KindName {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

/** A kind of Kubernetes object at one API version, with the schema that reads are checked against. */
export interface Kind<T extends Stored = Stored> extends KindName {
  readonly schema: z.ZodType<T>;
  /** Asks the server to leave out everything but the metadata. */
  readonly metadataOnly?: boolean;
  /** Keeps `metadata.managedFields`, which is otherwise dropped on arrival. */
  readonly withFieldOwners?: boolean;
}

export interface Column {
  readonly name: string;
  readonly type: 'string' | 'integer' | 'boolean' | 'date';
  readonly jsonPath: string;
  /** Above zero, kubectl shows it only with `-o wide`. */
  readonly priority?: number;
}

interface CustomKindSpec<B extends z.ZodRawShape> extends Omit<KindName, 'version'> {
  /** Newest first. All of them have the same fields, so no conversion is needed. */
  readonly versions: readonly [string, ...string[]];
  readonly description: string;
  readonly shortNames?: readonly string[];
  readonly columns?: readonly Column[];
  /** A server starts even if the hub does not serve it, as when Troupe may not install its CRD. */
  readonly optional?: boolean;
  readonly body: B;
}

/** A kind for which Troupe can install the CRD. */
export type CustomKind<T extends Stored = Stored> = Kind<T> & CustomKindSpec<z.ZodRawShape>;

export type ObjectOf<K> = K extends Kind<infer T> ? T : never;
type WithBody<B extends z.ZodRawShape> = Stored & z.infer<z.ZodObject<B>>;

function schemaWith<B extends z.ZodRawShape>(body: B): z.ZodType<WithBody<B>> {
  return storedObject.extend(body) as z.ZodType as z.ZodType<WithBody<B>>;
}

/** The name of a namespaced kind whose plural is regular. */
export function kindNamed(group: string, kind: string, version = 'v1'): KindName {
  return { group, version, kind, plural: `${kind.toLowerCase()}s`, namespaced: true };
}

export const clusterScoped = (kind: KindName): KindName => ({ ...kind, namespaced: false });

export function builtInKind<B extends z.ZodRawShape>(name: KindName, body: B): Kind<WithBody<B>> {
  return { ...name, schema: schemaWith(body) };
}

export function customKind<B extends z.ZodRawShape>(spec: CustomKindSpec<B>): CustomKind<WithBody<B>> {
  return { ...spec, version: spec.versions[0], schema: schemaWith(spec.body) };
}

export function metadataOf(kind: KindName): Kind {
  return { ...kind, schema: storedObject, metadataOnly: true };
}

export function apiVersionOf({ group, version }: Pick<KindName, 'group' | 'version'>): string {
  return group ? `${group}/${version}` : version;
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** The name of the kind's CRD, such as `placements.cluster.open-cluster-management.io`. */
export function resourceNameOf({ group, plural }: KindName): string {
  return group ? `${plural}.${group}` : plural;
}

export function controllerReference(kind: KindName, { metadata: { name, uid } }: Stored): OwnerReference {
  return { apiVersion: apiVersionOf(kind), kind: kind.kind, name, uid, controller: true, blockOwnerDeletion: true };
}

/** The object's owners with this one as their controller, or nothing if it already is. */
export function ownersWith(object: Stored, controller: OwnerReference): OwnerReference[] | undefined {
  const owners = object.metadata.ownerReferences ?? [];
  if (owners.some((owner) => owner.controller && owner.uid === controller.uid)) return undefined;
  // A controller of another kind is someone else's claim, and an object can have only one.
  if (owners.some((owner) => owner.controller && owner.kind !== controller.kind)) return undefined;
  return [...owners.filter((owner) => owner.kind !== controller.kind), controller];
}

export const AGE: Column = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

export function conditionColumn(name: string, type: string, field = 'status'): Column {
  const jsonPath = `.status.conditions[?(@.type=="${type}")].${field}`;
  return { name, type: 'string', jsonPath, ...(field === 'message' && { priority: 1 }) };
}
