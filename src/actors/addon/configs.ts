import { contentOf, hashOf } from '../../resources/hash.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import type { Config } from '../../resources/ocm/addon.js';
import {
  byKind,
  configKeyOf,
  isDeploymentConfig,
  isTemplate,
  kindOf,
  type Pinned,
  pinned,
} from '../../resources/ocm/references.js';

export const unhashed = (configs: readonly Config[] = []): Pinned[] => configs.map((config) => pinned(config, config));

export function withoutDuplicates(configs: readonly Pinned[]): Pinned[] {
  return configs.filter((config, i) => configs.findIndex((other) => configKeyOf(other) === configKeyOf(config)) === i);
}

/** For each kind, the more specific level replaces the whole list if it names any config of that kind. */
export function override(general: readonly Pinned[], specific: readonly Pinned[]): Pinned[] {
  const replaced = new Set(specific.map(kindOf));
  return byKind(withoutDuplicates([...general.filter((config) => !replaced.has(kindOf(config))), ...specific]));
}

/** Takes each hash from what an add-on's own manager has written. */
export function withHashesFrom(configs: readonly Pinned[], written: readonly Pinned[]): Pinned[] {
  return configs.map((config) => ({
    ...config,
    hash: written.find((other) => other.hash && configKeyOf(other) === configKeyOf(config))?.hash ?? '',
  }));
}

const hashes = new WeakMap<Stored, string>();

/** The same hash as OCM computes, so that taking over a hub starts no rollout. */
export function specHashOf(config: Stored): string {
  const hash = hashes.get(config) ?? hashOf(contentOf(config));
  hashes.set(config, hash);
  return hash;
}

/** Why the first config without a hash has none, for an add-on that Troupe renders. */
export function whyUnhashed(configs: readonly Pinned[]): string | undefined {
  const config = configs.find(({ hash }) => hash === '');
  if (!config) return undefined;
  if (isTemplate(config)) return `the AddOnTemplate ${config.name} does not exist`;
  if (isDeploymentConfig(config)) return `the AddOnDeploymentConfig ${keyOf(config)} does not exist`;
  return `the config ${configKeyOf(config)} is neither an AddOnTemplate nor an AddOnDeploymentConfig`;
}

/** Why nothing can be rendered from these configs, if that is so. */
export function whyUnrenderable(configs: readonly Pinned[]): string | undefined {
  return whyUnhashed(configs) ?? (configs.some(isTemplate) ? undefined : 'its configs name no AddOnTemplate');
}
