import type { WebSocket } from 'ws';
import { queryPath } from '../../adapters/kubernetes/paths.js';
import { pageSchema } from '../../adapters/kubernetes/reading.js';
import { watchEventIn } from '../../adapters/kubernetes/replies.js';
import { hasCode, ignoring, type Query } from '../../kube/api.js';
import { accessTo } from '../../resources/identity.js';
import { toJson } from '../../resources/json.js';
import { isDnsLabel } from '../../resources/marks.js';
import { pause } from '../../system/clock.js';
import { onAbort } from '../../system/signals.js';
import { queryOf } from '../address.js';
import type { Call, RawHandler } from '../contract.js';
import { HttpError, httpErrorOf, invalid } from '../errors.js';
import type { HubAccess } from '../hub-access.js';
import { Backlogs } from './backlogs.js';
import type { Catalog, StoredType } from './catalog.js';
import { blameSelector } from './listing.js';
import { allowOnly, single } from './query.js';
import { isObjectName, linked, resourceOf } from './resource.js';

const PROTOCOL = 'troupe.v1';
const PING_EVERY_MS = 5000;
const SILENT_PINGS = 12;
const LARGEST_CLIENT_FRAME = 4096;
const MOST = { perUser: 64, inAll: 1000 };
/** RFC 6455's codes, and its limit on a reason. */
const CLOSE = { refused: 1008, tryAgain: 1013, reasonBytes: 123 };

interface Feed {
  readonly type: StoredType;
  readonly selection: Query;
  /** The resource version after which events are due. */
  readonly from: string;
}

function close(socket: WebSocket, cause: unknown): void {
  const isExplained = cause instanceof HttpError || hasCode(cause, 403);
  const error = isExplained ? httpErrorOf(cause) : new HttpError('Unavailable', 'subscribe and list again');
  const reason = `${error.code}: ${error.message}`.replace(/[^ -~]/g, '?').slice(0, CLOSE.reasonBytes);
  socket.close(error.status === 401 || error.status === 403 ? CLOSE.refused : CLOSE.tryAgain, reason);
}

type Send = (name: string, data: object) => void;

function senderOn(socket: WebSocket, backlogs: Backlogs): Send {
  const isOpen = (): boolean => socket.readyState === socket.OPEN;
  // Answers to a client's pings queue up like any other frame.
  socket.on('ping', () => isOpen() && backlogs.check(socket)).once('close', () => backlogs.forget(socket));
  return (name, data) => {
    if (!isOpen()) return;
    socket.send(toJson({ name, data }));
    backlogs.check(socket);
  };
}

function keepAlive(socket: WebSocket, send: Send, signal: AbortSignal): void {
  let unanswered = 0;
  socket.on('pong', () => (unanswered = 0));
  const timer = setInterval(() => {
    if (++unanswered > SILENT_PINGS) socket.terminate();
    socket.ping();
    send('ping', {});
  }, PING_EVERY_MS);
  onAbort(signal, () => clearInterval(timer));
}

/** Changes over a WebSocket. Each type is a watch on the hub as the caller. If an event could be missed, it closes. */
export class Subscriptions implements RawHandler {
  readonly path = '/v1/subscribe';
  readonly #open = new Set<Call>();
  readonly #backlogs = new Backlogs();

  constructor(
    private readonly catalog: Catalog,
    private readonly hub: HubAccess,
  ) {}

