import { LRUCache } from 'lru-cache';
import { hasCode, type KubeApi } from '../kube/api.js';
import { ClusterRoles, type PolicyRule, RBAC_GROUP, type Role, Roles } from '../resources/access.js';
import { ADDON_LABEL, FIELD_MANAGER, MANAGED_BY, USABLE_LABEL } from '../resources/marks.js';
import { ManifestWorks } from '../resources/ocm/work.js';
import { objectionTo, type Target } from './grants.js';
import { OCM_TOKEN_LABEL } from './subjects.js';

/** One read of a role serves all of an add-on's clusters for this long. */
const READ_MS = 5000;
const ROLES_REMEMBERED = 256;

/** A right that leads to the account or the credentials of any agent in the namespace where it is held. */
interface Escalation {
  readonly group: string;
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  /** A rule that is limited to other names than these is harmless. */
  readonly names?: RegExp;
}

/**
 * Troupe holds most of these itself, so the API server would let it bind them with nobody's consent. Rights on pods and
 * Secrets, which published add-ons ask for, it can pass on only if an administrator has allowed that.
 */
const ESCALATIONS: readonly Escalation[] = [
  { group: '', resources: ['serviceaccounts/token'], verbs: ['create', 'subscribe'], names: /-agent$/ },
  { group: '', resources: ['serviceaccounts'], verbs: ['impersonate'], names: /-agent$/ },
  { group: RBAC_GROUP, resources: ['roles', 'clusterroles'], verbs: ['bind', 'escalate'] },
  // A work chooses what runs on the cluster, beside the other agents or in their place.
  { group: ManifestWorks.group, resources: [ManifestWorks.plural], verbs: ['create', 'update', 'patch'] },
];

/** As RBAC matches: `*` stands for anything, and `*` before a slash for any resource with that subresource. */
const covers = (listed: readonly string[] | undefined, wanted: string): boolean =>
  listed?.some((each) => each === '*' || each === wanted || each === wanted.replace(/^.*\//, '*/')) ?? false;

/** The first such right among the rules, as "VERB RESOURCE". */
function escalationIn(rules: readonly PolicyRule[]): string | undefined {
  for (const { group, resources, verbs, names } of ESCALATIONS) {
    for (const rule of rules) {
      const isHarmless = names && rule.resourceNames?.length && !rule.resourceNames.some((name) => names.test(name));
      if (isHarmless || !covers(rule.apiGroups, group)) continue;
      const resource = resources.find((each) => covers(rule.resources, each));
      const verb = verbs.find((each) => covers(rule.verbs, each));
      if (resource && verb) return `${verb} ${resource}`;
    }
  }
  return undefined;
}

/** Why no template may bind this role, worded to follow its name. */
export function objectionToRole({ metadata: { labels = {} }, rules }: Role): string | undefined {
  if (labels[MANAGED_BY] === FIELD_MANAGER || labels[OCM_TOKEN_LABEL]) return 'was made by Troupe or for an agent';
  const right = escalationIn(rules ?? []);
  if (!right) return undefined;
  const cause = `may ${right}, which leads to the credentials of other add-ons' agents`;
  // The label is for the hub's administrators to set. An add-on that is delivered to the hub could bring its own.
  if (labels[ADDON_LABEL]) return `${cause}, and the add-on ${labels[ADDON_LABEL]} made it`;
  return labels[USABLE_LABEL] === 'true' ? undefined : `${cause}. To allow that, label it ${USABLE_LABEL}=true`;
}

/** Neither is bound, but only a role that is forbidden loses the bindings that it has. */
export interface RoleObjection {
  readonly is: 'forbidden' | 'unreadable';
  readonly why: string;
}

/** Judges roles by what the hub says that they allow. One that does not exist allows nothing yet. */
export class RoleReviews {
  readonly #reviews = new LRUCache<string, Promise<RoleObjection | undefined>>({ max: ROLES_REMEMBERED, ttl: READ_MS });

  constructor(
    private readonly api: KubeApi,
    private readonly ownNamespace: string,
  ) {}

  /** Throws on an error that may pass. */
  objectionTo(target: Target): Promise<RoleObjection | undefined> {
    const why = objectionTo(target, this.ownNamespace);
    if (why) return Promise.resolve({ is: 'forbidden', why });
    const { kind, name } = target.roleRef;
    const title = `the ${kind} ${kind === Roles.kind ? `${target.namespace}/` : ''}${name}`;
    let review = this.#reviews.get(title);
    if (!review) {
      this.#reviews.set(title, (review = this.#review(target, title)));
      review.catch(() => this.#reviews.delete(title));
    }
    return review;
  }

  async #review({ namespace, roleRef: { kind, name } }: Target, title: string): Promise<RoleObjection | undefined> {
    const roles = kind === Roles.kind ? Roles : ClusterRoles;
    try {
      const role = await this.api.get(roles, roles.namespaced ? { namespace, name } : { name });
      const why = role && objectionToRole(role);
      return why === undefined ? undefined : { is: 'forbidden', why: `${title} ${why}` };
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      return { is: 'unreadable', why: `${title} cannot be checked, because Troupe may not get ${roles.plural}` };
    }
  }
}
