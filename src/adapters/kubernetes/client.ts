import type { Duplex } from 'node:stream';
import { z } from 'zod';
import {
  type Changes,
  type Draft,
  type FieldManager,
  ignoring,
  type IssuedToken,
  type KubeApi,
  type Query,
  type Scope,
  type ServedApi,
  type ServerVersion,
  type SoughtKind,
  type WatchEvent,
  type Write,
  type WriteOptions,
} from '../../kube/api.js';
import { ServiceAccounts } from '../../resources/core.js';
import { apiVersionOf, type Kind, type KindName } from '../../resources/kind.js';
import { FIELD_MANAGER } from '../../resources/marks.js';
import type { Ref, Stored } from '../../resources/meta.js';
import { untraced } from '../../system/tracing.js';
import { discoverGroups } from './discovery.js';
import { collectionPath, objectPath } from './paths.js';
import { acceptFor, eachListed, parseObject } from './reading.js';
import { RequestTracer } from './request-tracer.js';
import type { Call, Requester } from './requester.js';
import { ServedKinds } from './served-kinds.js';
import { Watch } from './watch.js';

const MANAGED = `?fieldManager=${FIELD_MANAGER}`;

const versionPart = z.string().max(256);
const versionSchema = z.object({ gitVersion: versionPart, major: versionPart.catch(''), minor: versionPart.catch('') });
const tokenSchema = z.object({ status: z.object({ token: z.string().min(1), expirationTimestamp: z.iso.datetime() }) });

type ObjectCall = Call & { readonly path: string };

function typed(kind: KindName, body: object): object {
  return { ...body, apiVersion: apiVersionOf(kind), kind: kind.kind };
}

function callFor(kind: KindName, draft: Draft, { verb, strict, manager }: Write, parameters = ''): ObjectCall {
  const managed = manager ? `?fieldManager=${encodeURIComponent(manager.name)}` : MANAGED;
  const [query, body] = [`${managed}${strict ? '&fieldValidation=Strict' : ''}${parameters}`, typed(kind, draft)];
  if (verb === 'create') return { method: 'POST', path: collectionPath(kind, draft.metadata.namespace) + query, body };
  const path = objectPath(kind, draft.metadata) + query;
  return verb === 'apply'
    ? {
        method: 'PATCH',
        path: `${path}&force=${String(manager?.force ?? true)}`,
        contentType: 'application/apply-patch+yaml',
        body,
      }
    : {
        method: 'PATCH',
        path,
        contentType: 'application/json-patch+json',
        body: [{ op: 'replace', path: '', value: body }],
      };
}

/** Raw JSON in both directions: the client library's serializer drops fields that it does not know. */
export class Client implements KubeApi {
  constructor(
    private readonly requester: Requester,
    private readonly scope: Scope,
    private readonly kinds = new ServedKinds(requester),
    private readonly tracer = new RequestTracer(),
  ) {}

  within(scope: Scope): KubeApi {
    return new Client(this.requester, { ...this.scope, ...scope }, this.kinds, this.tracer);
  }

  get<T extends Stored>(kind: Kind<T>, ref: Ref): Promise<T | undefined> {
    return this.#object(kind, ref, { method: 'GET', path: objectPath(kind, ref) }).catch(ignoring(404));
  }

  async list<T extends Stored>(kind: Kind<T>, query: Query = {}): Promise<T[]> {
    const items: T[] = [];
    const { requester, scope } = this;
    await eachListed({ requester, scope, kind, query }, (raw) => items.push(parseObject(kind, raw))).catch(
      (error: unknown) => this.kinds.explain(scope, kind, error),
    );
    return items;
  }

