import { z } from 'zod';
import { digestOf } from './hash.js';
import { type CustomKind, resourceNameOf } from './kind.js';
import { OWN_LABELS } from './marks.js';

/** Raise this with any change to a generated CRD. A replica never replaces a CRD with a higher number. */
export const CRD_REVISION = 7;
export const CRD_REVISION_ANNOTATION = 'troupe.dev/crd-revision';
/** Tells apart the schemas of library users' kinds, which change while the revision stays. */
export const CRD_DIGEST_ANNOTATION = 'troupe.dev/crd-digest';

/** Kubernetes accepts only "structural" schemas, a subset of what JSON Schema can say. */
function makeStructural(node: z.core.JSONSchema.BaseSchema): void {
  delete node.propertyNames;
  if (node.properties) delete node.additionalProperties;
  if (node['x-kubernetes-int-or-string']) {
    delete node.type;
    node.anyOf = [{ type: 'integer' }, { type: 'string' }];
  }
  if (node['x-kubernetes-embedded-resource']) {
    delete node.properties;
    delete node.required;
  }
}

export function crdOf(kind: CustomKind): {
  metadata: { name: string; labels: object; annotations: Record<string, string> };
  spec: object;
} {
  const body = z.toJSONSchema(z.object(kind.body), {
    target: 'openapi-3.0',
    override: ({ jsonSchema }) => makeStructural(jsonSchema),
  });
  const envelope = { apiVersion: { type: 'string' }, kind: { type: 'string' }, metadata: { type: 'object' } };
  const openAPIV3Schema = { ...body, description: kind.description, properties: { ...envelope, ...body.properties } };
  const spec = {
    group: kind.group,
    scope: kind.namespaced ? 'Namespaced' : 'Cluster',
    names: { kind: kind.kind, plural: kind.plural, singular: kind.kind.toLowerCase(), shortNames: kind.shortNames },
    versions: kind.versions.map((name) => ({
      name,
      served: true,
      storage: name === kind.versions[0],
      schema: { openAPIV3Schema },
      subresources: 'status' in kind.body ? { status: {} } : undefined,
      additionalPrinterColumns: kind.columns,
    })),
  };
  const annotations = { [CRD_REVISION_ANNOTATION]: String(CRD_REVISION), [CRD_DIGEST_ANNOTATION]: digestOf(spec) };
  return { metadata: { name: resourceNameOf(kind), labels: OWN_LABELS, annotations }, spec };
}
