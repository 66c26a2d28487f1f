import { createRequire } from 'node:module';
import path from 'node:path';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { FastifyAdapter } from '@bull-board/fastify';
import Fastify from 'fastify';
import type { NamedQueue } from '../../adapters/redis/bull-queues.js';
import { FileReply, type Input, Reply } from '../contract.js';
import { HttpError } from '../errors.js';
import { BULL_BOARD_HEADERS } from './headers.js';

const UI = path.dirname(createRequire(import.meta.url).resolve('@bull-board/ui/package.json'));

const serverAdapter = new FastifyAdapter();
const board = createBullBoard({
  queues: [],
  serverAdapter,
  options: { uiBasePath: UI, uiConfig: { boardTitle: 'Queues' } },
});
/** It listens nowhere, so Bull Board gets only the requests that the functions below pass on. */
const app = Fastify().register(serverAdapter.registerPlugin());

/** Only reads are passed on: to pause a replica's mail, or to add some by hand, could only do harm. */
export async function answer({ params, query }: Input, queues: readonly NamedQueue[]): Promise<Reply> {
  board.replaceQueues(
    queues.map(({ title, queue }) => new BullMQAdapter(queue, { displayName: title, readOnlyMode: true })),
  );
  const rest = (params['*'] ?? '').split('/').map(encodeURIComponent).join('/');
  const { statusCode, body, headers } = await app.inject({ method: 'GET', url: `/api/${rest}?${query.toString()}` });
  if (statusCode >= 500) {
    throw new HttpError('ServerError', "Bull Board failed, and the replica's log says why", { cause: body });
  }
  return new Reply(statusCode, body || undefined, { 'content-type': String(headers['content-type']) });
}

/** Its page asks another host for fonts, and has a fixed address. The console's script sets the address instead. */
export async function page(): Promise<Reply> {
  const { body } = await app.inject({ method: 'GET', url: '/' });
  const html = body
    .replace(/<link href="https:[^>]+>/g, '')
    .replace(/<base [^>]+>/, '<script src="../queues.js"></script><link rel="stylesheet" href="../queues.css">');
  return new Reply(200, html, { ...BULL_BOARD_HEADERS, 'content-type': 'text/html; charset=utf-8' });
}

export const asset = (name: string): Reply => new FileReply(path.join(UI, 'dist/static'), name, BULL_BOARD_HEADERS);
