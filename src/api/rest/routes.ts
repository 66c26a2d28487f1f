import type { Call, Head, Input, Method } from '../contract.js';
import type { FrontDoor } from '../door.js';
import { HttpError, invalid } from '../errors.js';
import type { Catalog } from './catalog.js';
import { authorizeChange, type Change } from './changes.js';
import { Lists, viewed } from './listing.js';
import { Objects } from './objects.js';
import { allowOnly } from './query.js';
import { urlOf } from './resource.js';
import { schemasView } from './schemas.js';
import { Subscriptions } from './subscribe.js';

type Request = Call & Input;

function notAllowed(allow: string): HttpError {
  return new HttpError('MethodNotAllowed', `this path takes only ${allow}`, { headers: { allow } });
}

function root(base: string, { types }: Catalog): object {
  const collections = Object.fromEntries(types.map((type) => [type.plural, urlOf(base, type)]));
  const others = { openapi: `${base}/v1/openapi.json`, subscribe: `${base}/v1/subscribe`, whoami: `${base}/v1/whoami` };
  return { type: 'apiRoot', id: 'v1', links: { self: `${base}/v1`, ...others, ...collections } };
}

/** `/v1`, for whatever types the router's catalog has by the time of a request. */
export function serveRest(router: FrontDoor): void {
  const { catalog, hub } = router;
  const [lists, objects] = [new Lists(hub), new Objects(hub)];

  async function read(call: Request): Promise<object> {
    const [type, id] = [catalog.named(call.params.plural), call.params['*']];
    if (type.is === 'stored') return id ? objects.get(call, type, id) : lists.stored(call, type);
    if (!id) return lists.computed(call, type);
    allowOnly(call.query);
    const item = (await type.view.list(call)).find((each) => each.id === id);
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
  router.view(
    schemasView(catalog, (path) => router.routes.flatMap(({ route }) => (path.test(route.path) ? route.method : []))),
  );
  router.mount(new Subscriptions(catalog, hub), { audited: false });
}
