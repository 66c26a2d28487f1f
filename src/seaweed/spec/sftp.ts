import { extraFlagOf } from './extra-args.js';
import type { Spec } from './schema.js';

/** What `spec.sftp` still needs. weed exits at once without users or a host key, so such a gateway is not deployed. */
export function missingForSftp({ sftp, filer }: Spec): string[] {
  if (!sftp) return [];
  const hasFlag = (...names: string[]): boolean => names.some((name) => extraFlagOf(sftp, name));
  return Object.entries({
    'spec.filer': filer,
    userStoreSecret: (sftp.userStoreSecret?.name && sftp.userStoreSecret.key) || hasFlag('userStoreFile'),
    hostKeysSecret: sftp.hostKeysSecret?.name || hasFlag('hostKeysFolder', 'sshPrivateKey'),
  }).flatMap(([field, isGiven]) => (isGiven ? [] : field));
}
