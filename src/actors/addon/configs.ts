import { contentOf, hashOf } from '../../resources/hash.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import type { Config } from '../../resources/ocm/addon.js';
import { configKeyOf, isDeploymentConfig, isTemplate, type Pinned, pinned } from '../../resources/ocm/references.js';

export const unhashed = (configs: readonly Config[] = []): Pinned[] => configs.map((config) => pinned(config, config));

const kindOf = ({ group, resource }: Pinned): string => `${group} ${resource}`;

export function withoutDuplicates(configs: readonly Pinned[]): Pinned[] {
  return configs.filter((config, i) => configs.findIndex((other) => configKeyOf(other) === configKeyOf(config)) === i);
}

/** For each kind, the more specific level replaces the whole list if it names any config of that kind. */
export function override(general: readonly Pinned[], specific: readonly Pinned[]): Pinned[] {
  const replaced = new Set(specific.map(kindOf));
  const merged = withoutDuplicates([...general.filter((config) => !replaced.has(kindOf(config))), ...specific]);
  return merged.sort((a, b) => Number(kindOf(a) > kindOf(b)) - Number(kindOf(a) < kindOf(b)));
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

export const isRenderable = (config: Pick<Config, 'group' | 'resource'>): boolean =>
  isTemplate(config) || isDeploymentConfig(config);

/** Why a template add-on cannot be rolled out with these configs, if it cannot. */
export function problemWith(configs: readonly Pinned[]): string | undefined {
  const unusable = configs.find(({ hash }) => hash === '');
  if (!unusable) return configs.some(isTemplate) ? undefined : 'its configs name no AddOnTemplate';
  if (!isRenderable(unusable))
    return `the config ${configKeyOf(unusable)} is neither an AddOnTemplate nor an AddOnDeploymentConfig`;
  return isTemplate(unusable)
    ? `the AddOnTemplate ${unusable.name} does not exist`
    : `the AddOnDeploymentConfig ${keyOf(unusable)} does not exist`;
}
