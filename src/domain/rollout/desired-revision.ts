import { keyOf, type Stored } from '../../resources/meta.js';
import type { Addon, Install, Progression } from '../../resources/ocm/addon.js';
import type { Placement } from '../../resources/ocm/placement.js';
import { configKeyOf, isSource, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import { override, slotOf, unhashed, type WhyMissing, whyUnhashed, withoutDuplicates } from '../addon/configs.js';
import type { SourceRecords } from '../addon/source-records.js';
import { defaultConfigsOf, hasSource, placementsOf, statedDefaultsOf } from '../addon/spec.js';
import { checkMeasurement } from '../measurement/spec.js';
import type { Wait } from '../reasons.js';
import { type GroupFacts, undecidedGroupOf } from './mandatory-groups.js';
import { hasStages } from './stages.js';
import { ALL_AT_ONCE, compileStrategy, type Strategy, type StrategyInput } from './strategy.js';

/** Stands for a Placement where an add-on has none. */
export const MANUAL = '';

/** An add-on, and the things that its spec refers to. */
export interface ConfigContext {
  readonly addon: Addon;
  readonly placementNamed: (key: string) => Placement | undefined;
  /** The hash of a template or deployment config as it is now. Empty if there is no such thing. */
  readonly hashOf: (config: Pinned) => string;
  readonly whyMissing?: WhyMissing;
  /** For a plan outside the controller: the controller's whole message about a config that has no hash. */
  readonly statedProblemOf?: (config: Pinned) => string | undefined;
  readonly sourceRecords?: SourceRecords | undefined;
  /** What the cluster adds to these configs, each of which has a hash. */
  readonly clusterConfigsOf?: ((configs: readonly Pinned[], cluster: Stored) => readonly Pinned[]) | undefined;
  /** The keys of the cluster labels that a render reads because of this config, at any hash that is current or in use. */
  readonly labelKeysOf?: ((config: Pinned) => readonly string[]) | undefined;
  /** Whether a deployment config has registries, which take the place of the cluster's. */
  readonly setsRegistries?: ((config: Pinned) => boolean) | undefined;
}

/** The configs that one Placement's clusters should get, and the strategy for rolling them out. */
export interface DesiredRevision {
  readonly placement: string;
  /** With the generation of the clusters' labels and values, once those have changed. */
  readonly configs: readonly Pinned[];
  readonly strategy: Strategy;
  readonly isRollback: boolean;
  /** Whether it is older than the newest, so that clusters get the labels and values that they had then. */
  readonly isFormer: boolean;
  /** Why no cluster may start, for a reason that lies in the order of the stages. */
  readonly gate: Wait | undefined;
  /** A setting that cannot be used. It stops every cluster. */
  readonly problem: string | undefined;
  /** A config that is named and not there. It stops the clusters that would get it. */
  readonly missing: string | undefined;
  /** A mandatory group whose clusters are not known yet. No cluster starts until they are. */
  readonly undecidedGroup: string | undefined;
}

export const isUsable = ({ problem, configs }: Pick<DesiredRevision, 'problem' | 'configs'>): boolean =>
  !problem && configs.every(({ hash }) => hash);

/** A return to configs that are known to be good, on all clusters at once. */
export function returningTo(configs: readonly Pinned[], desired: DesiredRevision): DesiredRevision {
  return {
    ...desired,
    configs,
    strategy: ALL_AT_ONCE,
    isRollback: true,
    isFormer: true,
    gate: undefined,
    undecidedGroup: undefined,
  };
}

const withHashes = (configs: readonly Pinned[], hashOf: ConfigContext['hashOf']): Pinned[] =>
  configs.map((config) => ({ ...config, hash: hashOf(config) }));

/** Troupe hashes the configs of what it renders. Any other add-on's manager writes the hashes into the status. */
function hashed(configs: readonly Pinned[], written: readonly Pinned[], { addon, hashOf }: ConfigContext): Pinned[] {
  const writtenHashOf = (config: Pinned): string =>
    written.find((other) => other.hash && configKeyOf(other) === configKeyOf(config))?.hash ?? '';
  return withHashes(configs, hasSource(addon) ? hashOf : writtenHashOf);
}

export function progressionFor({ status }: Addon, placement: string): Progression | undefined {
  return status?.installProgressions?.find((each) => keyOf(each) === placement);
}

export function defaultsOf(context: ConfigContext): Pinned[] {
  const { addon } = context;
  return hashed(withoutDuplicates(unhashed(defaultConfigsOf(addon))), statedDefaultsOf(addon), context);
}

/** Names the field that has to be fixed: the Placement's entry if it names that kind, or else the defaults. */
function whatIsMissing(
  { addon, whyMissing, statedProblemOf }: ConfigContext,
  configs: readonly Pinned[],
  own: readonly Pinned[],
  entry: string,
): string | undefined {
  const config = configs.find(({ hash }) => hash === '');
  if (!config || !hasSource(addon)) return undefined;
  const defaults = addon.spec.defaultConfigs?.length ? 'spec.defaultConfigs' : 'spec.supportedConfigs';
  const field = own.map(slotOf).includes(slotOf(config)) ? `${entry}.configs` : defaults;
  return statedProblemOf?.(config) ?? `${field}: ${whyUnhashed([config], whyMissing) ?? ''}`;
}

/** The revision that the spec asks for on a Placement's clusters. */
export function desiredRevisionOf(
  placement: string,
  context: ConfigContext,
  controls: Pick<DesiredRevision, 'problem'> & Pick<StrategyInput, 'rollsBack'>,
  decided: Omit<GroupFacts, 'placement'>,
): DesiredRevision {
  const { addon, placementNamed } = context;
  const index = placementsOf(addon).findLastIndex((each) => keyOf(each) === placement);
  const entry = placementsOf(addon)[index];
  const field = `spec.installStrategy.placements[${index}]`;

  const [defaults, own] = [defaultsOf(context), unhashed(entry?.configs)];
  const written = pinnedIn(progressionFor(addon, placement)?.configReferences);
  const configs = hashed(override(defaults, own), written.length > 0 ? written : defaults, context);
  const input = {
    written: entry?.rolloutStrategy,
    field: `${field}.rolloutStrategy`,
    placement: placementNamed(placement),
    rollsBack: controls.rollsBack,
    isStage: hasStages(addon),
  };
  const { value: strategy = ALL_AT_ONCE, problem } = checked(() => compileStrategy(input));
  const measurement = checked(() => checkMeasurement(addon, placement, strategy.minSuccessMs));
  const groups = checked(() => undecidedGroupOf(strategy.mandatory, { ...decided, placement: input.placement }));
  return {
    placement,
    configs,
    strategy,
    isRollback: false,
    isFormer: false,
    gate: undefined,
    problem: controls.problem ?? problem ?? measurement.problem ?? groups.problem,
    missing: whatIsMissing(context, configs, own, field),
    undecidedGroup: groups.value,
  };
}

/** The desired configs, overridden by the install's own. */
export function withOwnConfigs(configs: readonly Pinned[], install: Install, context: ConfigContext): Pinned[] {
  const own = unhashed(install.spec.configs);
  const written = pinnedIn(install.status?.configReferences);
  return override(configs, own.some(isSource) ? withHashes(own, context.hashOf) : hashed(own, written, context));
}
