import { pino } from 'pino';
import { chartsNamedBy, type Lookups, pinnedFor } from '../actors/addon/catalogue.js';
import { CONFIGURED } from '../domain/install/progress.js';
import type { KubeApi } from '../kube/api.js';
import { conditionOf } from '../resources/conditions.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import { clusterValuesFor, isChart, isClusterValues, type Pinned, pinnedIn } from '../resources/ocm/references.js';
import { type Helm, HelmFailure } from '../sources/helm/program.js';
import { ChartResolver } from '../sources/helm/resolver.js';
import { pause, systemClock as clock } from '../system/clock.js';
import { WorkQueue } from '../system/work-queue.js';
import type { Contents } from './contents.js';

// A chart's hash is salted, and covers its archive and values from Secrets, so a view of the hub does not give it.

const POLL_MS = 25;
const SURVEY_MS = 120_000;
const NOT_PULLED = 'only the controller pulls';

export interface ChartFacts extends Lookups {
  /** A Chart has changed, and the controller has not yet said what it comes to. */
  readonly pending: boolean;
}

/** What the controller last wrote into the statuses. It takes no right to Secrets. */
export function statedCharts(addon: Addon, installs: readonly Install[]): ChartFacts {
  const pinned = pinnedFor(addon, installs).filter(isChart);
  const statedFor = ({ name }: Pinned): Pinned | undefined => pinned.find((each) => each.name === name);
  const byCluster = new Map(installs.map((install) => [install.metadata.namespace, install]));
  const complaints = [addon.status, ...(addon.status?.installProgressions ?? [])].flatMap(
    (each) => each?.conditions ?? [],
  );
  const complaint = complaints.find(({ reason }) => reason === 'Invalid')?.message.replace(/^spec\S*: /, '');
  return {
    pending: chartsNamedBy(addon, installs).some((chart) => !statedFor(chart)) && complaint === undefined,
    hashOf: (chart) => statedFor(chart)?.hash ?? '',
    whyMissing: (config) => (isChart(config) || isClusterValues(config) ? complaint : undefined),
    clusterValuesOf(chart, cluster) {
      const install = byCluster.get(cluster);
      const given = pinnedIn(install?.status?.configReferences);
      // One that waits, and has the chart already, waits for values of its own.
      const awaitsValues =
        conditionOf(install, CONFIGURED)?.status === 'False' && given.some(({ hash }) => hash === chart.hash);
      return awaitsValues ? clusterValuesFor(cluster, 'next') : given.find(isClusterValues);
    },
  };
}

export interface SurveyOptions {
  readonly api: KubeApi;
  readonly contents: Contents;
  readonly signal: AbortSignal;
  /** Without it nothing is pulled, and the statuses stand in for whatever cannot be worked out. */
  readonly helm?: Helm | undefined;
}

const unable = (): Promise<never> => Promise.reject(new HelmFailure('unavailable', NOT_PULLED));

/** Works out what one add-on's Charts come to just now, with the controller's own library. */
export class ChartSurvey {
  #library: ChartResolver | undefined;

  constructor(private readonly options: SurveyOptions) {}

  async factsOf(addon: Addon, installs: readonly Install[]): Promise<ChartFacts> {
    const stated = statedCharts(addon, installs);
    const [named, pinned] = [chartsNamedBy(addon, installs), pinnedFor(addon, installs)];
    if (named.length === 0 && !pinned.some(isChart)) return stated;
    const library = (this.#library ??= this.#open(addon.metadata.name));
    for (const deadline = clock.now() + SURVEY_MS; !(await library.survey(named, pinned));) {
      if (clock.now() > deadline) throw new Error(`the charts of ${addon.metadata.name} could not be read in time`);
      await pause(POLL_MS, this.options.signal);
    }
    const { revisions } = this.options.contents;
    const lookups = library.lookups((hash, content) => revisions.draft(hash, content));
    const problems = named.flatMap((chart) => lookups.whyMissing(chart) ?? []);
    if (this.options.helm || problems.length === 0) return { ...lookups, pending: false };
    if (revisions.isForbidden) return stated;
    const isUnheeded = problems.every((problem) => problem.includes(NOT_PULLED)) && named.every(stated.hashOf);
    return { ...stated, pending: stated.pending || isUnheeded };
  }

  #open(key: string): ChartResolver {
    const { api, contents, signal, helm = { pull: unable, template: unable } } = this.options;
    const around = { clock, signal, log: pino({ enabled: false }), mayRun: () => true, onFailure: () => undefined };
    const { revisions } = contents;
    return new ChartResolver({
      context: { key, signal, queue: (work) => new WorkQueue(work, around) },
      api: api.within({ signal }),
      revisions,
      helm,
      onChange: () => undefined,
    });
  }
}
