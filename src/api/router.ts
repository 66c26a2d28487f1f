import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import type { Profile } from '../adapters/kubernetes/kubeconfig.js';
import type { CustomKind } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import { systemClock } from '../system/clock.js';
import { childOf } from '../system/signals.js';
import { clientOf, isBelow, type Location, pathOf } from './address.js';
import type { App, RegisteredRoute } from './app.js';
import type { Action, ApiSetup, Call, CallInfo, RawHandler, Route, View } from './contract.js';
import type { HttpError } from './errors.js';
import { FairSemaphore } from './fair-semaphore.js';
import { HubAccess } from './hub-access.js';
import { Authenticator } from './identity/authenticator.js';
import { liftProtocolToken } from './identity/bearer.js';
import { afterEarlierRequests } from './pipelining.js';
import { type MountedHandler, refuse, serveRequest, serveUpgrade } from './raw-handlers.js';
import { RequestContext, type RequestDependencies } from './request-context.js';
import { Catalog } from './rest/catalog.js';

export interface ApiRouterOptions extends Location {
  /** The router makes a connection of its own to the hub. */
  readonly profile: Profile;
  /** The kinds that `/v1` serves. */
  readonly kinds: readonly CustomKind[];
  readonly observeOnly: boolean;
  readonly log: Logger;
}

const ROUTE_PATH = /^(\/|(\/(:\w+|[\w.~-]+))+\/?|(\/(:\w+|[\w.~-]+))*\/\*)$/;

/** Everything that is served over HTTP, except health and metrics. Routes are added before the first request. */
export class ApiRouter implements ApiSetup {
  readonly hub: HubAccess;
  readonly catalog: Catalog;
  readonly #closing = childOf();
  readonly #dependencies: RequestDependencies;
  readonly #semaphore = new FairSemaphore(systemClock);
  readonly #routes = new Map<string, RegisteredRoute>();
  readonly #mounts: MountedHandler[] = [];
  #app: Promise<App> | undefined;

  constructor({ profile, kinds, observeOnly, log, publicUrl, prefix }: ApiRouterOptions) {
    const { signal } = this.#closing;
    this.catalog = new Catalog(kinds);
    this.hub = new HubAccess(profile, signal, observeOnly);
    this.#dependencies = {
      ...{ hub: this.hub, log, signal, publicUrl, prefix: prefix?.replace(/\/+$/, '') },
      authenticator: new Authenticator(this.hub.own, systemClock),
      // A quieter log is still audited.
      auditLog: log.child({}, { level: log.level === 'silent' ? 'silent' : 'info' }),
    };
  }

  readonly handle = (request: IncomingMessage, response: ServerResponse): void => {
    afterEarlierRequests(response, () => this.#serve(request, response));
  };

  readonly upgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
    if (socket.destroyed) return;
    liftProtocolToken(request);
    const context = new RequestContext(request, this.#dependencies);
    void serveUpgrade(this.#mountAt(context.info.url), context, { request, socket, head });
  };

  route(route: Route): void {
    const allowsScope = (): boolean => route.admitsScoped ?? false;
    const authenticate = async (context: RequestContext): Promise<Call> => {
      const call = await context.authenticate(allowsScope, { audited: route.method !== 'GET' });
      await this.#semaphore.acquire(call.caller.user, context.info.signal);
      call.signal.throwIfAborted();
      return call;
    };
    this.#add({ route, authenticate });
  }

  openRoute(route: Route<CallInfo>): void {
    this.#add({ route, open: true, authenticate: ({ info }) => Promise.resolve(info) });
  }

  action<T extends Stored, I = unknown>(action: Action<T, I>): void {
    this.catalog.addAction(action);
  }

  view(view: View): void {
    this.catalog.addView(view);
  }

  mount(mount: RawHandler, { audited = true } = {}): void {
    const authenticate = (context: RequestContext): Promise<Call> =>
      context.authenticate((cluster) => mount.clusterOf?.(context.info.url) === cluster, { audited });
    this.#mounts.push({ mount, authenticate });
  }

  /** For what is public, or has credentials of its own. */
  openMount(mount: RawHandler<CallInfo>): void {
    this.#mounts.push({ mount, authenticate: ({ info }) => Promise.resolve(info) });
  }

  /** Counts a wrong credential of an open mount's own against the client. Gives the 401 or 429 to throw. */
  failedAttempt(request: IncomingMessage): HttpError {
    return this.#dependencies.authenticator.fail(clientOf(request.socket.remoteAddress));
  }

  get routes(): RegisteredRoute[] {
    return [...this.#routes.values()];
  }

  /** Ends every request and stream. */
  close(): void {
    this.#closing.abort();
    this.hub.close();
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    const context = new RequestContext(request, this.#dependencies);
    response.once('close', () => context.close(response.headersSent ? response.statusCode : 0));
    const mounted = this.#mountAt(context.info.url);
    if (mounted) return void serveRequest(mounted, context, response);
    // Fastify is loaded by the first request that needs it, so a replica that nobody calls stays small.
    this.#app ??= import('./app.js').then(({ buildApp }) => buildApp(this.routes));
    this.#app.then((app) => app(context, response)).catch((error: unknown) => refuse(response, context.explain(error)));
  }

  #add<V extends CallInfo>(registered: RegisteredRoute<V>): void {
    if (this.#app) throw new Error('routes cannot be added once the API has served a request');
    const { method, path } = registered.route;
    if (!ROUTE_PATH.test(path)) throw new Error(`the route ${JSON.stringify(path)} is not a path such as /v1/a/:name`);
    const key = `${method} ${path.replace(/:\w+/g, ':')}`;
    if (this.#routes.has(key) || this.#mountAt(path)) throw new Error(`the route ${method} ${path} is taken`);
    this.#routes.set(key, registered);
  }

  #mountAt(url: string): MountedHandler | undefined {
    const path = pathOf(url);
    return this.#mounts.find(({ mount }) => isBelow(path, mount.path));
  }
}
