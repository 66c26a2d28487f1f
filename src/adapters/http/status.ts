import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Registry } from 'prom-client';
import { messageOf } from '../../system/errors.js';

export interface Status {
  readonly metrics: Registry;
  /** A path under which they are answered as well. */
  readonly prefix?: string | undefined;
  /** Why the replica is not ready. Empty when it is. */
  readonly problems: () => readonly string[];
}

function answer(response: ServerResponse, status: number, body: string, type: string): void {
  response.writeHead(status, { 'content-type': type, 'x-content-type-options': 'nosniff' }).end(body);
}

export function answerText(response: ServerResponse, status: number, text: string): void {
  answer(response, status, `${text}\n`, 'text/plain; charset=utf-8');
}

/** For a request that has no response object: an upgrade, or one that could not be read. */
export function refuseOnSocket(socket: Duplex, status: number, text = '', headers: Record<string, string> = {}): void {
  const lines = Object.entries({ ...headers, connection: 'close' }).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.on('error', () => socket.destroy());
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${lines.join('')}\r\n${text}`, () =>
    socket.destroy(),
  );
}

/** Answers `/healthz`, `/readyz` and `/metrics`, and says whether the request was for one of them. */
export function answerStatus(request: IncomingMessage, response: ServerResponse, status: Status): boolean {
  const [path = ''] = request.url?.split('?') ?? [];
  const prefix = status.prefix?.replace(/\/$/, '') ?? '';
  switch (path.startsWith(`${prefix}/`) ? path.slice(prefix.length) : path) {
    case '/healthz':
      answerText(response, 200, 'ok');
      return true;
    case '/readyz': {
      const reasons = status.problems();
      answerText(response, reasons.length === 0 ? 200 : 503, reasons.join('\n') || 'ok');
      return true;
    }
    case '/metrics':
      status.metrics.metrics().then(
        (body) => answer(response, 200, body, status.metrics.contentType),
        (error: unknown) => answerText(response, 500, messageOf(error)),
      );
      return true;
    default:
      return false;
  }
}
