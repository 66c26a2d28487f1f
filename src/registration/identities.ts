import { hasCode } from '../kube/api.js';
import { Cache, whole } from '../kube/cache.js';
import { Index } from '../kube/indexer.js';
import { RoleBindings, Roles, ServiceAccounts } from '../resources/access.js';
import { isSame } from '../resources/compare.js';
import { type Kind, ownersWith } from '../resources/kind.js';
import { OWN_LABELS } from '../resources/marks.js';
import { keyOf, mapChanges, type OwnerReference, type Ref, type Stored } from '../resources/meta.js';
import type { RegistrationSpec } from '../resources/ocm/configs.js';
import type { ActorContext } from '../system/actor.js';
import { jittered } from '../system/backoff.js';
import { messageOf, TryAgain } from '../system/errors.js';
import { type Outcome, revisit, type WorkQueue } from '../system/work-queue.js';
import { Approver, type IdentityOptions } from './approver.js';
import { UnusableAuthority } from './certificates.js';
import { BINDING_PREFIX, type Driver, type Grant, planGrants } from './grants.js';
import { RoleReviews } from './roles.js';
import { accountOf, type AddonAgent, AGENT_ADDON_LABEL, AGENT_CLUSTER_LABEL, OCM_TOKEN_LABEL } from './subjects.js';

/** Roles are not watched, so one that is widened after it was bound is found by reading it again. */
const REVIEW_MS = 60_000;
const UNSYNCED_RETRY_MS = 500;

interface Store {
  readonly cache: Cache<Stored>;
  readonly byCluster: Index<Stored>;
}

interface RegistrationRequest {
  readonly cluster: string;
  readonly registration: readonly RegistrationSpec[];
  readonly driver: Driver;
  /** The ClusterManagementAddOn. Unlike an install, it can own objects in any namespace. */
  readonly owner: OwnerReference;
}

export interface RegistrationResult {
  readonly accountUid: string | undefined;
  /** The permissions that are refused or invalid. While there are any, the agent's obsolete objects are not pruned. */
  readonly refusals: readonly string[];
  /** Why its signing requests cannot be handled now. This does not affect its permissions. */
  readonly signingProblems: readonly string[];
}

interface AgentObject {
  readonly kind: Kind;
  readonly object: Stored;
}

const nameOf = (kind: string, ref: Ref): string => `${kind} ${keyOf(ref)}`;
const clusterOf = ({ metadata }: Stored): string => metadata.labels?.[AGENT_CLUSTER_LABEL] ?? '';

/** Reconciles the ServiceAccounts and RBAC objects of one add-on's agents. Creating it starts its watches. */
export class Identities {
  readonly #stores: Readonly<Record<Grant['kind'], Store>>;
  readonly #reviews: WorkQueue;
  readonly #roles: RoleReviews;
  #approver: Approver | undefined;

  constructor(
    context: Pick<ActorContext, 'queue'>,
    private readonly options: IdentityOptions,
  ) {
    const { api, addon, signal, onChange } = options;
    const query = { labelSelector: `${AGENT_ADDON_LABEL}=${addon}` };
    const watch = (kind: Kind): Store => {
      const cache = Cache.watch(api, { kind, query, project: whole });
      const byCluster = new Index(cache, (object) => [clusterOf(object)].filter(Boolean), signal);
      cache.subscribe(({ object }) => onChange(clusterOf(object)), signal);
      return { cache, byCluster };
    };
    this.#stores = { ServiceAccount: watch(ServiceAccounts), Role: watch(Roles), RoleBinding: watch(RoleBindings) };
    this.#roles = new RoleReviews(api, options.namespace);
    this.#reviews = context.queue({ name: 'review bindings', polls: true, run: () => this.#removeForbidden() });
    this.#reviews.add(addon);
  }

