import { once } from 'node:events';
import { bullQueuesOf } from '../../adapters/redis/bull-queues.js';
import { servedKind } from '../../operations/addon-controls.js';
import { type Access, accessTo } from '../../resources/identity.js';
import { Addons, Installs } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { Inspector } from '../../system/inspector.js';
import { packageFile } from '../../system/package-file.js';
import type { Backplane } from '../../system/ports.js';
import { type Call, type CallInfo, FileReply, type Input, Reply } from '../contract.js';
import { HttpError } from '../errors.js';
import { SAFE_HEADERS } from '../raw-handlers.js';
import { LIST_ACTORS } from '../rest/actors.js';
import type { ApiRouter } from '../router.js';
import { rightsOf } from './actions.js';
import { detailOf, holdOf, replicasOf, rolloutOf, throwRedisUnavailable } from './details.js';
import { FleetWatch, sharedWhileUsed } from './fleet-watch.js';
import { CONSOLE_HEADERS } from './headers.js';
import type { Viewer } from './wire.js';

const WEB = packageFile('dist/web');
const LINGER_MS = 60_000;
const TRACES_SHOWN = 100;

const EVERYTHING: Access = { verb: '*', group: '*', resource: '*' };
const LIST_TRACES: Access = { ...LIST_ACTORS, resource: 'traces' };
/** All viewers share one set of watches, so each must have the right to make them. */
const FOLLOW_FLEET: readonly Access[] = [ManagedClusters, Addons, Installs].flatMap((kind) =>
  ['list', 'watch'].map((verb) => accessTo(kind, verb)),
);

const redirect = (location: string): Reply => new Reply(302, undefined, { location });

function open(router: ApiRouter, path: string, handle: (info: CallInfo & Input) => unknown): void {
  router.openRoute({ method: 'GET', path, handle });
}

/** Without `access`, the handler has only the caller's own rights on the hub. */
function guarded(
  router: ApiRouter,
  path: string,
  access: Access | undefined,
  handle: (call: Call & Input) => unknown,
): void {
  router.route({
    method: 'GET',
    path,
    async handle(call) {
      if (access) await call.authorize(access);
      return handle(call);
    },
  });
}

function serveFleet(router: ApiRouter, signal: AbortSignal): void {
  const fleetWatchFor = sharedWhileUsed<FleetWatch>({ lingerMs: LINGER_MS, signal });
  router.mount(
    {
      path: '/console/api/fleet',
      async request(call, { method }, response) {
        if (method !== 'GET') throw new HttpError('MethodNotAllowed', 'use GET', { headers: { allow: 'GET' } });
        for (const access of FOLLOW_FLEET) await call.authorize(access);
        const kinds = { addons: await servedKind(call.hub, Addons), installs: await servedKind(call.hub, Installs) };
        const fleetWatch = fleetWatchFor(call.signal, (life) => new FleetWatch(router.hub.own, kinds, life));
        if (fleetWatch.isFull) throw new HttpError('TooManyRequests', 'too many consoles are open on this replica');
        // Without the last, nginx would hold the lines back.
        response.writeHead(200, { ...SAFE_HEADERS, 'content-type': 'application/x-ndjson', 'x-accel-buffering': 'no' });
        for await (const update of fleetWatch.updates(call.signal)) {
          if (!response.write(`${JSON.stringify(update)}\n`)) await once(response, 'drain', { signal: call.signal });
        }
        response.end();
      },
    },
    { audited: false },
  );
}

function serveDetails(router: ApiRouter, inspector: Inspector): void {
  guarded(router, '/console/api/detail', undefined, (call) =>
    detailOf(call, inspector, call.query.get('cluster') ?? '', call.query.get('addon') ?? undefined),
  );
  guarded(router, '/console/api/rollouts/:name', undefined, (call) => rolloutOf(call, inspector, call.params.name));
  guarded(router, '/console/api/rollouts/:name/rights', undefined, (call) => rightsOf(call, call.params.name));
  guarded(router, '/console/api/holds/:name', undefined, (call) => holdOf(call, call.params.name));
  guarded(router, '/console/api/replicas', LIST_ACTORS, () => replicasOf(inspector).catch(throwRedisUnavailable));
  guarded(router, '/console/api/traces', LIST_TRACES, ({ query }) =>
    inspector
      .traces({ about: query.get('about') ?? undefined, failedOnly: query.has('failed'), limit: TRACES_SHOWN })
      .catch(throwRedisUnavailable),
  );
  guarded(router, '/console/api/traces/:id', LIST_TRACES, async ({ params: { id = '' }, query }) => {
    const trace = await inspector.trace(id, query.get('about') ?? undefined).catch(throwRedisUnavailable);
    if (!trace) throw new HttpError('NotFound', 'this trace is not among those that are kept');
    return trace;
  });
}

/** Its page and files hold no data, and a browser cannot send a token for them. */
function serveBullBoard(router: ApiRouter, backplane: Backplane): void {
  const load = (): Promise<typeof import('./bull-board.js')> => import('./bull-board.js');
  open(router, '/console/queues/', async () => (await load()).page());
  open(router, '/console/queues/static/*', async ({ params }) => (await load()).asset(params['*'] ?? ''));
  open(router, '/console/queues/*', ({ base }) => redirect(`${base}/console/#/queues`));
  guarded(router, '/console/queues/api/*', EVERYTHING, async (call) =>
    (await load()).answer(call, await bullQueuesOf(backplane).catch(throwRedisUnavailable)),
  );
}

/** Adds the console at `/console/`. It only reads: its buttons call the actions of `/v1`. */
export function serveConsole(router: ApiRouter, backplane: Backplane, signal: AbortSignal): void {
  for (const path of ['/', '/console']) open(router, path, ({ base }) => redirect(`${base}/console/`));
  open(router, '/console/', () => new FileReply(WEB, 'index.html', CONSOLE_HEADERS));
  open(router, '/console/:file', ({ params }) => new FileReply(WEB, params.file ?? '', CONSOLE_HEADERS));
  guarded(router, '/console/api/viewer', undefined, async (call): Promise<Viewer> => ({
    user: call.caller.user,
    isAdministrator: await call.may(EVERYTHING),
    hasQueues: 'bullQueues' in backplane,
  }));
  serveFleet(router, signal);
  serveDetails(router, new Inspector(backplane));
  serveBullBoard(router, backplane);
}
