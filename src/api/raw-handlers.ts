import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { refuseOnSocket } from '../adapters/http/status.js';
import { failureStatus } from '../adapters/streams/serve.js';
import { onAbort } from '../system/signals.js';
import type { CallInfo, RawHandler } from './contract.js';
import { HttpError } from './errors.js';
import type { RequestContext } from './request-context.js';

/** Lets a handler close in its own protocol before the connection is cut. */
const CLOSE_GRACE_MS = 250;

export const SAFE_HEADERS = { 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' } as const;

export interface MountedHandler<V extends CallInfo = CallInfo> {
  readonly mount: RawHandler<V>;
  authenticate(context: RequestContext): Promise<V>;
}

function refusal(
  error: HttpError,
  mount: RawHandler<CallInfo> | undefined,
): { headers: Record<string, string>; body: string } {
  const body = JSON.stringify(mount?.speaksKubernetes ? failureStatus(error.status, error.message) : error.body);
  const content = { 'content-type': 'application/json', 'content-length': String(Buffer.byteLength(body)) };
  return { headers: { ...SAFE_HEADERS, ...error.headers, ...content }, body };
}

export function cutWith(signal: AbortSignal, stream: { readonly destroyed: boolean; destroy(): unknown }): void {
  onAbort(signal, () => {
    if (!stream.destroyed) setTimeout(() => stream.destroy(), CLOSE_GRACE_MS).unref();
  });
}

export function refuse(response: ServerResponse, error: HttpError, mount?: RawHandler<CallInfo>): void {
  const { headers, body } = refusal(error, mount);
  if (response.headersSent) response.destroy();
  else response.writeHead(error.status, headers).end(body);
}

export async function serveRequest(
  mounted: MountedHandler,
  context: RequestContext,
  response: ServerResponse,
): Promise<void> {
  const { mount } = mounted;
  try {
    const call = await mounted.authenticate(context);
    if (!mount.request) throw new HttpError('UpgradeRequired', `${mount.path} is a WebSocket`);
    cutWith(call.signal, response);
    await mount.request(call, response.req, response);
  } catch (error) {
    refuse(response, context.explain(error), mount);
  }
}

export async function serveUpgrade(
  mounted: MountedHandler | undefined,
  context: RequestContext,
  { request, socket, head }: { request: IncomingMessage; socket: Duplex; head: Buffer },
): Promise<void> {
  const written = (): unknown => Reflect.get(socket, 'bytesWritten');
  const before = written();
  // Node takes its own listeners off a socket that it hands over, and an unhandled error ends the process.
  socket.on('error', () => socket.destroy());
  socket.once('close', () => context.close(written() === before ? 0 : 101));
  try {
    if (!mounted?.mount.upgrade) throw new HttpError('NotFound', 'there is nothing to upgrade to at this path');
    const call = await mounted.authenticate(context);
    cutWith(call.signal, socket);
    await mounted.mount.upgrade(call, request, socket, head);
  } catch (thrown) {
    const error = context.explain(thrown);
    if (written() !== before) return void socket.destroy();
    context.close(error.status);
    const { headers, body } = refusal(error, mounted?.mount);
    refuseOnSocket(socket, error.status, body, headers);
  }
}
