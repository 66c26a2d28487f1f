import { z } from 'zod';
import type { View } from '../contract.js';
import type { ApiRouter } from '../router.js';
import type { ResourceType } from './catalog.js';
import { fieldNames, jsonSchemaOf, shapeOf } from './fields.js';
import { MODIFIERS } from './query.js';
import { urlOf } from './resource.js';

const texts = z.array(z.string());
const anything = z.looseObject({});

const item = z.object({
  id: z.string(),
  pluralName: z.string(),
  description: z.string().optional(),
  group: z.string().optional(),
  version: z.string().optional(),
  kind: z.string().optional(),
  namespaced: z.boolean(),
  collectionMethods: texts,
  resourceMethods: texts,
  resourceFields: anything.describe('A JSON Schema for each field.'),
  resourceActions: anything,
  collectionFilters: anything,
});

function schemaOf(base: string, type: ResourceType, router: ApiRouter): z.infer<typeof item> & { links: object } {
  const shape = shapeOf(type);
  const kind = type.is === 'stored' ? type.kind : undefined;
  const actions = type.is === 'stored' ? [...type.actions.values()] : [];
  // Routes can add methods to a computed type, such as those that make and revoke tokens.
  const added = (rest: string): string[] =>
    router.routes.flatMap(({ route }) =>
      new RegExp(`^/v1/${type.plural}${rest}$`).test(route.path) ? route.method : [],
    );
  return {
    ...{ id: type.id, pluralName: type.plural, description: shape.description },
    ...{ group: kind?.group, version: kind?.version, kind: kind?.kind, namespaced: kind?.namespaced ?? false },
    links: { collection: urlOf(base, type) },
    collectionMethods: ['GET', ...(kind ? ['POST'] : added(''))],
    resourceMethods: ['GET', ...(kind ? ['PUT', 'PATCH', 'DELETE'] : added('/:\\w+'))],
    resourceFields: shape.properties ?? {},
    resourceActions: Object.fromEntries(
      actions.map(({ name, description, input }) => [name, { description, input: input && jsonSchemaOf(input) }]),
    ),
    collectionFilters: Object.fromEntries(fieldNames(shape).map((name) => [name, { modifiers: MODIFIERS }])),
  };
}

/** Like the hub's own discovery, this is open to anyone who has signed in. */
export function schemasView(router: ApiRouter): View {
  return {
    id: 'schema',
    plural: 'schemas',
    description: 'The types that this API serves.',
    item,
    list: ({ base }) => Promise.resolve(router.catalog.types.map((type) => schemaOf(base, type, router))),
  };
}
