import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { isTrue } from '../../resources/conditions.js';
import { ConfigMaps } from '../../resources/core.js';
import { Addons } from '../../resources/ocm/addon.js';
import { packageFile } from '../../system/package-file.js';
import type { Lab } from './lab.js';
import { runTool, until } from './processes.js';
import type { Say } from './programs.js';
import type { Fleet } from './tour.js';

const EXAMPLE = packageFile('examples/chart');
const ADDON = 'greeter';
/** Where the example expects its repository. */
const USUAL = { host: '127.0.0.1', port: 8879 };

/** Packages the example's chart, and serves it until the process ends. Resolves with the port. */
async function serveRepository(lab: Lab, helm: string): Promise<number> {
  const folder = path.join(lab.folder, 'charts');
  mkdirSync(folder);
  const run = (...args: string[]): Promise<unknown> => runTool({ program: helm, args, env: { HOME: folder } });
  await run('package', path.join(EXAMPLE, ADDON), '--destination', folder);
  await run('repo', 'index', folder);
  const names = readdirSync(folder).filter((name) => /\.(tgz|yaml)$/.test(name));
  const files = new Map(names.map((name) => [`/${name}`, readFileSync(path.join(folder, name))]));
  const server = createServer(({ url = '' }, response) =>
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url)),
  );
  await once(server.unref().listen(USUAL), 'listening').catch(() =>
    once(server.listen({ ...USUAL, port: 0 }), 'listening'),
  );
  return (server.address() as AddressInfo).port;
}

/** Applies the example's chart add-on, and rejects unless it is rolled out. */
export async function chartTour(lab: Lab, helm: string, { hub, members }: Fleet, say: Say): Promise<void> {
  const port = await serveRepository(lab, helm);
  say(`Serving a chart repository at http://${USUAL.host}:${port}, and applying a Chart and its add-on`);
  const manifests = readFileSync(path.join(EXAMPLE, 'addon.yaml'), 'utf8').replace(`:${USUAL.port}`, `:${port}`);
  const file = port === USUAL.port ? 'examples/chart/addon.yaml' : lab.write('addon.yaml', manifests);
  console.log(`\n$ kubectl apply -f ${file}\n${await hub.kubectl(['apply', '-f', '-'], manifests)}`);
  await until(`${ADDON} is ready`, async () => isTrue(await hub.api.get(Addons, { name: ADDON }), 'Ready'));
  for (const { name, api } of members) {
    const page = await api.get(ConfigMaps, { namespace: ADDON, name: ADDON });
    if (page) say(`On ${name}, the chart's page says: ${page.data?.['index.html'] ?? ''}`);
  }
}
