import { contentOf, hashOf } from '../../resources/hash.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import type { Config } from '../../resources/ocm/addon.js';
import type { DeploymentConfig, Template } from '../../resources/ocm/configs.js';
import {
  byKind,
  configKeyOf,
  isChart,
  isClusterValues,
  isDeploymentConfig,
  isPackage,
  isTemplate,
  kindOf,
  type Pinned,
  pinned,
} from '../../resources/ocm/references.js';
import { remembered } from '../../resources/remembered.js';
import { excessOf } from '../../resources/size.js';
import { RENDER_LIMITS } from '../templates/limits.js';

export const unhashed = (configs: readonly Config[] = []): Pinned[] => configs.map((config) => pinned(config, config));

export function withoutDuplicates(configs: readonly Pinned[]): Pinned[] {
  return configs.filter((config, i) => configs.findIndex((other) => configKeyOf(other) === configKeyOf(config)) === i);
}

/** The kind that a config competes with for its place. */
export const slotOf = (config: Pinned): string => (isPackage(config) ? 'package' : kindOf(config));

/** For each kind, the more specific level replaces the whole list if it names any config of that kind. */
export function override(general: readonly Pinned[], specific: readonly Pinned[]): Pinned[] {
  const replaced = new Set(specific.map(slotOf));
  return byKind(withoutDuplicates([...general.filter((config) => !replaced.has(slotOf(config))), ...specific]));
}

/** Takes each hash from what an add-on's own manager has written. */
export function withHashesFrom(configs: readonly Pinned[], written: readonly Pinned[]): Pinned[] {
  return configs.map((config) => ({
    ...config,
    hash: written.find((other) => other.hash && configKeyOf(other) === configKeyOf(config))?.hash ?? '',
  }));
}

const excessIn = remembered((config: Stored) => excessOf(contentOf(config), RENDER_LIMITS));

/** The same hash as OCM computes, so that taking over a hub starts no rollout. A config that is past a limit has none. */
export const specHashOf = remembered((config: Stored) => (excessIn(config) ? '' : hashOf(contentOf(config))));

export interface ConfigStore {
  readonly templates: { get(name: string): Template | undefined };
  readonly deploymentConfigs: { get(key: string): DeploymentConfig | undefined };
}

export function configIn(store: ConfigStore, reference: Pinned): Template | DeploymentConfig | undefined {
  if (isTemplate(reference)) return store.templates.get(reference.name);
  return isDeploymentConfig(reference) ? store.deploymentConfigs.get(keyOf(reference)) : undefined;
}

/** Why a template or a deployment config that exists has no hash, if it has none. */
export function whyOversized(store: ConfigStore, reference: Pinned): string | undefined {
  const config = configIn(store, reference);
  const excess = config && excessIn(config);
  return (
    excess &&
    `the ${isTemplate(reference) ? 'AddOnTemplate' : 'AddOnDeploymentConfig'} ${keyOf(reference)} is ${excess}`
  );
}

/** Knows better than that it does not exist why a config has no hash. */
export type WhyMissing = ((config: Pinned) => string | undefined) | undefined;

/** Why the first config without a hash has none, for an add-on that Troupe renders. */
export function whyUnhashed(configs: readonly Pinned[], whyMissing?: WhyMissing): string | undefined {
  const config = configs.find(({ hash }) => hash === '');
  if (!config) return undefined;
  const known = whyMissing?.(config);
  if (known) return known;
  if (isChart(config) || isClusterValues(config)) return `the Chart ${config.name} or its values cannot be used`;
  if (isTemplate(config)) return `the AddOnTemplate ${config.name} does not exist`;
  if (isDeploymentConfig(config)) return `the AddOnDeploymentConfig ${keyOf(config)} does not exist`;
  return `the config ${configKeyOf(config)} is neither an AddOnTemplate nor an AddOnDeploymentConfig nor a Chart`;
}

/** Why nothing can be rendered from these configs, if that is so. */
export function whyUnrenderable(configs: readonly Pinned[], whyMissing?: WhyMissing): string | undefined {
  if (configs.some(isTemplate) && configs.some(isChart)) return 'its configs name both an AddOnTemplate and a Chart';
  const lack = configs.some(isPackage) ? undefined : 'its configs name no AddOnTemplate and no Chart';
  return whyUnhashed(configs, whyMissing) ?? lack;
}
