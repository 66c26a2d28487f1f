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
export const Roles = builtInKind(rbac('Role'), {});
export const RoleBindings = builtInKind(rbac('RoleBinding'), {});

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

export type SigningRequest = ObjectOf<typeof SigningRequests>;
