import { LRUCache } from 'lru-cache';
import { hasCode, type KubeApi } from '../kube/api.js';
import { ClusterRoles, type PolicyRule, RBAC_GROUP, type Role, Roles } from '../resources/access.js';
import { ADDON_LABEL, FIELD_MANAGER, MANAGED_BY, USABLE_LABEL } from '../resources/marks.js';
import { ManifestWorks } from '../resources/ocm/work.js';
import { type BindingTarget, validateBinding } from './grants.js';
import { OCM_TOKEN_LABEL } from './subjects.js';

/** How long a role is cached, so that one read serves all of an add-on's clusters. */
const ROLE_CACHE_TTL_MS = 5000;
const ROLE_CACHE_SIZE = 256;

/** A permission that gives access to the account or credentials of any add-on agent in its namespace. */
interface Escalation {
  readonly group: string;
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  /** A rule that is limited to other names than these is harmless. */
  readonly names?: RegExp;
}

/**
 * Troupe has most of these permissions itself, so the API server's escalation check would not stop it from binding
 * them. Permissions on pods and Secrets, which published add-ons ask for, are not listed: Troupe can bind those only if
 * an administrator has allowed it.
 */
const ESCALATIONS: readonly Escalation[] = [
  { group: '', resources: ['serviceaccounts/token'], verbs: ['create', 'subscribe'], names: /-agent$/ },
  { group: '', resources: ['serviceaccounts'], verbs: ['impersonate'], names: /-agent$/ },
  { group: RBAC_GROUP, resources: ['roles', 'clusterroles'], verbs: ['bind', 'escalate'] },
  // A ManifestWork can run anything on the cluster, including pods that read or replace other add-on agents.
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

/** Says why no template may bind this role. The text continues a sentence that starts with the role's name. */
export function validateRole({ metadata: { labels = {} }, rules }: Role): string | undefined {
  if (labels[MANAGED_BY] === FIELD_MANAGER || labels[OCM_TOKEN_LABEL]) return 'was made by Troupe or for an agent';
  const right = escalationIn(rules ?? []);
  if (!right) return undefined;
  const cause = `may ${right}, which leads to the credentials of other add-ons' agents`;
  // Only hub administrators should set the label, but an add-on that is installed on the hub could label its own role.
  if (labels[ADDON_LABEL]) return `${cause}, and the add-on ${labels[ADDON_LABEL]} made it`;
  return labels[USABLE_LABEL] === 'true' ? undefined : `${cause}. To allow that, label it ${USABLE_LABEL}=true`;
}

/** Neither kind gets new bindings. Existing bindings are deleted only for a `forbidden` role. */
interface BindingProblem {
  readonly is: 'forbidden' | 'unreadable';
  readonly why: string;
}

/** Checks the rules of roles on the hub. A role that does not exist passes, because it allows nothing yet. */
export class RoleReviews {
  readonly #reviews = new LRUCache<string, Promise<BindingProblem | undefined>>({
    max: ROLE_CACHE_SIZE,
    ttl: ROLE_CACHE_TTL_MS,
  });

  constructor(
    private readonly api: KubeApi,
    private readonly ownNamespace: string,
  ) {}

  /** Rejects on a transient error. */
  validateBinding(target: BindingTarget): Promise<BindingProblem | undefined> {
    const why = validateBinding(target, this.ownNamespace);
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

  async #review(
    { namespace, roleRef: { kind, name } }: BindingTarget,
    title: string,
  ): Promise<BindingProblem | undefined> {
    const roles = kind === Roles.kind ? Roles : ClusterRoles;
    try {
      const role = await this.api.get(roles, roles.namespaced ? { namespace, name } : { name });
      const why = role && validateRole(role);
      return why === undefined ? undefined : { is: 'forbidden', why: `${title} ${why}` };
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      return { is: 'unreadable', why: `${title} cannot be checked, because Troupe may not get ${roles.plural}` };
    }
  }
}
