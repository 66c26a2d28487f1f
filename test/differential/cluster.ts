import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import type { ApiServer, Lab } from '../../src/cli/dev/lab.js';
import { until } from '../../src/cli/dev/processes.js';
import { AUDIT_POLICY, AuditLog } from './audit.js';
import { at, fromJson, listAt, toJson } from './json.js';
import { idOf, isCrd, type Manifest } from './series.js';

export class Refusal extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export function unlessMissing(error: unknown): undefined {
  if (error instanceof Refusal && error.code === 404) return undefined;
  throw error;
}

/** Sends every call to a webhook or an aggregated API to a socket that does not exist, so that no chart can reach out. */
const noEgress = (udsName: string): object => ({
  apiVersion: 'apiserver.k8s.io/v1beta1',
  kind: 'EgressSelectorConfiguration',
  egressSelections: ['cluster', 'controlplane'].map((name) => ({
    name,
    connection: { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } },
  })),
});

/** An API server, read with a client of the test's own, so that a fault in Troupe's cannot hide itself. */
export class Cluster {
  readonly #agent: Agent;
  readonly #plurals = new Map<string, string>();

  private constructor(
    readonly server: ApiServer,
    readonly audit: AuditLog,
    private readonly token: string,
  ) {
    this.#agent = new Agent({ ca: server.certificate, keepAlive: true, maxSockets: 8 });
  }

  static async start(lab: Lab, name: string): Promise<Cluster> {
    const log = lab.write(`${name}.audit`, '');
    const server = await lab.startApiServer(name, {
      'audit-policy-file': lab.write(`${name}.policy`, toJson(AUDIT_POLICY)),
      'audit-log-path': log,
      'audit-log-maxsize': '100000',
      'egress-selector-config-file': lab.write(`${name}.egress`, toJson(noEgress(path.join(lab.folder, 'nowhere')))),
    });
    return new Cluster(server, new AuditLog(log), lab.adminToken);
  }

  async send(method: string, target: string, body?: object): Promise<Manifest> {
    const headers = {
      authorization: `Bearer ${this.token}`,
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'user-agent': 'someone-else',
    };
    const options = { method, headers, agent: this.#agent, signal: AbortSignal.timeout(120_000) };
    const sent = request(this.server.url + target, options).end(body && toJson(body));
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    const [code, answer] = [response.statusCode ?? 500, await text(response)];
    if (code >= 300) throw new Refusal(code, `${method} ${target}: ${answer}`);
    return fromJson(answer) as Manifest;
  }

  async collectionOf({ apiVersion, kind, metadata: { namespace } }: Manifest): Promise<string> {
    const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    if (!this.#plurals.has(root + kind)) {
      const { resources } = (await this.send('GET', root)) as { resources?: { name: string; kind: string }[] };
      for (const each of resources ?? []) if (!each.name.includes('/')) this.#plurals.set(root + each.kind, each.name);
    }
    const plural = this.#plurals.get(root + kind);
    if (!plural) throw new Refusal(404, `${apiVersion} has no ${kind}`);
    return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${plural}`;
  }

  async #pathOf(manifest: Manifest): Promise<string> {
    return `${await this.collectionOf(manifest)}/${manifest.metadata.name}`;
  }

  get(manifest: Manifest): Promise<Manifest | undefined> {
    return this.#pathOf(manifest)
      .then((target) => this.send('GET', target))
      .catch(unlessMissing);
  }

  async delete(manifest: Manifest): Promise<void> {
    await this.#pathOf(manifest)
      .then((target) => this.send('DELETE', `${target}?propagationPolicy=Background`))
      .catch(unlessMissing);
  }

  /** Creates the object, or merges the manifest into it. */
  async merge(manifest: Manifest): Promise<void> {
    const patched = await this.send('PATCH', await this.#pathOf(manifest), manifest).catch(unlessMissing);
    if (!patched) await this.send('POST', await this.collectionOf(manifest), manifest);
    if (isCrd(manifest)) await this.serves(manifest);
  }

  /** Creates the object, or replaces its spec. */
  async replace(manifest: Manifest): Promise<void> {
    await until(
      `${idOf(manifest)} is written`,
      async () => {
        const live = await this.get(manifest);
        if (!live) return this.send('POST', await this.collectionOf(manifest), manifest);
        return this.send('PUT', await this.#pathOf(manifest), {
          ...manifest,
          metadata: { ...live.metadata, ...manifest.metadata },
        });
      },
      10_000,
    );
    if (isCrd(manifest)) await this.serves(manifest);
  }

  async serves({ spec }: Manifest): Promise<void> {
    const [group, kind] = [at(spec, 'group') as string, at(spec, 'names', 'kind') as string];
    for (const version of listAt(spec, 'versions').filter((each) => at(each, 'served'))) {
      const example = { apiVersion: `${group}/${at(version, 'name') as string}`, kind, metadata: { name: '' } };
      await until(`${kind} is served`, async () => this.send('GET', await this.collectionOf(example)));
    }
  }

  close(): void {
    this.#agent.destroy();
  }
}
