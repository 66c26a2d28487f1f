import type { Verdict } from '../../index.js';
import { type Live, type Seaweed, StatefulSets } from '../kinds.js';
import { credentialsInput } from '../spec/admin-login.js';
import { extraFlagOf } from '../spec/extra-args.js';
import type { Admin, ValidSeaweed } from '../spec/schema.js';
import { type ObservedState, volumesOf } from './observed-state.js';

const type = 'AdminProtected';
const RISK = 'can read and delete every file, and make S3 keys';

const unprotected = (reason: string, message: string): Verdict => ({ type, status: 'False', reason, message });

/** A variable without a `value` may have a `valueFrom`. With an empty password, weed asks for no login. */
const hasOwnPassword = (settings: Pick<Admin, 'extraArgs' | 'env'>): boolean =>
  Boolean(extraFlagOf(settings, 'adminPassword')) ||
  (settings.env ?? []).some(({ name, value }) => name === 'WEED_ADMIN_PASSWORD' && value !== '');

function usesPassword(live: Live, secret: string | undefined): boolean {
  if (secret) return volumesOf(live).some((volume) => volume.secret?.secretName === secret);
  const { command, env } = live.spec?.template?.spec.containers?.[0] ?? {};
  return hasOwnPassword({ extraArgs: command, env });
}

/** The field that makes the admin reachable from outside the cluster, if one does. */
function exposureOf({ spec }: ValidSeaweed, admin: Admin): string | undefined {
  if (admin.ingress?.enabled) return 'spec.admin.ingress';
  if (['NodePort', 'LoadBalancer'].includes(admin.service?.type ?? '')) return 'spec.admin.service';
  return (admin.hostNetwork ?? spec.hostNetwork) ? 'hostNetwork' : undefined;
}

function openCondition(seaweed: ValidSeaweed, admin: Admin): Verdict {
  const exposure = exposureOf(seaweed, admin);
  const remedy = 'Set spec.admin.credentialsSecret';
  return exposure
    ? unprotected(
        'ExposedWithoutCredentials',
        `The admin has no password, and ${exposure} exposes it. Whoever reaches it from outside the cluster ${RISK}. ${remedy}`,
      )
    : unprotected('NoCredentials', `The admin has no password, so any pod that reaches it ${RISK}. ${remedy}`);
}

/** Whether the admin asks for a login. An adopted pod template may differ from the spec, so the live one decides. */
export function adminProtectedCondition(seaweed: ValidSeaweed, observed: ObservedState): Verdict[] {
  const { admin } = seaweed.spec;
  if (!admin) return [];
  const secret = admin.credentialsSecret?.name;
  if (!secret && !hasOwnPassword(admin)) return [openCondition(seaweed, admin)];
  const problem = secret && credentialsInput(seaweed, secret).problem;
  if (problem) {
    const effect = 'A new admin does not start, and one that the SeaweedFS operator made may ask for no password';
    return [unprotected('PasswordMissing', `spec.admin.credentialsSecret: ${problem}. ${effect}`)];
  }
  const name = `${seaweed.name}-admin`;
  const live = observed.get({ kind: StatefulSets, name });
  if (live && !usesPassword(live, secret)) {
    const message = `The StatefulSet ${name} does not use ${secret ? `the Secret ${secret}` : 'the password'} yet. Unless an upgrade is under way, delete that StatefulSet, and Troupe creates it from the spec`;
    return [unprotected('CredentialsNotApplied', message)];
  }
  return [{ type, status: 'True', reason: 'LoginRequired', message: 'The admin asks for a password' }];
}

/** Workers without an admin are refused when a spec is written. A Seaweed that already runs so is still repaired. */
export function workerProblems({ spec }: ValidSeaweed, { metadata, status }: Seaweed): string[] {
  const wasRefused = status?.conditions?.some(({ reason }) => reason === 'InvalidSpec');
  const wasAccepted = status?.observedGeneration === metadata.generation && !wasRefused;
  return spec.worker && !spec.admin && !wasAccepted
    ? ['spec.worker: needs spec.admin, which gives the workers their jobs']
    : [];
}
