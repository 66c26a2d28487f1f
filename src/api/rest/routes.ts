import { accessTo } from '../../resources/identity.js';
import { LARGE_BODY, SMALL_BODY } from '../bodies.js';
import type { BodyLimit, Call, Head, Input, Method } from '../contract.js';
import { HttpError, invalid } from '../errors.js';
import type { ApiRouter } from '../router.js';
import type { Catalog, StoredType } from './catalog.js';
import { Lists, viewed } from './listing.js';
import { Objects } from './objects.js';
import { allowOnly, single } from './query.js';
import { refIn, urlOf } from './resource.js';
import { schemasView } from './schemas.js';
import { Subscriptions } from './subscribe.js';

type Change =
  | { readonly is: 'create'; readonly type: StoredType }
  | { readonly is: 'act' | 'replace' | 'patch' | 'remove'; readonly type: StoredType; readonly id: string };

const VERBS = { act: 'get', replace: 'update', patch: 'patch', remove: 'delete' } as const;

const NAMESPACE_UNKNOWN: BodyLimit = {
  ...SMALL_BODY,
  remedy: 'a larger one is read only once you are known to have the right to create it, so add ?namespace=NAME',
};

/** Asks the hub before a body is read, so that one who may not make a change cannot make the replica parse for them. */
async function authorizeChange(call: Call & Head, change: Change): Promise<BodyLimit> {
  const { kind } = change.type;
  if (change.is !== 'create') {
    if (change.is === 'act') call.note({ action: call.query.get('action') ?? undefined });
    const ref = refIn(kind, change.id);
    await call.authorize(accessTo(kind, VERBS[change.is], ref));
    // An action is authorized by its own writes, so until then its caller may be no more than a reader.
    if (change.is === 'act') return (await call.may(accessTo(kind, 'patch', ref))) ? LARGE_BODY : SMALL_BODY;
    return change.is === 'remove' ? SMALL_BODY : LARGE_BODY;
  }
  const namespace = kind.namespaced ? single(call.query, 'namespace') : undefined;
  const access = accessTo(kind, 'create', { namespace });
  if (kind.namespaced && namespace === undefined) return (await call.may(access)) ? LARGE_BODY : NAMESPACE_UNKNOWN;
  await call.authorize(access);
  return LARGE_BODY;
}

function notAllowed(allow: string): HttpError {
  return new HttpError('MethodNotAllowed', `this path takes only ${allow}`, { headers: { allow } });
}

function root(base: string, { types }: Catalog): object {
  const collections = Object.fromEntries(types.map((type) => [type.plural, urlOf(base, type)]));
  const others = { openapi: `${base}/v1/openapi.json`, subscribe: `${base}/v1/subscribe`, whoami: `${base}/v1/whoami` };
  return { type: 'apiRoot', id: 'v1', links: { self: `${base}/v1`, ...others, ...collections } };
}

/** `/v1`, for whatever types the router's catalog has by the time of a request. */
export function serveRest(router: ApiRouter): void {
  const { catalog, hub } = router;
  const [lists, objects] = [new Lists(hub), new Objects(hub)];

  async function read(call: Call & Input): Promise<object> {
    const [type, id] = [catalog.named(call.params.plural), call.params['*']];
    if (!id) return type.is === 'stored' ? lists.stored(call, type) : lists.computed(call, type);
    allowOnly(call.query);
    if (type.is === 'stored') return objects.read(call, type, id);
    const item = (await type.list(call)).find((each) => each.id === id);
    if (!item) throw new HttpError('NotFound', `there is no ${type.id} ${JSON.stringify(id)}`);
    return viewed(call.base, type, item);
  }

  /** The change that a request asks for. That is known before its body is read. */
  function changeOf(method: Exclude<Method, 'GET'>, { params, query }: Head): Change {
    const [type, id] = [catalog.named(params.plural), params['*']];
    if (type.is === 'computed') throw notAllowed('GET');
    if (id) {
      return { is: ({ POST: 'act', PUT: 'replace', PATCH: 'patch', DELETE: 'remove' } as const)[method], type, id };
    }
    if (method !== 'POST') throw notAllowed('GET, POST');
    if (query.has('action')) throw invalid('InvalidAction', 'action', 'an action needs the id of an object');
    return { is: 'create', type };
  }

  for (const path of ['/v1/:plural', '/v1/:plural/*']) {
    router.route({ method: 'GET', path, handle: read });
    for (const method of ['POST', 'PUT', 'PATCH', 'DELETE'] as const) {
      router.route({
        method,
        path,
        beforeBody: (call) => authorizeChange(call, changeOf(method, call)),
        handle(call) {
          const change = changeOf(method, call);
          return change.is === 'create'
            ? objects.create(call, change.type)
            : objects[change.is](call, change.type, change.id);
        },
      });
    }
  }
  for (const path of ['/v1', '/v1/']) router.route({ method: 'GET', path, handle: ({ base }) => root(base, catalog) });
  let document: Promise<object> | undefined;
  router.route({
    method: 'GET',
    path: '/v1/openapi.json',
    async handle({ base }) {
      document ??= import('./openapi.js').then(({ openApiOf }) => openApiOf(catalog, router.routes));
      return { ...(await document), servers: [{ url: base }] };
    },
  });
  router.view(schemasView(router));
  router.mount(new Subscriptions(catalog, hub), { audited: false });
}
