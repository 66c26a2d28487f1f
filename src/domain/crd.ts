import { z } from 'zod';
import { CRD, groupKindOf, type Manifest } from './manifest.js';

const definition = z.object({
  spec: z.object({
    group: z.string(),
    scope: z.string().optional(),
    names: z.object({ kind: z.string(), plural: z.string().optional() }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean().optional() })).catch([]),
  }),
});

type Definition = z.infer<typeof definition>['spec'];

export const definitionOf = (crd: unknown): Definition | undefined => definition.safeParse(crd).data?.spec;

export function definitionsIn(manifests: readonly Manifest[]): Definition[] {
  return manifests.flatMap((each) => (groupKindOf(each) === CRD && definitionOf(each)) || []);
}

/** The kinds that the CRDs among the manifests define, in the form of `groupKindOf`. */
export function kindsDefinedBy(manifests: readonly Manifest[]): Set<string> {
  return new Set(definitionsIn(manifests).map(({ group, names }) => `${names.kind}.${group}`));
}
