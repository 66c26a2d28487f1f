import { RoleBindings, Roles, ServiceAccounts } from '../../resources/access.js';
import { hasCode } from '../../resources/api.js';
import { type Kind, ownersWith } from '../../resources/kind.js';
import { OWN_LABELS } from '../../resources/marks.js';
import { keyOf, mapChanges, type OwnerReference, type Stored } from '../../resources/meta.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { Cache, whole } from '../common/cache.js';
import { Index } from '../common/index-by.js';
import { isSame } from '../common/status.js';
import { Approver, type IdentityOptions } from './approver.js';
import { UnusableAuthority } from './certificates.js';
import { type Driver, type Grant, planGrants } from './grants.js';
import { accountOf, AGENT_ADDON_LABEL, AGENT_CLUSTER_LABEL, type RegistrationSpec } from './subjects.js';

const KINDS: Readonly<Record<Grant['kind'], Kind>> = {
  ServiceAccount: ServiceAccounts,
  Role: Roles,
  RoleBinding: RoleBindings,
};
/** OCM's own mark on what it made for the token driver. Those are taken over. */
const OCM_TOKEN_LABEL = 'addon.open-cluster-management.io/token-infrastructure';

interface Shelf {
  readonly cache: Cache<Stored>;
  readonly byCluster: Index<Stored>;
}

export interface Enrolment {
  readonly cluster: string;
  readonly registration: readonly RegistrationSpec[];
  readonly driver: Driver;
  /** The add-on, which unlike an install can own objects in any namespace. */
  readonly owner: OwnerReference;
}

export interface Enrolled {
  readonly accountUid: string | undefined;
  readonly problems: readonly string[];
}

const clusterOf = ({ metadata }: Stored): string => metadata.labels?.[AGENT_CLUSTER_LABEL] ?? '';

/** The accounts and bindings of one add-on's agents. Its watches start with it, so only add-ons that register pay. */
export class Identities {
  readonly #shelves: Readonly<Record<Grant['kind'], Shelf>>;
  #approver: Approver | undefined;

  constructor(private readonly options: IdentityOptions) {
    const { api, addon, signal, onChange } = options;
    const shelve = (kind: Kind): Shelf => {
      const cache = Cache.watch(api, {
        kind,
        query: { labelSelector: `${AGENT_ADDON_LABEL}=${addon}` },
        project: whole,
      });
      const byCluster = new Index(cache, (object) => [clusterOf(object)], signal);
      cache.subscribe(({ object }) => onChange(clusterOf(object)), signal);
      return { cache, byCluster };
    };
    this.#shelves = { ServiceAccount: shelve(ServiceAccounts), Role: shelve(Roles), RoleBinding: shelve(RoleBindings) };
  }

  /** Gives the agent what its registration asks for, and takes away whatever else it has. */
  async enrol({ cluster, registration, driver, owner }: Enrolment): Promise<Enrolled> {
    const agent = { addon: this.options.addon, cluster };
    const { grants, refusals } = planGrants(agent, registration, driver, this.options.namespace);
    const problems = [...refusals];
    await this.revoke(cluster, grants);
    for (const grant of grants) {
      const problem = await this.#put(grant, cluster, owner);
      if (problem) problems.push(`${grant.kind} ${keyOf(grant.ref)}: ${problem}`);
      // The bindings would give their rights to someone else's account.
      if (problem && grant.kind === 'ServiceAccount') break;
    }
    if (driver !== 'push' && registration.length > 0) {
      this.#approver ??= new Approver(this.options);
      if (this.#approver.problem) problems.push(`cannot watch signing requests: ${this.#approver.problem}`);
      await this.#approver.answer(agent, registration).catch((error: unknown) => {
        if (!(error instanceof UnusableAuthority)) throw error;
        problems.push(error.message);
      });
    }
    return { accountUid: this.#shelves.ServiceAccount.cache.get(accountOf(agent))?.metadata.uid, problems };
  }

  /** Deleting its account also ends every token that the agent holds. */
  async revoke(cluster: string, except: readonly Grant[] = []): Promise<void> {
    const spared = new Set(except.map(({ kind, ref }) => `${kind} ${keyOf(ref)}`));
    for (const { cache, byCluster } of Object.values(this.#shelves)) {
      if (cache.problem) throw new Error(`cannot watch ${cache.kind.plural}: ${cache.problem}`);
      if (!cache.synced) throw new TryAgain(`the ${cache.kind.plural} are not listed yet`);
      for (const object of byCluster.get(cluster)) {
        if (!spared.has(`${cache.kind.kind} ${keyOf(object.metadata)}`)) {
          await this.options.api.remove(cache.kind, object);
        }
      }
    }
  }

  /** Resolves with why it was refused, if it was. The API server refuses to bind a role that Troupe may not give. */
  async #put({ kind: name, ref, body }: Grant, cluster: string, owner: OwnerReference): Promise<string | undefined> {
    const { api, addon } = this.options;
    const [kind, { cache }] = [KINDS[name], this.#shelves[name]];
    const labels = { ...OWN_LABELS, [AGENT_ADDON_LABEL]: addon, [AGENT_CLUSTER_LABEL]: cluster };
    try {
      const live = cache.get(ref) ?? (await api.get(kind, ref));
      if (!live) {
        cache.learn(await api.create(kind, { ...body, metadata: { ...ref, labels, ownerReferences: [owner] } }));
        return undefined;
      }
      const marks = live.metadata.labels;
      if (marks?.[AGENT_ADDON_LABEL] !== addon && marks?.[OCM_TOKEN_LABEL] !== 'true') {
        return 'it exists, and Troupe did not make it';
      }
      const metadata = { labels: mapChanges(marks, labels), ownerReferences: ownersWith(live, owner) };
      const differs = Object.entries(body).some(([field, value]) => !isSame(Reflect.get(live, field), value));
      cache.learn(
        differs || (metadata.labels ?? metadata.ownerReferences)
          ? await api.patch(kind, live, { ...body, metadata })
          : live,
      );
      return undefined;
    } catch (error) {
      if (hasCode(error, 400, 403, 404, 422)) return messageOf(error).split('\n')[0];
      throw error;
    }
  }
}
