import type { SigningRequest } from '../../resources/access.js';
import { type Applicant, readRequest } from './certificates.js';
import {
  type Agent,
  CLIENT_SIGNER,
  type CustomSigner,
  customSignersIn,
  dnsNameOf,
  type RegistrationSpec,
  subjectOf,
  wantsHubAccess,
} from './subjects.js';

const CLIENT_USAGES = ['client auth', 'digital signature', 'key encipherment'];

export type Judgement =
  /** Without a `signer`, the hub's own controller signs it. */
  | { readonly is: 'matching'; readonly applicant: Applicant; readonly signer: CustomSigner | undefined }
  | { readonly is: 'refused'; readonly why: string };

const sameSet = (a: readonly string[], b: readonly string[]): boolean =>
  a.every((item) => b.includes(item)) && b.every((item) => a.includes(item));

/** Whether a request is exactly what the template lets this cluster's agent have, and comes from that agent. */
export async function judgeRequest(
  { spec }: SigningRequest,
  agent: Agent,
  registration: readonly RegistrationSpec[],
): Promise<Judgement> {
  const refused = (why: string): Judgement => ({ is: 'refused', why });
  const signer = customSignersIn(registration).find(
    ({ signerName }) => signerName === spec.signerName && !signerName.startsWith('kubernetes.io/'),
  );
  if (!signer && !(spec.signerName === CLIENT_SIGNER && wantsHubAccess(registration))) {
    return refused(`the template does not register with the signer ${spec.signerName}`);
  }
  // The colon keeps the agent of `east-2` from passing for that of `east`.
  if (!spec.username?.startsWith(`system:open-cluster-management:${agent.cluster}:`)) {
    return refused(`it does not come from the agent of ${agent.cluster}`);
  }
  if (spec.usages?.some((usage) => !CLIENT_USAGES.includes(usage))) {
    return refused('it asks for more than a client certificate');
  }

  const applicant = await readRequest(Buffer.from(spec.request, 'base64').toString());
  if (!applicant) return refused('its request cannot be read');
  const [asked, allowed] = [applicant.subject, subjectOf(agent, signer)];
  // Older agents add the group that everyone who signs in has anyway.
  const beyondEveryone = (groups: readonly string[]): string[] =>
    groups.filter((group) => group !== 'system:authenticated');
  const isTheSubject =
    asked.user === allowed.user &&
    sameSet(beyondEveryone(asked.groups), beyondEveryone(allowed.groups)) &&
    sameSet(asked.units, allowed.units);
  if (!isTheSubject) return refused('its subject is not the registered one');
  if (applicant.dnsNames.some((name) => name !== dnsNameOf(agent))) {
    return refused('it asks for other names than its own');
  }
  return { is: 'matching', applicant, signer };
}
