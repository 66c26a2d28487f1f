import type { IncomingMessage, ServerResponse } from 'node:http';
import fastifyStatic from '@fastify/static';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { systemClock } from '../system/clock.js';
import { pathOf, queryOf } from './address.js';
import { Bodies, discardRest, LARGE_BODY } from './bodies.js';
import { type CallInfo, FileReply, type Head, Reply, type Route } from './contract.js';
import { HttpError } from './errors.js';
import { encode, formatFor } from './formats.js';
import { cutWith, SAFE_HEADERS } from './raw-handlers.js';
import type { RequestContext } from './request-context.js';

export interface RegisteredRoute<V extends CallInfo = CallInfo> {
  readonly route: Route<V>;
  readonly open?: boolean;
  authenticate(context: RequestContext): Promise<V>;
}

export type App = (context: RequestContext, response: ServerResponse) => void;

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;
const contexts = new WeakMap<IncomingMessage, RequestContext>();
const infos = new WeakMap<IncomingMessage, CallInfo>();
const fileRequests = new WeakSet<FastifyRequest>();

const noSuchFile = (): HttpError => new HttpError('NotFound', 'there is no such file');

function kept<T>(map: WeakMap<IncomingMessage, T>, request: IncomingMessage): T {
  const value = map.get(request);
  if (value === undefined) throw new Error('the request did not come through the router');
  return value;
}

/** The refusals of Fastify and its plugins, in this API's words. */
function translated(error: unknown, request: FastifyRequest): unknown {
  const code = error instanceof Error && 'code' in error ? String(error.code) : '';
  if (code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE') return new HttpError('UnsupportedMediaType', 'send JSON or YAML');
  const isClients = error instanceof Error && Number(Reflect.get(error, 'statusCode')) < 500;
  if (isClients && fileRequests.has(request)) return noSuchFile();
  return isClients && code.startsWith('FST_')
    ? new HttpError('BadRequest', 'the path or the framing of the request is malformed')
    : error;
}

function isReady(body: unknown): body is string | Uint8Array | undefined {
  return body === undefined || typeof body === 'string' || body instanceof Uint8Array;
}

async function encoded({ url, headers: { accept } }: FastifyRequest, { status, body, headers }: Reply): Promise<Reply> {
  const { type, content } = isReady(body)
    ? { type: 'text/plain; charset=utf-8', content: body }
    : await encode(body, formatFor(queryOf(url), accept));
  return new Reply(status, content, { ...(content !== undefined && { 'content-type': type }), ...headers });
}

function send(reply: FastifyReply, answer: Reply): FastifyReply {
  reply.code(answer.status).headers({ ...SAFE_HEADERS, ...answer.headers });
  if (!(answer instanceof FileReply)) return reply.send(answer.body);
  fileRequests.add(reply.request);
  return reply.sendFile(answer.name, answer.folder);
}

async function sendError(thrown: unknown, request: FastifyRequest, reply: FastifyReply): Promise<unknown> {
  const { status, body, headers } = kept(contexts, request.raw).explain(translated(thrown, request));
  discardRest(request.raw);
  return send(reply, await encoded(request, new Reply(status, body, headers)));
}

function addRoute(app: FastifyInstance, bodies: Bodies, registered: RegisteredRoute): void {
  const { route } = registered;
  app.route<{ Params: Head['params'] }>({
    method: route.method,
    url: route.path,
    // Before Fastify looks at the body's type, so that an unauthenticated client learns nothing.
    async onRequest({ raw }, reply) {
      const info = await registered.authenticate(kept(contexts, raw));
      cutWith(info.signal, reply.raw);
      infos.set(raw, info);
    },
    async handler(request, reply) {
      const { raw, params, headers } = request;
      const info = kept(infos, raw);
      const head = { ...info, params, headers, query: queryOf(info.url) };
      const transfer = { user: kept(contexts, raw).account, signal: info.signal };
      const answer = async (body: unknown): Promise<Reply> => {
        const result = await route.handle({ ...head, body });
        if (result instanceof FileReply) return result;
        return encoded(request, result instanceof Reply ? result : new Reply(result === undefined ? 204 : 200, result));
      };
      const limit = (await route.beforeBody?.(head)) ?? LARGE_BODY;
      // The reply to a change is never refused for want of room: the change has been made.
      if (route.method !== 'GET') return send(reply, await bodies.receive(raw, { ...transfer, limit }, answer));
      const answered = await answer(undefined);
      if (typeof answered.body === 'string') await bodies.reserve(reply.raw, transfer, answered.body.length);
      return send(reply, answered);
    },
  });
}

/** An unauthenticated client does not learn which paths exist. */
async function refuseUnrouted(app: FastifyInstance, { raw, url, method }: FastifyRequest): Promise<never> {
  await kept(contexts, raw).authenticate(() => false, { audited: !['GET', 'HEAD'].includes(method) });
  const allowed = METHODS.filter((each) => app.findRoute({ method: each, url: pathOf(url) }) as unknown);
  if (allowed.length === 0) throw new HttpError('NotFound', `there is nothing at ${pathOf(url)}: start at /v1`);
  throw new HttpError('MethodNotAllowed', `${method} is not allowed here`, { headers: { allow: allowed.join(', ') } });
}

export async function buildApp(routes: readonly RegisteredRoute[]): Promise<App> {
  const app = Fastify({
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, request, reply) => void sendError(error, request, reply),
  });
  app.setErrorHandler(sendError);
  app.addHook('onRequest', async (request) => {
    if (request.is404) await refuseUnrouted(app, request);
  });
  // Only a file that a route names can get this far.
  app.setNotFoundHandler(() => Promise.reject(noSuchFile()));
  await app.register(fastifyStatic, { serve: false, index: false, cacheControl: false });
  app.removeAllContentTypeParsers();
  // The body stays unread until its route has agreed to it.
  app.addContentTypeParser('*', (_request, _body, done) => done(null));
  const bodies = new Bodies(systemClock);
  for (const registered of routes) addRoute(app, bodies, registered);
  await app.ready();
  return (context, response) => {
    contexts.set(response.req, context);
    response.req.url = context.info.url;
    app.routing(response.req, response);
  };
}
