import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { unescape } from 'node:querystring';
import { apiVersionOf, groupOf } from '../../resources/kind.js';
import type { TemplateRequest } from '../../sources/helm/program.js';
import { grouped } from '../../system/grouped.js';

// As much of a Kubernetes API as `helm template` asks for, served from what the request holds. It reaches no cluster.
// Helm learns the paths from its discovery, in which each kind is its own resource name and has namespaces.

type Cluster = Pick<TemplateRequest, 'kubeVersion' | 'apiVersions' | 'lookup'>;

interface Reply {
  readonly json: string;
  readonly type?: string;
}

const JSON_TYPE = 'application/json';
/** Helm 3.14 asks for v2beta1, and later ones for v2. They have the same fields. */
const AGGREGATED = /application\/json;g=apidiscovery\.k8s\.io;v=(\w+);as=APIGroupDiscoveryList/;
const API_PATH = /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?)?$/;
const NOT_FOUND = JSON.stringify({
  apiVersion: 'v1',
  kind: 'Status',
  status: 'Failure',
  reason: 'NotFound',
  code: 404,
});

/** The kinds of each API version. `v1/Pod` is told from `apps/v1` by `v1` being listed too. */
function kindsByApi(apiVersions: readonly string[]): Map<string, string[]> {
  const apis = new Map<string, string[]>();
  for (const entry of [...new Set(apiVersions)].sort()) {
    const slash = entry.lastIndexOf('/');
    const kinds = slash < 0 ? undefined : apis.get(entry.slice(0, slash));
    if (kinds) kinds.push(entry.slice(slash + 1));
    else apis.set(entry, []);
  }
  return apis;
}

function groupList(apis: ReadonlyMap<string, readonly string[]>, isCore: boolean, format: string): object {
  const groups = [...grouped(apis.keys(), groupOf)].filter(([group]) => (group === '') === isCore);
  const items = groups.map(([group, apiVersions]) => ({
    metadata: { name: group },
    versions: apiVersions.map((apiVersion) => {
      const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
      const resources = apis
        .get(apiVersion)
        ?.map((kind) => ({ resource: kind, responseKind: { group, version, kind } }));
      return { version, resources };
    }),
  }));
  return { apiVersion: `apidiscovery.k8s.io/${format}`, kind: 'APIGroupDiscoveryList', items };
}

function routerFor({ kubeVersion, apiVersions, lookup }: Cluster): (path: string, accept: string) => Reply | undefined {
  const apis = kindsByApi(apiVersions);
  return (path, accept) => {
    if (path === '/version') return { json: JSON.stringify(kubeVersion) };
    const [type, format] = AGGREGATED.exec(accept) ?? [];
    if (type && format) return { type, json: JSON.stringify(groupList(apis, path === '/api', format)) };

    const parts: (string | undefined)[] = API_PATH.exec(path) ?? [];
    const [, group = '', version, namespace = '', kind, name = ''] = parts.map((part) => part && unescape(part));
    if (version === undefined) return undefined;
    const apiVersion = apiVersionOf({ group, version });
    const kinds = apis.get(apiVersion) ?? [];
    if (kind !== undefined) {
      const json = kinds.includes(kind) ? lookup({ apiVersion, kind, namespace, name }) : undefined;
      return json === undefined ? undefined : { json };
    }
    // For a kind that it does not find here, helm goes on to ask for `/api/NAME`, which looks like this request.
    if (accept === JSON_TYPE) return undefined;
    if (kinds.length === 0) lookup({ apiVersion, kind: '', namespace: '', name: '' });
    const resources = kinds.map((each) => ({ name: each, kind: each, namespaced: true }));
    return { json: JSON.stringify({ kind: 'APIResourceList', groupVersion: apiVersion, resources }) };
  };
}

/** Serves the cluster on loopback while `work` runs, at an address that nobody else can guess. */
export async function withLoopbackApi<T>(cluster: Cluster, work: (server: string) => Promise<T>): Promise<T> {
  const root = `/${randomBytes(16).toString('hex')}`;
  const route = routerFor(cluster);
  const replyTo = ({ method, url = '', headers }: IncomingMessage): Reply | undefined =>
    method === 'GET' && url.startsWith(`${root}/`)
      ? route(url.slice(root.length).replace(/\?.*/, ''), headers.accept ?? '')
      : undefined;
  const server = createServer((request, response) => {
    const reply = replyTo(request);
    response.writeHead(reply ? 200 : 404, { 'content-type': reply?.type ?? JSON_TYPE }).end(reply?.json ?? NOT_FOUND);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    return await work(`http://127.0.0.1:${(server.address() as AddressInfo).port}${root}`);
  } finally {
    server.close().closeAllConnections();
  }
}
