import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';
import { messageOf } from '../../system/errors.js';

export interface StatusServerOptions {
  readonly host: string | undefined;
  readonly port: number;
  readonly metrics: Registry;
  /** Why the replica is not ready. Empty when it is. */
  readonly problems: () => readonly string[];
}

interface Answer {
  readonly status: number;
  readonly body: string;
  readonly type?: string;
}

async function answer(path: string | undefined, { metrics, problems }: StatusServerOptions): Promise<Answer> {
  switch (path) {
    case '/healthz':
      return { status: 200, body: 'ok\n' };
    case '/readyz': {
      const reasons = problems();
      return reasons.length === 0 ? { status: 200, body: 'ok\n' } : { status: 503, body: `${reasons.join('\n')}\n` };
    }
    case '/metrics':
      return { status: 200, body: await metrics.metrics(), type: metrics.contentType };
    default:
      return { status: 404, body: 'not found: try /healthz, /readyz or /metrics\n' };
  }
}

export async function startStatusServer(options: StatusServerOptions): Promise<Server> {
  const server = createServer((request, response) => {
    void answer(request.url?.split('?')[0], options)
      .catch((error: unknown): Answer => ({ status: 500, body: `${messageOf(error)}\n` }))
      .then(({ status, body, type = 'text/plain; charset=utf-8' }) => {
        response.writeHead(status, { 'content-type': type, 'x-content-type-options': 'nosniff' }).end(body);
      });
  });
  await once(server.listen(options.port, options.host), 'listening');
  return server;
}
