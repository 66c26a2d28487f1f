import type { Fault } from '../../domain/cluster/health.js';
import { CredentialsUnavailable, hasCode } from '../../kube/api.js';
import { isCertificateError, messageOf } from '../../system/errors.js';

export const unreachableAt = (server: string): string => `${server} is unreachable: `;

/** What a failed probe means. */
export function faultIn(error: unknown, server: string): Fault {
  const cause = messageOf(error);
  if (error instanceof CredentialsUnavailable) return { reason: 'CredentialsUnavailable', message: cause };
  if (hasCode(error, 401)) {
    return { reason: 'CredentialsRejected', message: `${server} rejected the credentials (401 Unauthorized)` };
  }
  if (hasCode(error, 403)) return { reason: 'CredentialsRejected', message: `${server} denied access: ${cause}` };
  return isCertificateError(error)
    ? { reason: 'ServerNotTrusted', message: `the certificate of ${server} is not trusted: ${cause}` }
    : { reason: 'Unreachable', message: unreachableAt(server) + cause };
}
