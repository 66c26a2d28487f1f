import { sharedIn } from '../../domain/addon/configs.js';
import { hashOf } from '../../resources/hash.js';
import { fingerprintOf, isDeploymentConfig, type Pinned } from '../../resources/ocm/references.js';

/** A name for people, and a hash that tells two edits apart. A lone config has the hash that the CLI shows. */
export function versionOf(given: readonly Pinned[]): string {
  const configs = sharedIn(given);
  const main = configs.find((config) => !isDeploymentConfig(config)) ?? configs[0];
  if (!main) return '';
  const hash = configs.length === 1 ? main.hash : hashOf(fingerprintOf(configs));
  return `${main.name}@${hash.slice(0, 8) || 'missing'}`;
}
