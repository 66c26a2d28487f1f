import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import type { Profile } from '../adapters/kubernetes/kubeconfig.js';
import type { CustomKind } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import { systemClock } from '../system/clock.js';
import { childOf } from '../system/signals.js';
import { clientOf, isBelow, type Location, pathOf } from './address.js';
import type { App, Routed } from './app.js';
import type { Action, ApiSetup, Call, Mount, Route, View, Visit } from './contract.js';
import type { HttpError } from './errors.js';
import { HubAccess } from './hub-access.js';
import { Authenticator } from './identity/authenticator.js';
import { liftProtocolToken } from './identity/bearer.js';
import { type Mounted, refuse, serveRequest, serveUpgrade } from './mounts.js';
import { whenFirstInLine } from './pipelining.js';
import { type Desk, Reception } from './reception.js';
import { Catalog } from './rest/catalog.js';
import { Turns } from './turns.js';

export interface DoorOptions extends Location {
  /** The door makes a connection of its own to the hub. */
  readonly profile: Profile;
  /** The kinds that `/v1` serves. */
  readonly kinds: readonly CustomKind[];
  readonly observeOnly: boolean;
  readonly log: Logger;
}

const ROUTE_PATH = /^(\/|(\/(:\w+|[\w.~-]+))+\/?|(\/(:\w+|[\w.~-]+))*\/\*)$/;

/** Everything that is served over HTTP, bar health and metrics. Routes are added before the first request. */
export class FrontDoor implements ApiSetup {
  readonly hub: HubAccess;
  readonly catalog: Catalog;
  readonly #closing = childOf();
  readonly #desk: Desk;
  readonly #turns = new Turns(systemClock);
  readonly #routes = new Map<string, Routed>();
  readonly #mounts: Mounted[] = [];
  #app: Promise<App> | undefined;

  constructor({ profile, kinds, observeOnly, log, publicUrl, prefix }: DoorOptions) {
    const { signal } = this.#closing;
    this.catalog = new Catalog(kinds);
    this.hub = new HubAccess(profile, signal, observeOnly);
    this.#desk = {
      ...{ hub: this.hub, log, signal, publicUrl, prefix: prefix?.replace(/\/+$/, '') },
      authenticator: new Authenticator(this.hub.own, systemClock),
      // A quieter log is still audited.
      auditLog: log.child({}, { level: log.level === 'silent' ? 'silent' : 'info' }),
    };
  }

  readonly handle = (request: IncomingMessage, response: ServerResponse): void => {
    whenFirstInLine(response, () => this.#serve(request, response));
  };

  readonly upgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
    if (socket.destroyed) return;
    liftProtocolToken(request);
    const reception = new Reception(request, this.#desk);
    void serveUpgrade(this.#mountAt(reception.visit.url), reception, { request, socket, head });
  };

  route(route: Route): void {
    const admits = (): boolean => route.admitsScoped ?? false;
    const enter = async (reception: Reception): Promise<Call> => {
      const call = await reception.admit(admits, { audited: route.method !== 'GET' });
      await this.#turns.take(call.caller.user, reception.visit.signal);
      call.signal.throwIfAborted();
      return call;
    };
    this.#add({ route, enter });
  }

  openRoute(route: Route<Visit>): void {
    this.#add({ route, open: true, enter: ({ visit }) => Promise.resolve(visit) });
  }

  action<T extends Stored, I = unknown>(action: Action<T, I>): void {
    this.catalog.addAction(action);
  }

  view(view: View): void {
    this.catalog.addView(view);
  }

  mount(mount: Mount, { audited = true } = {}): void {
    const enter = (reception: Reception): Promise<Call> =>
      reception.admit((cluster) => mount.clusterOf?.(reception.visit.url) === cluster, { audited });
    this.#mounts.push({ mount, enter });
  }

  /** For what is public, or has credentials of its own. */
  openMount(mount: Mount<Visit>): void {
    this.#mounts.push({ mount, enter: ({ visit }) => Promise.resolve(visit) });
  }

  /** Counts a wrong credential of an open mount's own against the client. Gives the 401 or 429 to throw. */
  failedAttempt(request: IncomingMessage): HttpError {
    return this.#desk.authenticator.fail(clientOf(request.socket.remoteAddress));
  }

  get routes(): Routed[] {
    return [...this.#routes.values()];
  }

  /** Ends every request and stream. */
  close(): void {
    this.#closing.abort();
    this.hub.close();
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    const reception = new Reception(request, this.#desk);
    response.once('close', () => reception.close(response.headersSent ? response.statusCode : 0));
    const mounted = this.#mountAt(reception.visit.url);
    if (mounted) return void serveRequest(mounted, reception, response);
    // Fastify is loaded by the first request that needs it, so a replica that nobody calls stays small.
    this.#app ??= import('./app.js').then(({ buildApp }) => buildApp(this.routes));
    this.#app
      .then((app) => app(reception, response))
      .catch((error: unknown) => refuse(response, reception.explain(error)));
  }

  #add<V extends Visit>(routed: Routed<V>): void {
    if (this.#app) throw new Error('routes cannot be added once the API has served a request');
    const { method, path } = routed.route;
    if (!ROUTE_PATH.test(path)) throw new Error(`the route ${JSON.stringify(path)} is not a path such as /v1/a/:name`);
    const key = `${method} ${path.replace(/:\w+/g, ':')}`;
    if (this.#routes.has(key) || this.#mountAt(path)) throw new Error(`the route ${method} ${path} is taken`);
    this.#routes.set(key, routed);
  }

  #mountAt(url: string): Mounted | undefined {
    const path = pathOf(url);
    return this.#mounts.find(({ mount }) => isBelow(path, mount.path));
  }
}
