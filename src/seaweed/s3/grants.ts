import { z } from 'zod';
import { builtInKind, compileSelector, customKind, keyOf, labelSelector, type ObjectOf } from '../../index.js';
import { GROUP } from './schema.js';
import { parseSpec, unknownLimit } from './validate.js';

// A reference to another namespace is denied unless a ResourceReferenceGrant in that namespace permits it.

const MAX_ENTRIES = 16;
const ONE_SOURCE = 'needs either namespace or namespaceSelector';

// A grant has no status to report a fault in, so its CRD refuses what it can.
const source = z
  .object({
    group: z.string(),
    kind: z.string().min(1),
    namespace: z.string().min(1).optional(),
    namespaceSelector: labelSelector.optional(),
  })
  .refine(({ namespace, namespaceSelector }) => !namespace !== !namespaceSelector, ONE_SOURCE)
  .meta({
    'x-kubernetes-validations': [
      { rule: 'has(self.__namespace__) != has(self.namespaceSelector)', message: ONE_SOURCE },
    ],
  });
const target = z.object({ group: z.string(), kind: z.string().min(1), name: z.string().optional() });
const spec = z.object({ from: z.array(source).min(1).max(MAX_ENTRIES), to: z.array(target).min(1).max(MAX_ENTRIES) });

const definition = customKind({
  group: GROUP,
  versions: ['v1'],
  kind: 'ResourceReferenceGrant',
  plural: 'resourcereferencegrants',
  shortNames: ['refgrant'],
  namespaced: true,
  optional: true,
  description: 'Permits objects in other namespaces to refer to objects in this one.',
  body: { spec },
});

export const Grants = { ...definition, ...builtInKind(definition, { spec: z.unknown().optional() }) };
export type Grant = ObjectOf<typeof Grants>;

/** The object that refers is always of the group `seaweed.seaweedfs.com`. */
export interface Reference {
  readonly from: { readonly kind: string; readonly namespace: string };
  readonly to: { readonly group: string; readonly kind: string; readonly namespace: string; readonly name: string };
}

export type Permits = (reference: Reference) => boolean;

type Labels = Readonly<Record<string, string>>;

export interface Permission {
  readonly namespace: string | undefined;
  readonly from: readonly (z.infer<typeof source> & { readonly selects: (labels: Labels) => boolean })[];
  readonly to: readonly z.infer<typeof target>[];
}

type ReadGrant =
  { readonly is: 'valid'; readonly permission: Permission } | { readonly is: 'invalid'; readonly message: string };

/** A grant with any problem permits nothing, because the part that cannot be read may be the one that limits it. */
export function readGrant(grant: Grant): ReadGrant {
  const invalid = (problem: string): ReadGrant => ({
    is: 'invalid',
    message: `This grant permits nothing: ${problem}`,
  });
  const parsed = parseSpec(spec, grant.spec);
  const problems = parsed.is === 'valid' ? parsed.unknownFields.map(unknownLimit) : parsed.problems;
  if (parsed.is === 'invalid' || problems.length > 0) return invalid(problems.join('; '));
  try {
    const from = parsed.spec.from.map((each, i) => ({
      ...each,
      selects: compileSelector(each.namespaceSelector, `spec.from[${i}].namespaceSelector`),
    }));
    return { is: 'valid', permission: { namespace: grant.metadata.namespace, from, to: parsed.spec.to } };
  } catch (error) {
    return invalid(error instanceof Error ? error.message : String(error));
  }
}

export const selectsByLabel = ({ from }: Permission): boolean => from.some((each) => each.namespaceSelector);

/** `labels` are those of each namespace, by its name. */
export function permitsOf(permissions: readonly Permission[], labels: ReadonlyMap<string, Labels>): Permits {
  const isSource = ({ from }: Reference, source: Permission['from'][number]): boolean => {
    if (source.group !== GROUP || source.kind !== from.kind) return false;
    const own = labels.get(from.namespace);
    return source.namespaceSelector ? own !== undefined && source.selects(own) : source.namespace === from.namespace;
  };
  const isTarget = ({ to }: Reference, { group, kind, name }: Permission['to'][number]): boolean =>
    group === to.group && kind === to.kind && (!name || name === to.name);
  return (reference) =>
    reference.from.namespace === reference.to.namespace ||
    permissions.some(
      ({ namespace, from, to }) =>
        namespace === reference.to.namespace &&
        to.some((each) => isTarget(reference, each)) &&
        from.some((each) => isSource(reference, each)),
    );
}

export function denialOf({ from, to }: Reference): string {
  const grant = `from {group: ${GROUP}, kind: ${from.kind}, namespace: ${from.namespace}} to {group: ${to.group || '""'}, kind: ${to.kind}}`;
  return `The reference to the ${to.kind} ${keyOf(to)} is not permitted. It needs a ResourceReferenceGrant in the namespace ${to.namespace}, ${grant}`;
}
