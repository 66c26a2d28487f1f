import { z } from 'zod';
import type { RegisteredRoute } from '../app.js';
import { ERROR_CODES } from '../errors.js';
import type { Catalog, ResourceType, StoredType } from './catalog.js';
import { jsonSchemaOf, shapeOf } from './fields.js';
import { CASCADES } from './objects.js';
import { DEFAULT_LIMIT, GREATEST_LIMIT, MODIFIERS } from './query.js';

type Paths = Record<string, Record<string, unknown>>;

const TEXT = { type: 'string' };
const LINKS = { type: 'object', additionalProperties: TEXT, readOnly: true };

const ref = (name: string): object => ({ $ref: `#/components/schemas/${name}` });
const content = (schema: object): object => ({ 'application/json': { schema }, 'application/yaml': { schema } });
const inQuery = (name: string, description: string, schema: object = TEXT): object => ({
  name,
  in: 'query',
  description,
  schema,
});
const inPath = (name: string, description?: string): object => ({
  name,
  in: 'path',
  required: true,
  description,
  schema: TEXT,
});

const DRY_RUN = inQuery('dryRun', 'Checks everything and stores nothing.', { type: 'boolean' });
const NAMESPACE = inQuery(
  'namespace',
  'Needed for a body over 32 KiB, unless the caller may create in every namespace.',
);
const LISTING = [
  inQuery('sort', 'A field, as for a filter.', { ...TEXT, default: 'id' }),
  inQuery('order', 'The direction of the sort.', { ...TEXT, enum: ['asc', 'desc'] }),
  inQuery('limit', 'The size of a page.', { type: 'integer', default: DEFAULT_LIMIT, maximum: GREATEST_LIMIT }),
  inQuery('marker', 'From pagination.next.'),
  inQuery('fields', 'The only fields to send, with commas between them.'),
  inQuery('filters', `FIELD=VALUE, or FIELD_MODIFIER=VALUE with one of ${MODIFIERS.join(', ')}.`, {
    type: 'object',
    additionalProperties: TEXT,
  }),
];

const errorSchema = z.object({
  type: z.literal('error'),
  status: z.int(),
  code: z.enum(ERROR_CODES),
  message: z.string(),
  fieldName: z.string().optional(),
});
const pagination = z.object({
  limit: z.int(),
  total: z.int().optional(),
  partial: z.boolean(),
  first: z.string().optional(),
  next: z.string().optional(),
});

interface Operation {
  readonly parameters?: readonly object[];
  readonly takes?: object | undefined;
  readonly status?: number | '2XX';
  readonly gives?: object;
}

function operation(summary: string, { parameters, takes, status = 200, gives }: Operation): object {
  return {
    summary,
    parameters,
    requestBody: takes && { content: content(takes) },
    responses: {
      [status]: { description: 'Success', content: gives && content(gives) },
      default: { description: 'An error', content: content(ref('Error')) },
    },
  };
}

function actionsOf({ id, actions }: StoredType): object {
  const all = [...actions.values()];
  const described = all.map(({ name, description }) => `${name}: ${description}`).join('\n\n');
  const inputs = all.flatMap(({ name, input }) => (input ? [{ ...jsonSchemaOf(input), title: name }] : []));
  return operation(`Runs an action on a ${id}`, {
    parameters: [{ ...inQuery('action', described, { ...TEXT, enum: [...actions.keys()] }), required: true }],
    takes: inputs.length > 0 ? { anyOf: inputs } : undefined,
    status: '2XX',
  });
}

function pathsOf(type: ResourceType): Paths {
  const { id, plural } = type;
  const one = ref(id);
  const properties = { type: TEXT, resourceType: TEXT, links: LINKS, pagination: ref('Pagination') };
  const many = { type: 'object', properties: { ...properties, data: { type: 'array', items: one } } };
  const selector = type.is === 'stored' ? [inQuery('labelSelector', 'As for kubectl.')] : [];
  const form = type.is === 'stored' && type.kind.namespaced ? 'NAMESPACE:NAME' : undefined;
  const collection = { get: operation(`Lists ${plural}`, { parameters: [...LISTING, ...selector], gives: many }) };
  const resource = { parameters: [inPath('id', form)], get: operation(`Reads a ${id}`, { gives: one }) };
  if (type.is === 'computed') return { [`/v1/${plural}`]: collection, [`/v1/${plural}/{id}`]: resource };

  const writing = { parameters: [DRY_RUN], takes: one, gives: one };
  const deleting = [
    inQuery('cascade', 'As for kubectl.', { ...TEXT, enum: CASCADES.map((each) => each.toLowerCase()) }),
    inQuery('resourceVersion', 'Deletes only this version.'),
    DRY_RUN,
  ];
  const creating = { ...writing, parameters: [DRY_RUN, ...(type.kind.namespaced ? [NAMESPACE] : [])], status: 201 };
  return {
    [`/v1/${plural}`]: { ...collection, post: operation(`Creates a ${id}`, creating) },
    [`/v1/${plural}/{id}`]: {
      ...resource,
      put: operation(`Replaces the version of a ${id} that metadata.resourceVersion names`, writing),
      patch: operation(`Applies a JSON merge patch to a ${id}`, { ...writing, takes: { type: 'object' } }),
      delete: operation(`Deletes a ${id}`, { parameters: deleting, status: '2XX' }),
      ...(type.actions.size > 0 && { post: actionsOf(type) }),
    },
  };
}

function componentOf(type: ResourceType): object {
  const shape = shapeOf(type);
  return {
    ...shape,
    properties: { ...shape.properties, type: { ...TEXT, readOnly: true }, links: LINKS, actions: LINKS },
  };
}

export function openApiOf(base: string, { types }: Catalog, routes: readonly RegisteredRoute[]): object {
  const paths: Paths = Object.fromEntries(types.flatMap((type) => Object.entries(pathsOf(type))));
  for (const { route, open } of routes) {
    if (route.description === undefined) continue;
    const path = route.path.replace(/\*$/, ':rest').replace(/:(\w+)/g, '{$1}');
    const parameters = [...path.matchAll(/\{(\w+)\}/g)].map(([, name = '']) => inPath(name));
    const takes = route.input && jsonSchemaOf(route.input);
    const described = {
      ...operation(route.description, { parameters, takes, status: '2XX' }),
      ...(open && { security: [] }),
    };
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: described };
  }
  const schemas = Object.fromEntries(types.map((type) => [type.id, componentOf(type)]));
  return {
    openapi: '3.0.3',
    info: { title: 'Troupe', version: 'v1', description: 'Changes are also offered on a WebSocket, at /v1/subscribe.' },
    servers: [{ url: base }],
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      schemas: { ...schemas, Error: jsonSchemaOf(errorSchema), Pagination: jsonSchemaOf(pagination) },
    },
  };
}
