import { KubeconfigRefused } from '../../resources/api.js';
import type { Kubeconfig, UserFields } from './kubeconfig.js';

/** What `--allow-kubeconfig` can name. The words are Istio's, plus `certificateAuthority`. */
export const ALLOWANCES = [
  'exec',
  'tokenFile',
  'clientKey',
  'clientCertificate',
  'certificateAuthority',
  'gcp',
  'azure',
] as const;

export type Allowance = (typeof ALLOWANCES)[number];

interface Risk {
  readonly field: string;
  readonly does: 'runs a program' | 'reads a file' | 'is not supported';
  readonly allowedBy?: Allowance;
}

const USER_RISKS: readonly (Risk & { field: keyof UserFields })[] = [
  { field: 'exec', does: 'runs a program', allowedBy: 'exec' },
  { field: 'tokenFile', does: 'reads a file', allowedBy: 'tokenFile' },
  { field: 'token-file', does: 'reads a file', allowedBy: 'tokenFile' },
  { field: 'client-key', does: 'reads a file', allowedBy: 'clientKey' },
  { field: 'client-certificate', does: 'reads a file', allowedBy: 'clientCertificate' },
];

const CA_RISK: Risk = { field: 'certificate-authority', does: 'reads a file', allowedBy: 'certificateAuthority' };

/** The client library acts on these settings whatever the provider is called. */
const PROVIDER_SETTING_RISKS: readonly Risk[] = [
  { field: 'exec', does: 'runs a program', allowedBy: 'exec' },
  { field: 'tokenFile', does: 'reads a file', allowedBy: 'tokenFile' },
  { field: 'idp-certificate-authority', does: 'reads a file', allowedBy: 'certificateAuthority' },
];

function providerRisks(provider: UserFields['auth-provider']): Risk[] {
  if (!provider) return [];
  const settings = PROVIDER_SETTING_RISKS.filter(({ field }) => provider.config?.[field]);
  const risks = settings.map((risk) => ({ ...risk, field: `auth-provider.config.${risk.field}` }));
  const field = `auth-provider ${JSON.stringify(provider.name)}`;
  if (provider.name === 'gcp' || provider.name === 'azure')
    risks.push({ field, does: 'runs a program', allowedBy: provider.name });
  else if (provider.name !== 'oidc') risks.push({ field, does: 'is not supported' });
  return risks;
}

/** Refuses whatever would run a program or read a file, in every entry, used or not. */
export function assertHarmless(config: Kubeconfig, allowed: readonly Allowance[]): void {
  const users = (config.users ?? []).map(({ user }) => user ?? {});
  const risks = [
    ...users.flatMap((user) => [
      ...USER_RISKS.filter(({ field }) => user[field]),
      ...providerRisks(user['auth-provider']),
    ]),
    ...(config.clusters?.some(({ cluster }) => cluster['certificate-authority']) ? [CA_RISK] : []),
  ];
  const problems = risks
    .filter(({ allowedBy }) => !allowedBy || !allowed.includes(allowedBy))
    .map(
      ({ field, does, allowedBy }) =>
        `${field}, which ${does}${allowedBy ? ` (--allow-kubeconfig ${allowedBy} permits it)` : ''}`,
    );
  if (problems.length > 0) throw new KubeconfigRefused(`the kubeconfig uses ${[...new Set(problems)].join(', and ')}`);
}
