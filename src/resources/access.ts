import { z } from 'zod';
import { list, part, text } from './fields.js';
import { builtInKind, type KindName, type ObjectOf } from './kind.js';

export const RBAC_GROUP = 'rbac.authorization.k8s.io';

const rbac = (kind: string): KindName => ({
  group: RBAC_GROUP,
  version: 'v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
});

export const ServiceAccounts = builtInKind(
  { group: '', version: 'v1', kind: 'ServiceAccount', plural: 'serviceaccounts', namespaced: true },
  {},
);

const names = list(z.string());
const policyRule = z.object({ apiGroups: names, resources: names, resourceNames: names, verbs: names });
const roleBody = { rules: z.array(policyRule).nullish() };

export const Roles = builtInKind(rbac('Role'), roleBody);
export const ClusterRoles = builtInKind({ ...rbac('ClusterRole'), namespaced: false }, roleBody);
export const RoleBindings = builtInKind(rbac('RoleBinding'), {
  roleRef: z.object({ apiGroup: z.string(), kind: z.string(), name: z.string() }),
});

export const SigningRequests = builtInKind(
  {
    group: 'certificates.k8s.io',
    version: 'v1',
    kind: 'CertificateSigningRequest',
    plural: 'certificatesigningrequests',
    namespaced: false,
  },
  {
    spec: z.object({ request: z.string(), signerName: z.string(), username: text, usages: list(z.string()) }),
    status: part({ certificate: text, conditions: list(z.object({ type: z.string() })) }),
  },
);

export type PolicyRule = z.infer<typeof policyRule>;
export type Role = ObjectOf<typeof Roles>;
export type SigningRequest = ObjectOf<typeof SigningRequests>;
