import { RBAC_GROUP } from '../../resources/access.js';
import { isDnsLabel } from '../../resources/marks.js';
import type { Ref } from '../../resources/meta.js';
import { digestOf } from '../common/status.js';
import { accountOf, type Agent, groupOf, type RegistrationSpec, wantsHubAccess } from './subjects.js';

/** The one role in a system namespace that gives nothing away. Agents that serve an API need it. */
const HARMLESS_SYSTEM_ROLE = 'extension-apiserver-authentication-reader';

/** How an agent proves who it is: with a token that Troupe pushes, or through one of the drivers of OCM's agent. */
export type Driver = 'push' | 'token' | 'csr';

/** An object that the hub should hold for an agent. */
export interface Grant {
  readonly kind: 'ServiceAccount' | 'Role' | 'RoleBinding';
  readonly ref: Ref;
  readonly body: Readonly<Record<string, unknown>>;
}

export interface GrantPlan {
  readonly grants: readonly Grant[];
  /** The permissions that are not given, each with its field and the reason. */
  readonly refusals: readonly string[];
}

type Permission = NonNullable<NonNullable<RegistrationSpec['kubeClient']>['hubPermissions']>[number];
type Target = NonNullable<Permission['singleNamespace']>;

function targetOf({ type, currentCluster, singleNamespace }: Permission, cluster: string): Target | undefined {
  if (type === 'SingleNamespace') return singleNamespace;
  return (
    currentCluster && {
      namespace: cluster,
      roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: currentCluster.clusterRoleName },
    }
  );
}

function objectionTo({ namespace, roleRef }: Target, ownNamespace: string): string | undefined {
  if (!isDnsLabel(namespace)) return `${JSON.stringify(namespace)} cannot be the name of a namespace`;
  if (namespace === ownNamespace) {
    return `nothing is bound in ${ownNamespace}, which holds the credentials of every cluster`;
  }
  const isHarmless = roleRef.kind === 'Role' && roleRef.name === HARMLESS_SYSTEM_ROLE;
  return namespace.startsWith('kube-') && !isHarmless
    ? `in ${namespace}, only the Role ${HARMLESS_SYSTEM_ROLE} is bound`
    : undefined;
}

/** Lets OCM's agent on that cluster, and nobody else, ask for the account's tokens. */
function tokenAccess(agent: Agent): Grant[] {
  const ref = { name: `${agent.addon}-token-role`, namespace: agent.cluster };
  const resources = { apiGroups: [''], resources: ['serviceaccounts/token'] };
  const rules = [
    { ...resources, resourceNames: [accountOf(agent).name], verbs: ['create'] },
    { ...resources, verbs: ['subscribe'] },
  ];
  const subjects = ['system:open-cluster-management', 'open-cluster-management'].map((prefix) => ({
    apiGroup: RBAC_GROUP,
    kind: 'Group',
    name: `${prefix}:${agent.cluster}`,
  }));
  return [
    { kind: 'Role', ref, body: { rules } },
    { kind: 'RoleBinding', ref, body: { roleRef: { apiGroup: RBAC_GROUP, kind: 'Role', name: ref.name }, subjects } },
  ];
}

/**
 * What the hub should hold for one agent. Each binding names that agent alone, by a name that follows from the cluster
 * and the add-on: never the group of all the add-on's agents, and never a subject from status, which agents can write.
 */
export function planGrants(
  agent: Agent,
  registration: readonly RegistrationSpec[],
  driver: Driver,
  ownNamespace: string,
): GrantPlan {
  if (!wantsHubAccess(registration)) return { grants: [], refusals: [] };
  const subject =
    driver === 'csr'
      ? { apiGroup: RBAC_GROUP, kind: 'Group', name: groupOf(agent) }
      : { kind: 'ServiceAccount', ...accountOf(agent) };
  const bindings = new Map<string, Grant>();
  const refusals: string[] = [];
  for (const [i, { type, kubeClient }] of registration.entries()) {
    for (const [j, permission] of (type === 'KubeClient' ? (kubeClient?.hubPermissions ?? []) : []).entries()) {
      const target = targetOf(permission, agent.cluster);
      const objection = target
        ? objectionTo(target, ownNamespace)
        : `the settings for its type ${permission.type} are missing`;
      if (objection) refusals.push(`spec.registration[${i}].kubeClient.hubPermissions[${j}]: ${objection}`);
      else if (target) {
        // A binding's role cannot change, so another role gets another name.
        const roleRef = { ...target.roleRef, apiGroup: target.roleRef.apiGroup || RBAC_GROUP };
        const ref = {
          namespace: target.namespace,
          name: `troupe:${agent.addon}:${agent.cluster}:${digestOf(roleRef).slice(0, 8)}`,
        };
        bindings.set(JSON.stringify(ref), { kind: 'RoleBinding', ref, body: { roleRef, subjects: [subject] } });
      }
    }
  }
  const account: Grant[] = driver === 'csr' ? [] : [{ kind: 'ServiceAccount', ref: accountOf(agent), body: {} }];
  return { grants: [...account, ...(driver === 'token' ? tokenAccess(agent) : []), ...bindings.values()], refusals };
}
