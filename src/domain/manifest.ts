import { z } from 'zod';
import { stringMap } from '../resources/fields.js';
import { groupOf } from '../resources/kind.js';
import { keyOf, type Ref } from '../resources/meta.js';

/** A config cannot be pinned or rendered as it is. The message names the cause, and never quotes a value. */
export class RenderError extends Error {}

/** These become parts of a URL. Every other rule for names is the member's to enforce. */
const segment = z.string().regex(/^(?!\.\.?$)[^/%]*$/, 'it may not be "." or "..", nor contain "/" or "%"');

export const manifestSchema = z.looseObject({
  apiVersion: z.string().regex(/^([a-z0-9][-a-z0-9.]*\/)?[a-z0-9][-a-z0-9]*$/, 'it is not VERSION or GROUP/VERSION'),
  kind: z.string().min(1),
  metadata: z.looseObject({
    name: segment.min(1),
    namespace: segment.optional(),
    labels: stringMap.optional(),
    annotations: stringMap.optional(),
  }),
});

export type Manifest = z.infer<typeof manifestSchema>;

export interface TypeMeta {
  readonly apiVersion: string;
  readonly kind: string;
}

export type Identity = TypeMeta & Ref;

export function parsed<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const { data, error } = schema.safeParse(value);
  const [issue] = error?.issues ?? [];
  if (issue) throw new RenderError(`${what}: ${issue.path.join('.')}: ${issue.message}`);
  return data as T;
}

export function asManifest(value: unknown, index: number): Manifest {
  return parsed(manifestSchema, value, `manifests[${index}]`);
}

export function identityOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): Identity {
  return { apiVersion, kind, namespace, name };
}

/** Without whatever else is known of the object. */
export function plainIdentity({ apiVersion, kind, namespace, name }: Identity): Identity {
  return { apiVersion, kind, namespace, name };
}

export function annotated(manifest: Manifest, annotations: Readonly<Record<string, string>>): Manifest {
  const { metadata } = manifest;
  return { ...manifest, metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } } };
}

export function inNamespace(manifest: Manifest, namespace: string | undefined): Manifest {
  return { ...manifest, metadata: { ...manifest.metadata, namespace } };
}

/** The same for every API version of one object. */
export function idOf(identity: Identity): string {
  return `${groupOf(identity.apiVersion)}/${identity.kind} ${keyOf(identity)}`;
}

export const idOfManifest = (manifest: Manifest): string => idOf(identityOf(manifest));

export function describe(identity: Identity): string {
  return `${identity.kind} ${keyOf(identity)}`;
}

/** `Deployment.apps`, or just `Namespace` in the core group. */
export function groupKindOf({ apiVersion, kind }: TypeMeta): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

const secretData = z.looseObject({ data: stringMap.nullish(), stringData: stringMap.nullish() });

/** The server stores `stringData` as `data`, where Troupe would own nothing and so see no drift. */
export function withDataOnly(manifest: Manifest): Manifest {
  if (groupKindOf(manifest) !== 'Secret' || !manifest.stringData) return manifest;
  const { data, stringData } = parsed(secretData, manifest, describe(identityOf(manifest)));
  const encoded = Object.entries(stringData ?? {}).map(
    ([key, value]) => [key, Buffer.from(value).toString('base64')] as const,
  );
  return { ...manifest, stringData: undefined, data: { ...data, ...Object.fromEntries(encoded) } };
}

export const NAMESPACE = 'Namespace';
export const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';

/** For `.catch`: takes a `RenderError` as "nothing", and throws everything else. */
export function ignoringRenderErrors(error: unknown): undefined {
  if (error instanceof RenderError) return undefined;
  throw error;
}
