import { conditionOf } from '../../resources/conditions.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { isChart, isClusterValues, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import type { Lookups } from '../addon/catalogue.js';

/**
 * What the controller last made of an add-on's Charts, for planning without it. Nobody else can hash a Chart, because
 * that takes its archive, its Secrets and the salt.
 */
export function recordedCharts(addon: Addon, installs: ReadonlyMap<string, Install>): Required<Lookups> {
  const { installProgressions = [], defaultConfigReferences, defaultconfigReferences } = addon.status ?? {};
  const givenTo = (install: Install | undefined): Pinned[] => pinnedIn(install?.status?.configReferences);
  const charts = [
    ...installProgressions.flatMap(({ configReferences }) => pinnedIn(configReferences)),
    ...pinnedIn(defaultConfigReferences ?? defaultconfigReferences),
    ...[...installs.values()].flatMap(givenTo),
  ].filter(isChart);
  const reasons = [
    conditionOf(addon, 'Ready')?.message,
    ...installProgressions.flatMap(({ conditions = [] }) => conditions.map(({ message }) => message)),
  ].flatMap((message) => /the Chart .*/.exec(message ?? '')?.[0] ?? []);
  return {
    hashOf: ({ name }) => charts.find((chart) => chart.name === name)?.hash ?? '',
    clusterValuesOf: (_chart, cluster) => givenTo(installs.get(cluster)).find(isClusterValues),
    whyMissing: ({ name }) =>
      reasons.find((reason) => [':', ' '].some((end) => reason.startsWith(`the Chart ${name}${end}`))) ??
      `the controller has not read the Chart ${name} yet`,
  };
}
