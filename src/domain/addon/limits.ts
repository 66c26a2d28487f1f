import type { Addon, Config } from '../../resources/ocm/addon.js';
import { MIB, type SizeLimits } from '../../resources/size.js';

// Planning compares each of these with the others.

const MOST_PLACEMENTS = 200;
const MOST_CONFIGS = 100;

export function whyTooManyConfigs(configs: readonly Partial<Config>[] = []): string | undefined {
  return configs.length > MOST_CONFIGS
    ? `there are ${configs.length} configs, and the limit is ${MOST_CONFIGS}`
    : undefined;
}

/** Names the field that makes an add-on too large to plan, if one does. Its installs keep their revisions, and none is removed. */
export function whyTooLarge({ spec }: Addon): string | undefined {
  const [field, placements] = ['spec.installStrategy.placements', spec.installStrategy?.placements ?? []];
  if (placements.length > MOST_PLACEMENTS) {
    return `${field}: there are ${placements.length} Placements, and the limit is ${MOST_PLACEMENTS}`;
  }
  const lists = [
    ['spec.defaultConfigs', spec.defaultConfigs],
    ['spec.supportedConfigs', spec.supportedConfigs],
    ...placements.map(({ configs }, i) => [`${field}[${i}].configs`, configs] as const),
  ] as const;
  for (const [name, configs] of lists) {
    const why = whyTooManyConfigs(configs);
    if (why) return `${name}: ${why}`;
  }
  return undefined;
}

/** What an add-on may render to on one cluster. */
export const RENDER_LIMITS: SizeLimits = { bytes: 8 * MIB, values: 500_000 };