  readonly upgrade: RawHandler['upgrade'] = async (call, request, raw, head) => {
    this.#count(call);
    const [feeds, { WebSocketServer }] = await Promise.all([this.#feedsFor(call), import('ws')]);
    const server = new WebSocketServer({
      noServer: true,
      maxPayload: LARGEST_CLIENT_FRAME,
      handleProtocols: (offered) => offered.has(PROTOCOL) && PROTOCOL,
    });
    server.handleUpgrade(request, raw, head, (socket) => {
      socket.on('error', () => socket.terminate());
      const send = senderOn(socket, this.#backlogs);
      onAbort(call.signal, () => close(socket, call.signal.reason));
      keepAlive(socket, send, call.signal);
      for (const feed of feeds) this.#follow(call, feed, send).catch((error: unknown) => close(socket, error));
    });
  };

  #count(call: Call): void {
    const own = [...this.#open].filter(({ caller }) => caller.user === call.caller.user);
    if (own.length >= MOST.perUser || this.#open.size >= MOST.inAll) {
      throw new HttpError(
        'TooManyRequests',
        `a replica takes ${MOST.perUser} subscriptions a user, and ${MOST.inAll} in all`,
      );
    }
    this.#open.add(call);
    onAbort(call.signal, () => this.#open.delete(call));
  }

  /** Types that are named must all be allowed. With none named, it is those that are. */
  async #typesFor(
    call: Call,
    named: readonly string[],
    where: { namespace?: string; name?: string },
  ): Promise<StoredType[]> {
    const types = [...new Set(named.map((name) => this.catalog.named(name)))].map((type) => {
      if (type.is === 'stored') return type;
      throw invalid('InvalidOption', 'resourceTypes', `${type.plural} cannot be subscribed to`);
    });
    const permitted = async (type: StoredType): Promise<StoredType[]> => {
      if (where.namespace !== undefined && !type.kind.namespaced) {
        if (named.length === 0) return [];
        throw invalid('InvalidOption', 'namespace', `${type.plural} have no namespace`);
      }
      try {
        for (const verb of ['watch', 'list']) await call.authorize(accessTo(type.kind, verb, where));
        return [type];
      } catch (error) {
        if (named.length === 0 && error instanceof HttpError && error.status === 403) return [];
        throw error;
      }
    };
    const allowed = (await Promise.all((named.length > 0 ? types : this.catalog.stored).map(permitted))).flat();
    if (allowed.length > 0) return allowed;
    throw new HttpError('PermissionDenied', `${call.caller.user} may not list and watch any type on the hub`);
  }

  /** The starting points are fixed before the socket opens, so a list that follows its opening leaves no gap. */
  async #feedsFor(call: Call): Promise<Feed[]> {
    const query = queryOf(call.url);
    allowOnly(query, 'resourceTypes', 'namespace', 'name', 'labelSelector');
    const [namespace, name, labelSelector] = ['namespace', 'name', 'labelSelector'].map((each) => single(query, each));
    if (!isDnsLabel(namespace ?? 'any')) throw invalid('InvalidFormat', 'namespace', 'it is not a valid name');
    if (!isObjectName(name ?? 'any')) throw invalid('InvalidFormat', 'name', 'it is not a valid name');
    const selection = { namespace, labelSelector, fieldSelector: name && `metadata.name=${name}` };
    const named = query.getAll('resourceTypes').flatMap((names) => names.split(','));
    const begin = async (type: StoredType): Promise<Feed[]> => {
      const path = queryPath(type.kind, selection, { limit: '1' });
      const listing = this.hub.send(call.caller, { method: 'GET', path }).catch(blameSelector);
      // An optional kind whose CRD is missing must not fail those who did not ask for it.
      const list = await (named.length === 0 ? listing.catch(ignoring(404)) : listing);
      return list === undefined ? [] : [{ type, selection, from: pageSchema.parse(list).metadata.resourceVersion }];
    };
    return (await Promise.all((await this.#typesFor(call, named, { namespace, name })).map(begin))).flat();
  }

  async #follow({ caller, base, signal }: Call, { type, selection, from }: Feed, send: Send): Promise<void> {
    let resourceVersion = from;
    while (!signal.aborted) {
      const path = queryPath(type.kind, selection, { watch: 'true', allowWatchBookmarks: 'true', resourceVersion });
      for await (const line of await this.hub.watch(caller, path)) {
        const { type: change, object } = watchEventIn(line);
        ({ resourceVersion } = object.metadata);
        if (change === 'BOOKMARK') continue;
        const name = change === 'DELETED' ? 'resource.remove' : 'resource.change';
        send(name, linked(base, type, resourceOf(type, object)));
      }
      await pause(1000, signal);
    }
  }
}
