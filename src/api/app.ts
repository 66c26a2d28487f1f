import type { IncomingMessage, ServerResponse } from 'node:http';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { pathOf, queryOf } from './address.js';
import { type Input, Reply, type Route, type Visit } from './contract.js';
import { HttpError } from './errors.js';
import { BODY_LIMIT, decode, encode, formatFor } from './formats.js';
import { cutWith, SAFE_HEADERS } from './mounts.js';
import type { Reception } from './reception.js';

export interface Routed<V extends Visit = Visit> {
  readonly route: Route<V>;
  readonly open?: boolean;
  enter(reception: Reception): Promise<V>;
}

export type App = (reception: Reception, response: ServerResponse) => void;

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;
const receptions = new WeakMap<IncomingMessage, Reception>();
const visits = new WeakMap<IncomingMessage, Visit>();

function kept<T>(map: WeakMap<IncomingMessage, T>, request: IncomingMessage): T {
  const value = map.get(request);
  if (value === undefined) throw new Error('the request did not come through the front door');
  return value;
}

/** Fastify's own refusals, in this API's words. */
function translated(error: unknown): unknown {
  const code = error instanceof Error && 'code' in error ? String(error.code) : '';
  if (code === 'FST_ERR_CTP_BODY_TOO_LARGE') return new HttpError('BodyTooLarge', 'a body may have 2 MiB at most');
  if (code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE') return new HttpError('UnsupportedMediaType', 'send JSON or YAML');
  const isClients = code.startsWith('FST_') && Number(Reflect.get(error as Error, 'statusCode')) < 500;
  return isClients ? new HttpError('BadRequest', 'the path or the framing of the request is malformed') : error;
}

async function send(request: FastifyRequest, reply: FastifyReply, { status, body, headers }: Reply): Promise<unknown> {
  const isReady = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
  const { type, content } = isReady
    ? { type: 'text/plain; charset=utf-8', content: body }
    : await encode(body, formatFor(queryOf(request.url), request.headers.accept));
  return reply
    .code(status)
    .headers({ ...SAFE_HEADERS, ...(content !== undefined && { 'content-type': type }), ...headers })
    .send(content);
}

function sendError(thrown: unknown, request: FastifyRequest, reply: FastifyReply): Promise<unknown> {
  const { status, body, headers } = kept(receptions, request.raw).explain(translated(thrown));
  if (status === 413) discardRest(request.raw, reply);
  return send(request, reply, new Reply(status, body, headers));
}

/** To hang up on a client that is still sending would lose it the answer, so a little more is read and dropped. */
function discardRest(request: IncomingMessage, reply: FastifyReply): void {
  let spare = 16 * BODY_LIMIT;
  reply.removeHeader('connection');
  request.on('data', ({ length }: Buffer) => {
    if ((spare -= length) < 0) request.destroy();
  });
}

function addRoute(app: FastifyInstance, routed: Routed): void {
  app.route<{ Params: Input['params']; Body: Buffer | undefined }>({
    method: routed.route.method,
    url: routed.route.path,
    // Before the body is read, so that a stranger costs nothing.
    async onRequest({ raw }, reply) {
      const visit = await routed.enter(kept(receptions, raw));
      cutWith(visit.signal, reply.raw);
      visits.set(raw, visit);
    },
    async handler(request, reply) {
      const { raw, params, headers } = request;
      const visit = kept(visits, raw);
      const body = await decode(request.body, headers['content-type']);
      const result = await routed.route.handle({ ...visit, params, headers, body, query: queryOf(visit.url) });
      return send(
        request,
        reply,
        result instanceof Reply ? result : new Reply(result === undefined ? 204 : 200, result),
      );
    },
  });
}

/** A stranger does not learn which paths exist. */
async function refuseUnrouted(app: FastifyInstance, { raw, url, method }: FastifyRequest): Promise<never> {
  await kept(receptions, raw).admit(() => false, { audited: !['GET', 'HEAD'].includes(method) });
  const allowed = METHODS.filter((each) => app.findRoute({ method: each, url: pathOf(url) }) as unknown);
  if (allowed.length === 0) throw new HttpError('NotFound', `there is nothing at ${pathOf(url)}: start at /v1`);
  throw new HttpError('MethodNotAllowed', `${method} is not allowed here`, { headers: { allow: allowed.join(', ') } });
}

export async function buildApp(routes: readonly Routed[]): Promise<App> {
  const app = Fastify({
    bodyLimit: BODY_LIMIT,
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, request, reply) => void sendError(error, request, reply),
  });
  app.setErrorHandler(sendError);
  app.addHook('onRequest', async (request) => {
    if (request.is404) await refuseUnrouted(app, request);
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, parsed) => parsed(null, body));
  for (const routed of routes) addRoute(app, routed);
  await app.ready();
  return (reception, response) => {
    receptions.set(response.req, reception);
    response.req.url = reception.visit.url;
    app.routing(response.req, response);
  };
}
