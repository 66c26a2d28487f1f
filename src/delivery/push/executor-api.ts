import { accountOf } from '../../domain/executor.js';
import { Denied } from '../../domain/install/errors.js';
import { RenderError } from '../../domain/manifest.js';
import {
  ApiError,
  type Changes,
  type Draft,
  hasCode,
  type IssuedToken,
  type KubeApi,
  type Query,
  type Scope,
  type ServedApi,
  type WatchEvent,
} from '../../kube/api.js';
import { reviewOwnAccess, whoAmI } from '../../kube/reviews.js';
import { ServiceAccounts } from '../../resources/core.js';
import { accessTo, userOf } from '../../resources/identity.js';
import type { Kind, KindName } from '../../resources/kind.js';
import { keyOf, type Ref, type Stored } from '../../resources/meta.js';
import type { Executor } from '../../resources/ocm/work.js';

const nameOf = (account: Ref): string => `the executor, ServiceAccount ${keyOf(account)}`;
const mayNotImpersonate = (account: Ref): Denied =>
  new Denied(`Troupe's credentials for the cluster may not impersonate ${nameOf(account)}`);

/** What the authorizer refused, and to whom. Any other 403, such as a quota's or a webhook's, is about the manifest. */
function denialIn(error: unknown): { readonly verb: string; readonly user?: string | undefined } | undefined {
  if (!(error instanceof ApiError) || error.code !== 403) return undefined;
  // An apply that would create the object is authorized a second time, and some versions then give no reason.
  if (/ is forbidden:? ?$/.test(error.message)) return { verb: 'create' };
  const [, user, verb] = / is forbidden: User "([^"]*)" cannot (\w+) resource /.exec(error.message) ?? [];
  return verb === undefined ? undefined : { verb, user };
}

/**
 * A member as an add-on's executor sees it.
 *
 * Guarantees: every request about an object goes as the executor's ServiceAccount, or is not sent. A lack of rights is
 * thrown as `Denied`, and so is never taken for another 403. Discovery is Troupe's, and is the same for everyone.
 */
export class ExecutorApi implements KubeApi {
  #verified = false;
  #verifying: Promise<void> | undefined;

  constructor(
    private readonly own: KubeApi,
    private readonly executor: Executor,
    private readonly signal: AbortSignal,
  ) {}

  within(scope: Scope): KubeApi {
    return new ExecutorApi(this.own.within({ ...scope, as: undefined }), this.executor, scope.signal);
  }

  get<T extends Stored>(kind: Kind<T>, ref: Ref): Promise<T | undefined> {
    return this.#send(kind, ref, (api) => api.get(kind, ref));
  }

  list<T extends Stored>(kind: Kind<T>, query?: Query): Promise<T[]> {
    return this.#send(kind, { namespace: query?.namespace, name: '*' }, (api) => api.list(kind, query));
  }

  watch<T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void): void {
    if (!this.#verified) throw new Error('an executor must be verified by a request before it watches');
    this.#impersonating().watch(kind, query, listener);
  }

  create<T extends Stored>(kind: Kind<T>, draft: Draft): Promise<T> {
    return this.#send(kind, draft.metadata, (api) => api.create(kind, draft));
  }

  patch<T extends Stored>(kind: Kind<T>, live: Stored, changes: Changes): Promise<T> {
    return this.#send(kind, live.metadata, (api) => api.patch(kind, live, changes));
  }

  patchStatus<T extends Stored>(kind: Kind<T>, live: Stored, status: object | null): Promise<T> {
    return this.#send(kind, live.metadata, (api) => api.patchStatus(kind, live, status));
  }

  putSubresource(kind: KindName, object: Stored, subresource: string): Promise<void> {
    return this.#send(kind, object.metadata, (api) => api.putSubresource(kind, object, subresource));
  }

  requestToken(account: Ref, seconds: number): Promise<IssuedToken> {
    return this.#send(ServiceAccounts, account, (api) => api.requestToken(account, seconds));
  }

  apply<T extends Stored>(kind: Kind<T>, draft: Draft, live: Stored | undefined): Promise<T> {
    return this.#send(kind, draft.metadata, (api) => api.apply(kind, draft, live));
  }

  dryRun(kind: KindName, draft: Draft): Promise<void> {
    return this.#send(kind, draft.metadata, (api) => api.dryRun(kind, draft));
  }

  review(kind: KindName, spec?: object): Promise<unknown> {
    return this.#send(kind, { name: '*' }, (api) => api.review(kind, spec));
  }

  remove(kind: KindName, live: Stored): Promise<void> {
    return this.#send(kind, live.metadata, (api) => api.remove(kind, live));
  }

  discover(apiVersion: string, kind: string): Promise<KindName | undefined> {
    return this.own.discover(apiVersion, kind);
  }

  discoverAll(): Promise<KindName[]> {
    return this.own.discoverAll();
  }

  servedApis(): Promise<ServedApi[]> {
    return this.own.servedApis();
  }

  version(): Promise<string> {
    return this.own.version();
  }

  /** Asked for at each request, so an install with a malformed executor and no objects can still be removed. */
  #account(): Ref {
    try {
      return accountOf(this.executor);
    } catch (error) {
      throw error instanceof RenderError ? new Denied(error.message) : error;
    }
  }

  #impersonating(): KubeApi {
    return this.own.within({ signal: this.signal, as: { serviceAccount: this.#account() } });
  }

  async #send<T>(kind: KindName, ref: Ref, request: (api: KubeApi) => Promise<T>): Promise<T> {
    const account = this.#account();
    if (!this.#verified) await (this.#verifying ??= this.#verify(account).finally(() => (this.#verifying = undefined)));
    try {
      return await request(this.#impersonating());
    } catch (error) {
      const verb = denialIn(error)?.verb;
      if (verb === undefined) throw error;
      if (verb === 'impersonate') throw mayNotImpersonate(account);
      const exists = await this.own.get(ServiceAccounts, account).then(Boolean, () => true);
      const hint = exists ? '' : '. That account does not exist, and the add-on cannot make its own executor';
      throw new Denied(`${nameOf(account)}, may not ${verb} ${kind.kind} ${keyOf(ref)}${hint}`);
    }
  }

  async #verify(account: Ref): Promise<void> {
    // A request's impersonation replaces the kubeconfig's, whose user may have fewer rights than the token behind it.
    if (!(await reviewOwnAccess(this.own, accessTo(ServiceAccounts, 'impersonate', account)))) {
      throw mayNotImpersonate(account);
    }
    // A gateway that drops the header would give the add-on all of Troupe's rights. Before 1.28 there is no way to ask.
    const user = await whoAmI(this.#impersonating()).then(
      (identity) => identity.user,
      (error: unknown) => {
        const denial = denialIn(error);
        if (denial?.verb === 'impersonate') throw mayNotImpersonate(account);
        if (denial || hasCode(error, 404)) return denial?.user;
        throw error;
      },
    );
    if (user !== undefined && user !== userOf(account)) {
      throw new Denied(`the cluster, or a gateway before it, ignores the impersonation of ${nameOf(account)}`);
    }
    this.#verified = true;
  }
}
