import { INSTANCE } from '../labels.js';
import type { Problem } from './condition.js';
import { CONFIG_FILE, secretNameOf, type SecretRole } from './layout.js';
import { caIn, identityIn, isTrusted } from './pem.js';
import type { SecuritySecrets } from './secrets.js';
import type { Authority } from './state.js';
import { readToml } from './toml.js';

// A Secret that was there before Troupe first needed its name is never overwritten by mistake.

function faultIn(secrets: SecuritySecrets, role: SecretRole, seaweed: string, now: number): string | undefined {
  const files = secrets.files(role);
  if (!files || secrets.isOwned(role)) return undefined;
  if (secrets.isUnrelated(role)) {
    return `exists already, and is not this Seaweed's. Delete it, or label it ${INSTANCE}=${seaweed} to have it used`;
  }
  if (role === 'ca' && !caIn(files, now)) {
    return 'needs a CA certificate that has not expired in tls.crt, and its RSA or ECDSA key in tls.key';
  }
  return role === 'config' && !readToml(files[CONFIG_FILE]) ? `needs valid TOML in ${CONFIG_FILE}` : undefined;
}

/** Whether Troupe has had the CA's Secret before, or it came with the pods and has issued their certificate. */
export function isKnownCa(secrets: SecuritySecrets, authority: Authority | undefined, now: number): boolean {
  if (authority && authority.is !== 'certManager' && (authority.is !== 'steady' || authority.signer)) return true;
  const [ca, leaf] = [caIn(secrets.files('ca'), now), identityIn(secrets.files('server'), now)];
  const isInherited = !authority || secrets.isFromCertManager('ca');
  return isInherited && ca !== undefined && leaf !== undefined && isTrusted(leaf, [ca.certificate]);
}

/** Why one of the Secrets that Troupe is about to start using cannot be used. */
export function conflictAmong(
  secrets: SecuritySecrets,
  roles: readonly SecretRole[],
  seaweed: string,
  now: number,
): Problem | undefined {
  const [message] = roles.flatMap((role) => {
    const fault = faultIn(secrets, role, seaweed, now);
    return fault ? `The Secret ${secretNameOf(seaweed, role)} ${fault}` : [];
  });
  return message ? { reason: 'Blocked', message } : undefined;
}
