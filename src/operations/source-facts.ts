import { pino } from 'pino';
import type { ConfigStore } from '../domain/addon/configs.js';
import { configsNamedBy, pinnedFor } from '../domain/addon/references.js';
import { sourceRecordsOf } from '../domain/addon/source-records.js';
import { CONFIGURED, UNRENDERABLE } from '../domain/install/progress.js';
import { inputLogOf } from '../domain/rollout/input-log.js';
import { whyInvalid } from '../domain/rollout/undo-target.js';
import type { KubeApi } from '../kube/api.js';
import { conditionOf } from '../resources/conditions.js';
import { OWN_ADDON_API } from '../resources/ocm/addon-api.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import {
  clusterConfig,
  configKeyOf,
  isBuild,
  isOverride,
  isPerCluster,
  isSource,
  isTemplate,
  type Pinned,
  pinnedIn,
  revisionOf,
} from '../resources/ocm/references.js';
import { ConfigResolver } from '../sources/config-resolver.js';
import type { Lookups } from '../sources/source.js';
import { pause, systemClock as clock } from '../system/clock.js';
import { childOf } from '../system/signals.js';
import { WorkQueue } from '../system/work-queue.js';
import type { Contents } from './contents.js';
import type { HubView } from './hub-view.js';

// A template's hash follows from its spec. Any other source's, and an Override's, covers what was fetched or what is in
// Secrets, so a view of the hub does not give it.

const POLL_MS = 25;
const SURVEY_MS = 120_000;

export const isFetched = (config: Pinned): boolean => (isSource(config) && !isTemplate(config)) || isOverride(config);

export interface SourceFacts extends Lookups {
  /** A source has changed, and the controller has not yet said what it comes to. */
  readonly pending: boolean;
  /** The controller's message, if it has found the add-on invalid. It names the field already. */
  readonly complaint?: string | undefined;
}

/** What the controller last wrote into the statuses. It takes no right to Secrets. */
export function statedSources(addon: Addon, installs: readonly Install[]): SourceFacts {
  const pinned = pinnedFor(addon, installs).filter(isFetched);
  const statedFor = (config: Pinned): Pinned | undefined =>
    pinned.find((each) => configKeyOf(each) === configKeyOf(config));
  const byCluster = new Map(installs.map((install) => [install.metadata.namespace, install]));
  const complaint = whyInvalid(addon);
  return {
    complaint,
    sourceRecords: sourceRecordsOf(addon),
    pending:
      configsNamedBy(addon, installs).some((source) => isFetched(source) && !statedFor(source)) &&
      complaint === undefined,
    hashOf: (source) => statedFor(source)?.hash ?? '',
    whyMissing: (config) => (isFetched(config) || isPerCluster(config) ? complaint : undefined),
    clusterConfigsOf(configs, { metadata: { name: cluster } }) {
      const source = configs.filter(isSource).find(isFetched);
      if (!source) return [];
      const install = byCluster.get(cluster);
      const given = pinnedIn(install?.status?.configReferences);
      // One that has the source already, and cannot be rendered, has values of its own that cannot be used.
      const isRefused =
        conditionOf(install, CONFIGURED)?.reason === UNRENDERABLE && given.some(({ hash }) => hash === source.hash);
      const { values } = (install && (inputLogOf(install).at(-1) ?? revisionOf(install))) ?? {};
      const hash = isRefused && complaint !== undefined ? '' : values;
      return [...given.filter(isBuild), ...(hash === undefined ? [] : [clusterConfig('clustervalues', cluster, hash)])];
    },
  };
}

/** Works out what one add-on's sources come to just now, with the controller's own resolvers. */
export class SourceSurvey {
  /** Its watches last as long as the command. */
  readonly #signal = childOf().signal;
  readonly #store: ConfigStore = { templates: new Map(), deploymentConfigs: new Map() };
  #resolver: ConfigResolver | undefined;

  constructor(
    private readonly api: KubeApi,
    private readonly contents: Contents,
    /** Without `mayFetch`, the statuses stand in for whatever would have to be fetched. */
    private readonly options = { mayFetch: false },
  ) {}

  async factsOf(addon: Addon, installs: readonly Install[], view: HubView): Promise<SourceFacts> {
    const { contents, options } = this;
    Object.assign(this.#store, view);
    const clusters = installs.flatMap(({ metadata }) => view.clusters.get(metadata.namespace ?? '') ?? []);
    const stated = statedSources(addon, installs);
    const named = configsNamedBy(addon, installs).filter(isFetched);
    if (named.length === 0 && !pinnedFor(addon, installs).some(isFetched)) return stated;
    const resolver = (this.#resolver ??= this.#open(addon.metadata.name));
    for (const deadline = clock.now() + SURVEY_MS; !(await resolver.refresh(addon, installs, () => clusters));) {
      if (clock.now() > deadline) throw new Error(`the sources of ${addon.metadata.name} could not be read in time`);
      await pause(POLL_MS, this.#signal);
    }
    if (!options.mayFetch && resolver.isBehind) return { ...stated, pending: true };
    // Without the revisions in use, their salts are not known, and so no hash would be the controller's.
    if (!options.mayFetch && contents.revisions.isForbidden) return stated;
    const lookups = resolver.lookups((hash, { content }) => contents.revisions.draft(hash, content));
    const unresolved = named.filter((source) => lookups.whyMissing?.(source) !== undefined);
    if (options.mayFetch || unresolved.length === 0) return { ...lookups, pending: false };
    const isUnseen = unresolved.every((source) => resolver.needsFetch(source)) && named.every(stated.hashOf);
    return { ...stated, pending: stated.pending || isUnseen };
  }

  #open(key: string): ConfigResolver {
    const { api, contents, options } = this;
    const signal = this.#signal;
    const around = { clock, signal, log: pino({ enabled: false }), mayRun: () => true, onFailure: () => undefined };
    const { revisions, sources } = contents.artifacts;
    return new ConfigResolver(sources, {
      context: { key, signal, queue: (work) => new WorkQueue(work, around) },
      api: api.within({ signal }),
      revisions,
      store: this.#store,
      addonApi: OWN_ADDON_API,
      mayFetch: options.mayFetch,
      onChange: () => undefined,
    });
  }
}
