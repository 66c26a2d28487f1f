import { keyOf } from '../../resources/meta.js';
import type { Addon, Install, Progression } from '../../resources/ocm/addon.js';
import type { Placement } from '../../resources/ocm/placement.js';
import { isSource, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import {
  override,
  slotOf,
  unhashed,
  type WhyMissing,
  whyUnhashed,
  withHashesFrom,
  withoutDuplicates,
} from '../addon/configs.js';
import { defaultConfigsOf, hasSource, placementsOf } from '../addon/spec.js';
import type { Controls } from './controls.js';
import { type GroupFacts, undecidedGroupOf } from './mandatory-groups.js';
import { ALL_AT_ONCE, compileStrategy, type Strategy } from './strategy.js';

/** Stands for a Placement where an add-on has none. */
export const MANUAL = '';

/** An add-on, and the things that its spec refers to. */
export interface ConfigContext {
  readonly addon: Addon;
  readonly placementNamed: (key: string) => Placement | undefined;
  /** The hash of a template or deployment config as it is now. Empty if there is no such thing. */
  readonly hashOf: (config: Pinned) => string;
  readonly whyMissing?: WhyMissing;
  /** The values that this revision of a chart takes from the cluster's namespace, if it takes any. */
  readonly clusterValuesOf?: ((chart: Pinned, cluster: string) => Pinned | undefined) | undefined;
}

/** Where one Placement's clusters are headed, and at what pace. */
export interface DesiredRevision {
  readonly placement: string;
  readonly configs: readonly Pinned[];
  readonly strategy: Strategy;
  readonly isRollback: boolean;
  /** A setting that cannot be used. It stops every cluster. */
  readonly problem: string | undefined;
  /** A config that is named and not there. It stops the clusters that would get it. */
  readonly missing: string | undefined;
  /** A mandatory group whose clusters are not known yet. No cluster starts until they are. */
  readonly undecidedGroup: string | undefined;
}

export const isUsable = ({ problem, configs }: DesiredRevision): boolean =>
  !problem && configs.every(({ hash }) => hash);

function withLiveHashes(configs: readonly Pinned[], { hashOf }: ConfigContext): Pinned[] {
  return configs.map((config) => ({ ...config, hash: hashOf(config) }));
}

/** Troupe hashes the configs of what it renders. Any other add-on's manager writes the hashes into the status. */
function hashed(configs: readonly Pinned[], written: readonly Pinned[], sources: ConfigContext): Pinned[] {
  return hasSource(sources.addon) ? withLiveHashes(configs, sources) : withHashesFrom(configs, written);
}

export function progressionFor({ status }: Addon, placement: string): Progression | undefined {
  return status?.installProgressions?.find((each) => keyOf(each) === placement);
}

export function defaultsOf(sources: ConfigContext): Pinned[] {
  const { status } = sources.addon;
  const written = pinnedIn(status?.defaultConfigReferences ?? status?.defaultconfigReferences);
  return hashed(withoutDuplicates(unhashed(defaultConfigsOf(sources.addon))), written, sources);
}

/** Names the field that has to be mended: the Placement's entry if it names that kind, or else the defaults. */
function whatIsMissing(
  { addon, whyMissing }: ConfigContext,
  configs: readonly Pinned[],
  own: readonly Pinned[],
  entry: string,
): string | undefined {
  const config = configs.find(({ hash }) => hash === '');
  if (!config || !hasSource(addon)) return undefined;
  const defaults = addon.spec.defaultConfigs?.length ? 'spec.defaultConfigs' : 'spec.supportedConfigs';
  const field = own.map(slotOf).includes(slotOf(config)) ? `${entry}.configs` : defaults;
  return `${field}: ${whyUnhashed([config], whyMissing) ?? ''}`;
}

/** The course that the spec sets for a Placement's clusters. */
export function desiredRevisionOf(
  placement: string,
  sources: ConfigContext,
  controls: Controls,
  decided: Omit<GroupFacts, 'placement'>,
): DesiredRevision {
  const { addon, placementNamed } = sources;
  const index = placementsOf(addon).findLastIndex((each) => keyOf(each) === placement);
  const entry = placementsOf(addon)[index];
  const field = `spec.installStrategy.placements[${index}]`;

  const [defaults, own] = [defaultsOf(sources), unhashed(entry?.configs)];
  const written = pinnedIn(progressionFor(addon, placement)?.configReferences);
  const configs = hashed(override(defaults, own), written.length > 0 ? written : defaults, sources);
  const pace = {
    written: entry?.rolloutStrategy,
    field: `${field}.rolloutStrategy`,
    placement: placementNamed(placement),
    rollsBack: controls.rollsBack,
  };
  const { value: strategy = ALL_AT_ONCE, problem } = checked(() => compileStrategy(pace));
  const groups = checked(() => undecidedGroupOf(strategy.mandatory, { ...decided, placement: pace.placement }));
  return {
    placement,
    configs,
    strategy,
    isRollback: false,
    problem: controls.problem ?? problem ?? groups.problem,
    missing: whatIsMissing(sources, configs, own, field),
    undecidedGroup: groups.value,
  };
}

/** The way back to configs that are known to be good. It has no pace to keep. */
export function rollbackOf(desired: DesiredRevision, good: readonly Pinned[]): DesiredRevision {
  return {
    ...desired,
    configs: good,
    strategy: ALL_AT_ONCE,
    isRollback: true,
    missing: undefined,
    undecidedGroup: undefined,
  };
}

/** The course's configs, with the install's own in their place. */
export function withOwnConfigs({ configs }: DesiredRevision, install: Install, sources: ConfigContext): Pinned[] {
  const own = unhashed(install.spec.configs);
  const written = pinnedIn(install.status?.configReferences);
  return override(configs, own.some(isSource) ? withLiveHashes(own, sources) : hashed(own, written, sources));
}
