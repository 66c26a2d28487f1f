import { configIn, specHashOf, unhashed, whyOversized } from '../../domain/addon/configs.js';
import { defaultConfigsOf, placementsOf } from '../../domain/addon/spec.js';
import type { ConfigContext } from '../../domain/rollout/desired-revision.js';
import { historyOf } from '../../domain/rollout/history.js';
import { rolloutRecordsOf } from '../../domain/rollout/record.js';
import { contentOf } from '../../resources/hash.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { isChart, isTemplate, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { ChartResolver } from '../../sources/helm/resolver.js';
import type { AddonContext } from './context.js';

/** The content behind a hash that a plan uses. */
export interface Found {
  readonly content: object;
  /** Whether the hub agrees. A replica whose cache is behind would otherwise roll a cluster back to what it last saw. */
  readonly isCurrent: () => Promise<boolean>;
}

export type Lookups = Pick<ConfigContext, 'hashOf' | 'whyMissing' | 'clusterValuesOf'>;

/** The Charts that the add-on or its installs ask for. */
export function chartsNamedBy(addon: Addon, installs: readonly Install[]): Pinned[] {
  const own = [...placementsOf(addon), ...installs.map(({ spec }) => spec)].flatMap(({ configs = [] }) => configs);
  return unhashed([...defaultConfigsOf(addon), ...own].filter(isChart));
}

/** Everything that has been pinned for the add-on, most recently wanted first. */
export function pinnedFor(addon: Addon, installs: readonly Install[]): Pinned[] {
  const { installProgressions = [], defaultConfigReferences, defaultconfigReferences } = addon.status ?? {};
  return [
    ...installProgressions.flatMap(({ configReferences }) => pinnedIn(configReferences)),
    ...pinnedIn(defaultConfigReferences ?? defaultconfigReferences),
    ...installs.flatMap(({ status }) => pinnedIn(status?.configReferences)),
    ...[...rolloutRecordsOf(addon).values()].flatMap(({ good }) => good),
    ...historyOf(addon)
      .toReversed()
      .flatMap(({ courses }) => courses.flatMap(({ configs }) => configs)),
  ];
}

/** Looks up the configs that an add-on names. Nothing to do with charts is read until it names one. */
export class Catalogue {
  #charts: ChartResolver | undefined;

  constructor(
    private readonly ctx: AddonContext,
    private readonly onChange: () => void,
  ) {}

  /** Resolves with whether all is known that a plan needs. If not, `onChange` follows. */
  async survey(addon: Addon): Promise<boolean> {
    const { context, api, revisions, options } = this.ctx;
    const installs = this.ctx.installs.values();
    const named = chartsNamedBy(addon, installs);
    // A rollback may return to a chart that the spec no longer names.
    if (!this.#charts && named.length === 0 && !pinnedFor(addon, []).some(isChart)) return true;
    this.#charts ??= new ChartResolver({
      context,
      api,
      revisions,
      helm: options.renderer.helm,
      onChange: this.onChange,
    });
    return this.#charts.survey(named, pinnedFor(addon, installs));
  }

  /** For one plan. What it looks up is put in `used`. */
  lookups(used: Map<string, Found>): Lookups {
    const { api, hub } = this.ctx;
    // The library's watches are this actor's own, and began after its predecessor's last write.
    const charts = this.#charts?.lookups((hash, content) => {
      used.set(hash, { content, isCurrent: () => Promise.resolve(true) });
    });
    return {
      ...charts,
      hashOf: (reference) => {
        if (isChart(reference)) return charts?.hashOf(reference) ?? '';
        const config = configIn(hub, reference);
        const hash = config ? specHashOf(config) : '';
        if (!config || !hash) return '';
        const { kind } = isTemplate(reference) ? hub.templates : hub.deploymentConfigs;
        const isCurrent = async (): Promise<boolean> => {
          const live = await api.get(kind, config.metadata);
          return live !== undefined && specHashOf(live) === hash;
        };
        used.set(hash, { content: contentOf(config), isCurrent });
        return hash;
      },
      whyMissing: (reference) => whyOversized(hub, reference) ?? charts?.whyMissing(reference),
    };
  }
}
