import type { Kind } from '../kind.js';
import { type Addon, Addons, type Install, Installs } from './addon.js';
import { type DeploymentConfig, DeploymentConfigs, type Template, Templates } from './configs.js';

/** How this hub serves the add-on API. */
export interface AddonApi {
  readonly addons: Kind<Addon>;
  readonly installs: Kind<Install>;
  readonly templates: Kind<Template>;
  readonly deploymentConfigs: Kind<DeploymentConfig>;
  /** Troupe's own CRDs take the fields of both versions, and a few more. */
  readonly ownCrds: boolean;
}

export const OWN_ADDON_API: AddonApi = {
  addons: Addons,
  installs: Installs,
  templates: Templates,
  deploymentConfigs: DeploymentConfigs,
  ownCrds: true,
};

/** Which API versions' fields the hub takes on this kind. */
export function formsOf(addonApi: AddonApi, kind: 'addons' | 'installs'): { alpha: boolean; beta: boolean } {
  const isAlpha = addonApi[kind].version === 'v1alpha1';
  return { alpha: addonApi.ownCrds || isAlpha, beta: addonApi.ownCrds || !isAlpha };
}
