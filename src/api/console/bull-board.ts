import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import path from 'node:path';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import type { AppControllerRoute, BullBoardQueues, IServerAdapter, UIConfig } from '@bull-board/api/typings/app';
import type { NamedQueue } from '../../adapters/redis/bull-queues.js';
import { type Input, Reply } from '../contract.js';
import { HttpError } from '../errors.js';
import { BULL_BOARD_POLICY, fileIn, fileReply } from './files.js';

const UI = path.join(path.dirname(createRequire(import.meta.url).resolve('@bull-board/ui/package.json')), 'dist');
const UI_CONFIG: UIConfig = { boardTitle: 'Queues' };

/** Bull Board's adapters for web frameworks would add routes that bypass the front door. This one only takes notes. */
class Routing implements IServerAdapter {
  queues: BullBoardQueues = new Map();
  routes: AppControllerRoute[] = [];

  setQueues(queues: BullBoardQueues): this {
    this.queues = queues;
    return this;
  }

  setApiRoutes(routes: AppControllerRoute[]): this {
    this.routes = routes;
    return this;
  }

  setViewsPath = (): this => this;
  setStaticPath = (): this => this;
  setEntryRoute = (): this => this;
  setErrorHandler = (): this => this;
  setUIConfig = (): this => this;
}

/** The values of the pattern's `:names`, if the path fits it. */
function paramsIn(pattern: string, segments: readonly string[]): Record<string, string> | undefined {
  const pairs = pattern.split('/').map((part, at): [string, string] => [part, segments[at] ?? '']);
  const fits = pairs.length === segments.length && pairs.every(([part, value]) => part[0] === ':' || part === value);
  const named = pairs.filter(([part]) => part[0] === ':').map(([part, value]) => [part.slice(1), value] as const);
  return fits ? Object.fromEntries(named) : undefined;
}

/** Only its reads exist here: to pause a replica's mail, or to add some by hand, could only do harm. */
export async function answer({ params, query }: Input, queues: readonly NamedQueue[]): Promise<Reply> {
  const routing = new Routing();
  createBullBoard({
    queues: queues.map(({ title, queue }) => new BullMQAdapter(queue, { displayName: title, readOnlyMode: true })),
    serverAdapter: routing,
  });
  const segments = `/api/${params['*'] ?? ''}`.split('/');
  for (const each of routing.routes) {
    const found = [each.route]
      .flat()
      .map((pattern) => paramsIn(pattern, segments))
      .find(Boolean);
    if (!found || ![each.method].flat().includes('get')) continue;
    const asked = { params: found, query: Object.fromEntries(query), body: {}, headers: {} };
    const { status = 200, body } = await each.handler({ ...asked, queues: routing.queues, uiConfig: UI_CONFIG });
    return new Reply(status, body);
  }
  throw new HttpError('NotFound', 'Bull Board has no such route');
}

/** Its own page asks another host for fonts, so only the scripts and styles that it ships are taken from it. */
export async function page(): Promise<Reply> {
  const template = await readFile(path.join(UI, 'index.ejs'), 'utf8');
  const assets = template.match(/<link href="static\/[^>]+>|<script defer src="static\/[^>]+><\/script>/g) ?? [];
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Queues</title>
<script src="../queues.js"></script>
<script id="__UI_CONFIG__" type="application/json">${JSON.stringify(UI_CONFIG)}</script>
${assets.join('\n')}
<div id="root"></div>
</html>`;
  return fileReply('index.html', html, BULL_BOARD_POLICY);
}

export function asset(name: string): Promise<Reply> {
  return fileIn(path.join(UI, 'static'), name, BULL_BOARD_POLICY);
}