  watch<T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void): void {
    const { requester, scope, tracer } = this;
    const emit = tracer.follow({ kind, cluster: scope.cluster }, (event: WatchEvent<T>) => {
      if (event.is === 'failed') this.kinds.forget(kind);
      listener(event);
    });
    void untraced(() => new Watch({ requester, scope, kind, query }, emit).run());
  }

  create<T extends Stored>(kind: Kind<T>, draft: Draft, options?: WriteOptions): Promise<T> {
    return this.#object(kind, draft.metadata, callFor(kind, draft, { verb: 'create', ...options }));
  }

  update<T extends Stored>(kind: Kind<T>, object: Draft, options?: WriteOptions): Promise<T> {
    return this.#object(kind, object.metadata, callFor(kind, object, { verb: 'update', ...options }));
  }

  patch<T extends Stored>(kind: Kind<T>, live: Stored, changes: Changes): Promise<T> {
    return this.#merge(kind, live, '', changes);
  }

  patchStatus<T extends Stored>(kind: Kind<T>, live: Stored, status: object | null): Promise<T> {
    return this.#merge(kind, live, '/status', { status });
  }

  async putSubresource(kind: KindName, object: Stored, subresource: string): Promise<void> {
    const path = `${objectPath(kind, object.metadata)}/${subresource}${MANAGED}`;
    await this.#send(kind, object.metadata, { method: 'PUT', path, body: typed(kind, object) });
  }

  async requestToken(account: Ref, seconds: number): Promise<IssuedToken> {
    const path = `${objectPath(ServiceAccounts, account)}/token`;
    const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: { expirationSeconds: seconds } };
    const { data } = tokenSchema.safeParse(await this.#send(ServiceAccounts, account, { method: 'POST', path, body }));
    if (!data) throw new Error('the reply holds no token');
    return { token: data.status.token, expiresAt: Date.parse(data.status.expirationTimestamp) };
  }

  apply<T extends Stored>(kind: Kind<T>, draft: Draft, live: Stored | undefined, manager?: FieldManager): Promise<T> {
    // The uid keeps a late apply from bringing back an object that has been deleted since.
    const metadata = { ...draft.metadata, resourceVersion: live?.metadata.resourceVersion, uid: live?.metadata.uid };
    return this.#object(kind, draft.metadata, callFor(kind, { ...draft, metadata }, { verb: 'apply', manager }));
  }

  async dryRun(kind: KindName, draft: Draft, write: Write = { verb: 'apply' }): Promise<void> {
    await this.#send(kind, draft.metadata, callFor(kind, draft, write, '&dryRun=All'));
  }

  review(kind: KindName, spec?: object): Promise<unknown> {
    const call = { method: 'POST', path: collectionPath(kind, undefined), body: typed(kind, { spec }) } as const;
    return this.requester.json(call, { ...this.scope, assertEntitled: () => undefined });
  }

  async remove(kind: KindName, { metadata }: Stored): Promise<void> {
    const { uid, resourceVersion } = metadata;
    const body = {
      apiVersion: 'v1',
      kind: 'DeleteOptions',
      propagationPolicy: 'Background',
      preconditions: { uid, resourceVersion },
    };
    await this.#send(kind, metadata, { method: 'DELETE', path: objectPath(kind, metadata), body }).catch(ignoring(404));
  }

  async portForward(pod: Ref, port: number): Promise<Duplex> {
    const { portForward } = await import('./port-forward.js');
    return portForward(this.requester, this.scope, pod, port);
  }

  discover(apiVersion: string, kind: string): Promise<KindName | undefined> {
    return this.kinds.at(this.scope, apiVersion, kind);
  }

  discoverAnyVersion(kind: SoughtKind): Promise<KindName | undefined> {
    return this.kinds.atAnyVersion(this.scope, kind);
  }

  discoverKinds(apiVersion: string): Promise<KindName[]> {
    return this.kinds.allAt(this.scope, apiVersion);
  }

  discoverAll(): Promise<KindName[]> {
    return this.kinds.deletable(this.scope);
  }

  async servedApis(): Promise<ServedApi[]> {
    const apis = await discoverGroups(this.requester, this.scope);
    return apis.map((api) => ({ apiVersion: apiVersionOf(api), kinds: api.resources?.map(({ kind }) => kind.kind) }));
  }

  async version(): Promise<string> {
    return (await this.fullVersion()).gitVersion;
  }

  async fullVersion(): Promise<ServerVersion> {
    const { data } = versionSchema.safeParse(
      await this.requester.json({ method: 'GET', path: '/version' }, this.scope),
    );
    if (!data) throw new Error('this is not a Kubernetes API server');
    return data;
  }

  #merge<T extends Stored>(kind: Kind<T>, { metadata }: Stored, subresource: string, changes: Changes): Promise<T> {
    const path = objectPath(kind, metadata) + subresource + MANAGED;
    const body = { ...changes, metadata: { ...changes.metadata, resourceVersion: metadata.resourceVersion } };
    return this.#object(kind, metadata, { method: 'PATCH', path, contentType: 'application/merge-patch+json', body });
  }

  async #object<T extends Stored>(kind: Kind<T>, ref: Ref, call: ObjectCall): Promise<T> {
    return parseObject(kind, await this.#send(kind, ref, { ...call, accept: acceptFor(kind, 'object') }));
  }

  #send(kind: KindName, ref: Ref, call: ObjectCall): Promise<unknown> {
    const { method, path } = call;
    const send = (): Promise<unknown> =>
      this.requester.json(call, this.scope).catch((error: unknown) => this.kinds.explain(this.scope, kind, error));
    return method === 'GET'
      ? send()
      : this.tracer.write({ kind, ref, method, path, cluster: this.scope.cluster }, send);
  }
}
