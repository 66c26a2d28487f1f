import swagger from '@fastify/swagger';
import Fastify from 'fastify';
import { z } from 'zod';
import type { RegisteredRoute } from '../app.js';
import type { Method } from '../contract.js';
import { ERROR_CODES } from '../errors.js';
import type { Catalog, ResourceType, StoredType } from './catalog.js';
import { jsonSchemaOf, shapeOf } from './fields.js';
import { CASCADES } from './objects.js';
import { DEFAULT_LIMIT, GREATEST_LIMIT, MODIFIERS } from './query.js';

const TEXT = { type: 'string' };
const LINKS = { type: 'object', additionalProperties: TEXT, readOnly: true };
const FORMATS = ['application/json', 'application/yaml'];

const ref = (name: string): object => ({ $ref: `${name}#` });
const objectOf = (properties: object, required?: string[]): object => ({ type: 'object', properties, required });
const text = (description?: string, more?: object): object => ({ ...TEXT, description, ...more });

const dryRun = { type: 'boolean', description: 'Checks everything and stores nothing.' };
const namespace = text('Needed for a body over 32 KiB, unless the caller may create in every namespace.');
const LISTING = {
  sort: text('A field, as for a filter.', { default: 'id' }),
  order: text('The direction of the sort.', { enum: ['asc', 'desc'] }),
  limit: { type: 'integer', description: 'The size of a page.', default: DEFAULT_LIMIT, maximum: GREATEST_LIMIT },
  marker: text('From pagination.next.'),
  fields: text('The only fields to send, with commas between them.'),
  filters: text(`FIELD=VALUE, or FIELD_MODIFIER=VALUE with one of ${MODIFIERS.join(', ')}.`, {
    type: 'object',
    additionalProperties: TEXT,
  }),
};
const DELETING = {
  cascade: text('As for kubectl.', { enum: CASCADES.map((each) => each.toLowerCase()) }),
  resourceVersion: text('Deletes only this version.'),
  dryRun,
};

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

/** What Fastify's route schemas say, with the reply on success in place of `response`. */
interface Operation {
  readonly summary: string;
  readonly params?: object;
  readonly querystring?: object;
  readonly body?: object | undefined;
  readonly security?: [] | undefined;
  readonly reply?: Readonly<Record<string, object>>;
}

type Describe = (method: Method, url: string, operation: Operation) => void;

function actionsOf({ id, actions }: StoredType): Operation {
  const all = [...actions.values()];
  const action = text(all.map(({ name, description }) => `${name}: ${description}`).join('\n\n'), {
    enum: [...actions.keys()],
  });
  const anyOf = all.flatMap(({ name, input }) => (input ? [{ ...jsonSchemaOf(input), title: name }] : []));
  return {
    summary: `Runs an action on a ${id}`,
    querystring: objectOf({ action }, ['action']),
    body: anyOf.length > 0 ? { anyOf } : undefined,
  };
}

function describeType(type: ResourceType, describe: Describe): void {
  const { id, plural } = type;
  const [all, one, kind] = [`/v1/${plural}`, ref(id), type.is === 'stored' ? type.kind : undefined];
  const params = objectOf({ id: text(kind?.namespaced ? 'NAMESPACE:NAME' : undefined) });
  const onItem = (method: Method, operation: Operation): void =>
    describe(method, `${all}/:id`, { params, ...operation });
  const many = objectOf({
    type: TEXT,
    resourceType: TEXT,
    links: LINKS,
    pagination: ref('Pagination'),
    data: { type: 'array', items: one },
  });
  const listing = objectOf({ ...LISTING, ...(kind && { labelSelector: text('As for kubectl.') }) });
  describe('GET', all, { summary: `Lists ${plural}`, querystring: listing, reply: { 200: many } });
  onItem('GET', { summary: `Reads a ${id}`, reply: { 200: one } });
  if (type.is === 'computed') return;

  const creating = objectOf({ dryRun, ...(type.kind.namespaced && { namespace }) });
  describe('POST', all, { summary: `Creates a ${id}`, querystring: creating, body: one, reply: { 201: one } });
  const writing = { querystring: objectOf({ dryRun }), body: one, reply: { 200: one } };
  onItem('PUT', { ...writing, summary: `Replaces the version of a ${id} that metadata.resourceVersion names` });
  onItem('PATCH', { ...writing, summary: `Applies a JSON merge patch to a ${id}`, body: { type: 'object' } });
  onItem('DELETE', { summary: `Deletes a ${id}`, querystring: objectOf(DELETING) });
  if (type.actions.size > 0) onItem('POST', actionsOf(type));
}

/**
 * The API serves every type with the same few routes. So the document comes from a Fastify of its own, which has a
 * route for each type and serves nothing.
 */
export async function openApiOf({ types }: Catalog, routes: readonly RegisteredRoute[]): Promise<object> {
  const app = Fastify()
    .setValidatorCompiler(() => () => true)
    .setSerializerCompiler(() => String);
  await app.register(swagger, {
    openapi: {
      info: {
        title: 'Troupe',
        version: 'v1',
        description: 'Changes are also offered on a WebSocket, at /v1/subscribe.',
      },
      security: [{ token: [] }],
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
    refResolver: { buildLocalReference: ({ $id }) => $id as string },
  });
  const describe: Describe = (method, url, { reply = { '2xx': { type: 'null' } }, body, ...rest }) => {
    const response = { ...reply, default: ref('Error') };
    const schema = { ...rest, ...(body && { body }), response, consumes: FORMATS, produces: FORMATS };
    app.route({ method, url, schema, handler: () => undefined });
  };
  app
    .addSchema({ ...jsonSchemaOf(errorSchema), $id: 'Error' })
    .addSchema({ ...jsonSchemaOf(pagination), $id: 'Pagination' });
  for (const type of types) {
    const shape = shapeOf(type);
    const properties = { ...shape.properties, type: { ...TEXT, readOnly: true }, links: LINKS, actions: LINKS };
    app.addSchema({ ...shape, properties, $id: type.id });
    describeType(type, describe);
  }
  for (const { route, open } of routes) {
    const { method, path, description: summary, input } = route;
    const url = path.replace(/\*$/, ':rest');
    if (summary === undefined || app.hasRoute({ method, url })) continue;
    describe(method, url, {
      summary,
      body: input && method !== 'GET' ? jsonSchemaOf(input) : undefined,
      security: open ? [] : undefined,
    });
  }
  await app.ready();
  return app.swagger();
}