  /** Creates what the registration asks for, and prunes the agent's other objects only once all of that exists. */
  async register({ cluster, registration, driver, owner }: RegistrationRequest): Promise<RegistrationResult> {
    const agent = { addon: this.options.addon, cluster };
    const plan = planGrants(agent, registration, driver, this.options.namespace);
    const wanted = new Set(plan.grants.map(({ kind, ref }) => nameOf(kind, ref)));
    const obsolete = this.#objectsOf(cluster).filter(
      ({ kind, object }) => !wanted.has(nameOf(kind.kind, object.metadata)),
    );
    const refusals = [...plan.refusals];
    for (const { permission, ...grant } of plan.grants) {
      const problem = permission && (await this.#roles.validateBinding(permission.target));
      if (problem) {
        refusals.push(`${permission.field}: ${problem.why}`);
        if (this.#stores.RoleBinding.cache.get(grant.ref)) this.#reviews.add(agent.addon);
        continue;
      }
      // Read uncached before pruning, because the cache may still show a replacement binding that was just deleted.
      const cached = obsolete.length > 0 ? undefined : this.#stores[grant.kind].cache.get(grant.ref);
      const refusal = await this.#createOrUpdate(grant, cached, cluster, owner);
      if (refusal) refusals.push(`${nameOf(grant.kind, grant.ref)}: ${refusal}`);
      // The bindings would give their rights to someone else's account.
      if (refusal && grant.kind === 'ServiceAccount') break;
    }
    if (refusals.length === 0) await this.#remove(obsolete);
    return {
      accountUid: this.#stores.ServiceAccount.cache.get(accountOf(agent))?.metadata.uid,
      refusals,
      signingProblems: driver !== 'push' && registration.length > 0 ? await this.#sign(agent, registration) : [],
    };
  }

  /** Deleting the ServiceAccount also invalidates all of the agent's tokens. */
  async revoke(cluster: string): Promise<void> {
    await this.#remove(this.#objectsOf(cluster));
  }

  /** Whether the agent on that cluster is known to have an object on the hub. */
  has(cluster: string): boolean {
    return Object.values(this.#stores).some(({ byCluster }) => byCluster.get(cluster).length > 0);
  }

  /** The clusters whose agents have an object on the hub, once that is known. */
  get clusters(): string[] | undefined {
    const stores = Object.values(this.#stores);
    if (!stores.every(({ cache }) => cache.synced)) return undefined;
    return [...new Set(stores.flatMap(({ byCluster }) => [...byCluster.terms()]))];
  }

  /** Throws if a cache is not synced or its watch is failing. */
  #objectsOf(cluster: string): AgentObject[] {
    return Object.values(this.#stores).flatMap(({ cache, byCluster }) => {
      if (cache.problem) throw new Error(`cannot watch ${cache.kind.plural}: ${cache.problem}`);
      if (!cache.synced) throw new TryAgain(`the ${cache.kind.plural} are not listed yet`);
      return byCluster.get(cluster).map((object) => ({ kind: cache.kind, object }));
    });
  }

  async #remove(objects: readonly AgentObject[]): Promise<void> {
    for (const { kind, object } of objects) await this.options.api.remove(kind, object);
  }

  /** Deletes forbidden bindings immediately, even while the add-on is paused. */
  async #removeForbidden(): Promise<Outcome> {
    const { cache } = this.#stores.RoleBinding;
    if (!cache.synced) return revisit(UNSYNCED_RETRY_MS);
    const { api, warnings } = this.options;
    for (const object of cache.values()) {
      const { name, namespace = '' } = object.metadata;
      if (!name.startsWith(BINDING_PREFIX)) continue;
      const { roleRef } = RoleBindings.schema.parse(object);
      const problem = await this.#roles.validateBinding({ namespace, roleRef });
      if (problem?.is !== 'forbidden') continue;
      await api.remove(RoleBindings, object);
      await warnings.give({ kind: RoleBindings, object, reason: 'BindingRemoved', message: `Removed: ${problem.why}` });
    }
    return revisit(jittered(REVIEW_MS));
  }

  /** Approves and signs the agent's requests, and resolves with any problems that prevent it. */
  async #sign(agent: AddonAgent, registration: readonly RegistrationSpec[]): Promise<string[]> {
    const approver = (this.#approver ??= new Approver(this.options));
    const problems = approver.problem ? [`cannot watch signing requests: ${approver.problem}`] : [];
    await approver.approveAndSign(agent, registration).catch((error: unknown) => {
      if (!(error instanceof UnusableAuthority)) throw error;
      problems.push(error.message);
    });
    return problems;
  }

  /** Resolves with the reason if the write is refused, as when Troupe itself is not allowed to bind the role. */
  async #createOrUpdate(
    { kind: name, ref, body }: Grant,
    cached: Stored | undefined,
    cluster: string,
    owner: OwnerReference,
  ): Promise<string | undefined> {
    const { api, addon } = this.options;
    const { cache } = this.#stores[name];
    const { kind } = cache;
    const labels = { ...OWN_LABELS, [AGENT_ADDON_LABEL]: addon, [AGENT_CLUSTER_LABEL]: cluster };
    const live = cached ?? (await api.get(kind, ref));
    try {
      if (!live) {
        cache.learn(await api.create(kind, { ...body, metadata: { ...ref, labels, ownerReferences: [owner] } }));
        return undefined;
      }
      const liveLabels = live.metadata.labels;
      if (liveLabels?.[AGENT_ADDON_LABEL] !== addon && liveLabels?.[OCM_TOKEN_LABEL] !== 'true') {
        return 'it exists, and Troupe did not make it';
      }
      const metadata = { labels: mapChanges(liveLabels, labels), ownerReferences: ownersWith(live, owner) };
      const differs = Object.entries(body).some(([field, value]) => !isSame(Reflect.get(live, field), value));
      const isOutdated = differs || (metadata.labels ?? metadata.ownerReferences);
      cache.learn(isOutdated ? await api.patch(kind, live, { ...body, metadata }) : live);
      return undefined;
    } catch (error) {
      // A 404 says that the role or the namespace does not exist, unless it is the object itself that has just gone.
      if (live && hasCode(error, 404) && !(await api.get(kind, ref))) throw new TryAgain(`the ${name} was deleted`);
      if (hasCode(error, 400, 403, 404, 422)) return messageOf(error).split('\n')[0];
      throw error;
    }
  }
}
