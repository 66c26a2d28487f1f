import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { validExecutorIn } from '../../domain/executor.js';
import { RenderError } from '../../domain/manifest.js';
import { Cache, whole } from '../../kube/cache.js';
import { type Chart, Charts, DEFAULT_VALUES_KEY } from '../../resources/chart.js';
import { hashOf } from '../../resources/hash.js';
import { toJson } from '../../resources/json.js';
import { keyOf } from '../../resources/meta.js';
import { clusterValuesFor, isClusterValues, type Pinned, refersTo } from '../../resources/ocm/references.js';
import { excessOf } from '../../resources/size.js';
import type { Lookups, Resolved, Resolver, ResolverOptions } from '../source.js';
import type { Helm } from './program.js';
import { isArchiveOf, pullArchive, Pulls, whyInvalid } from './pulls.js';
import { type Archive, type ChartRevision, chartRevisionSchema, type ClusterValues } from './revision.js';
import { ValueSources, type ValuesRef } from './value-sources.js';
import { type Layer, VALUES_LIMITS } from './values.js';

/** A config as it would be stored, or why it cannot be. */
type Resolution =
  | { readonly hash: string; readonly content: ChartRevision | ClusterValues; readonly problem?: undefined }
  | { readonly hash: ''; readonly problem: string };

const isChart = (config: Pinned): boolean => refersTo(config, Charts);
const sourcesOf = ({ spec }: Chart): ChartRevision['clusterSources'] =>
  (spec.valuesFrom ?? []).map(({ kind, name, key = DEFAULT_VALUES_KEY }) => ({ kind, name, key }));

function resolving<T extends Resolution | undefined>(subject: string, resolve: () => T): T | Resolution {
  try {
    return resolve();
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    return { hash: '', problem: `${subject}: ${error.message}` };
  }
}

/**
 * Makes the Charts that one add-on names into revisions.
 *
 * An archive and the salt are taken from a revision in use where there is one. So a restart comes to the same hashes
 * with no repository, and a version that is published again with other content changes nothing.
 */
export class ChartResolver implements Resolver {
  readonly #charts: Cache<Chart>;
  readonly #sources: ValueSources;
  readonly #pulls: Pulls;
  /** The revisions in use, by hash, and under which Chart's name. One that the hub has lost is asked for only once. */
  #inUse = new Map<string, { readonly name: string; readonly revision: ChartRevision | undefined }>();
  /** What each named Chart comes to now. */
  #current = new Map<string, Resolution>();
  /** Plans follow one another quickly, and hashing an archive takes time. */
  readonly #hashed = new LRUCache<string, Resolution>({
    maxSize: 64 * 1024 * 1024,
    sizeCalculation: (resolved) => toJson(resolved).length,
  });
  #salt: string | undefined;

  constructor(
    helm: Helm,
    private readonly options: ResolverOptions,
  ) {
    const { context, api, onChange } = options;
    this.#charts = Cache.watch(api, { kind: Charts, project: whole, onState: onChange });
    this.#charts.subscribe(({ key }) => {
      if (this.#current.has(key)) onChange();
    }, context.signal);
    this.#sources = new ValueSources(api, context.signal, onChange);
    this.#pulls = new Pulls(context, (spec, signal) => pullArchive(helm, api, spec, signal), onChange);
  }

  async refresh(named: readonly Pinned[], inUse: readonly Pinned[]): Promise<boolean> {
    await this.#loadInUse(inUse);
    if (!this.#charts.synced && this.#charts.problem === undefined) return false;
    const names = [...new Set(named.map(({ name }) => name))];
    const charts = names.flatMap((name) => this.#charts.get(name) ?? []);
    this.#sources.follow([...charts.flatMap(sourcesOf), ...this.#known().flatMap((each) => each.clusterSources)]);
    const unpinned = charts.filter((chart) => this.options.mayFetch && this.#isUnpulled(chart)).map(({ spec }) => spec);
    this.#pulls.want(unpinned);
    const isPulling = unpinned.some((spec) => this.#pulls.stateOf(spec).is === 'under way');
    this.#current = new Map(names.map((name) => [name, resolving(`the Chart ${name}`, () => this.#resolve(name))]));
    return this.#sources.haveAnswered && !isPulling;
  }

  needsFetch({ name }: Pinned): boolean {
    const chart = this.#charts.get(name);
    return chart !== undefined && this.#isUnpulled(chart);
  }

  lookups(use: (hash: string, resolved: Resolved) => void): Lookups {
    // The watches are this resolver's own, and began after the add-on's previous owner last wrote. So all that they show is current.
    const problems = new Map<string, string | undefined>();
    const used = (resolved: Resolution | undefined): string => {
      if (resolved && resolved.problem === undefined) use(resolved.hash, resolved);
      return resolved?.hash ?? '';
    };
    return {
      hashOf: ({ name }) => used(this.#current.get(name)),
      clusterValuesOf: (chart, cluster) => {
        const values = this.#clusterValues(chart, cluster);
        problems.set(cluster, values?.problem);
        return values && clusterValuesFor(cluster, used(values));
      },
      whyMissing: (config) => {
        if (isChart(config)) return this.#current.get(config.name)?.problem;
        return isClusterValues(config) ? problems.get(config.namespace) : undefined;
      },
    };
  }

  /** The values in the cluster's own namespace that this revision of a chart takes, if there are any. */
  #clusterValues(chart: Pinned, cluster: string): Resolution | undefined {
    const current = this.#current.get(chart.name);
    const revision = current?.hash === chart.hash ? revisionIn(current) : this.#inUse.get(chart.hash)?.revision;
    if (!revision) return undefined;
    const refs = revision.clusterSources.map((source) => ({ ...source, namespace: cluster }));
    const subject = `the values for ${cluster}`;
    return resolving(subject, () => {
      const versions = refs.map((ref) => this.#sources.versionOf(ref));
      if (!versions.some(Boolean)) return undefined;
      const { salt } = revision;
      return this.#hash(subject, [salt, refs, versions], () => ({ version: 1, salt, layers: this.#layersAt(refs) }));
    });
  }

  async #loadInUse(inUse: readonly Pinned[]): Promise<void> {
    const { revisions, context } = this.options;
    const before = this.#inUse;
    const loaded: typeof before = new Map();
    for (const { name, hash } of inUse) {
      if (!hash || loaded.has(hash)) continue;
      const known = before.get(hash);
      loaded.set(hash, known ?? { name, revision: await revisions.content(context.key, hash, chartRevisionSchema) });
    }
    this.#inUse = loaded;
  }

  #known(): ChartRevision[] {
    return [...this.#inUse.values()].flatMap(({ revision }) => revision ?? []);
  }

  /** The archive that this Chart had, or else one of that name and version which the add-on has. */
  #pinOf({ metadata: { name }, spec }: Chart): Archive | undefined {
    const own = [...this.#inUse.values()].filter((each) => each.name === name).map(({ revision }) => revision);
    return [revisionIn(this.#current.get(name)), ...own, ...this.#known()].find(
      (revision) => revision && isArchiveOf(revision.archive, spec),
    )?.archive;
  }

  #isUnpulled(chart: Chart): boolean {
    return !whyInvalid(chart.spec) && !this.#pinOf(chart);
  }

  #archiveOf(chart: Chart): Archive {
    const { spec } = chart;
    const problem = whyInvalid(spec);
    if (problem) throw new RenderError(problem);
    const pinned = this.#pinOf(chart);
    if (pinned) return pinned;
    const pull = this.#pulls.stateOf(spec);
    if (pull.is === 'done') return pull.archive;
    const why = pull.is === 'failed' ? pull.why : 'not yet';
    throw new RenderError(`${spec.chart} ${spec.version} cannot be pulled: ${why}`);
  }

  #resolve(name: string): Resolution {
    if (!this.#charts.synced) throw new RenderError(`cannot read charts.troupe.dev: ${this.#charts.problem ?? ''}`);
    const chart = this.#charts.get(name);
    if (!chart) return { hash: '', problem: `the Chart ${name} does not exist` };
    const {
      releaseName = this.options.context.key,
      namespace,
      values = {},
      valuesFrom = [],
      manifestConfigs,
    } = chart.spec;
    const refs = valuesFrom.flatMap(({ namespace, key = DEFAULT_VALUES_KEY, ...source }) =>
      namespace ? [{ ...source, namespace, key }] : [],
    );
    const missing = refs.find((ref) => !ref.optional && this.#sources.versionOf(ref) === undefined);
    if (missing) throw new RenderError(`the ${missing.kind} ${keyOf(missing)} does not exist`);
    const executor = validExecutorIn(chart.spec);
    const archive = this.#archiveOf(chart);
    const salt = (this.#salt ??= this.#known()[0]?.salt ?? randomBytes(24).toString('base64url'));
    const versions = refs.map((ref) => this.#sources.versionOf(ref));
    return this.#hash(`the Chart ${name}`, [name, chart.metadata.resourceVersion, archive.digest, versions], () => {
      const layers = this.#layersAt(refs, [{ values, secret: false }]);
      const clusterSources = sourcesOf(chart);
      return { version: 1, salt, archive, releaseName, namespace, executor, manifestConfigs, layers, clusterSources };
    });
  }

  #layersAt(refs: readonly ValuesRef[], first: readonly Layer[] = []): Layer[] {
    let layers = withinLimits([...first]);
    for (const ref of refs) layers = withinLimits(layers.concat(this.#sources.read(ref) ?? []));
    return layers;
  }

  /** A refusal is remembered too, since finding it may have taken the parsing of megabytes. */
  #hash(subject: string, inputs: unknown, make: () => ChartRevision | ClusterValues): Resolution {
    const key = toJson(inputs);
    const known = this.#hashed.get(key);
    if (known) return known;
    const resolved = resolving(subject, () => {
      const content = make();
      return { hash: hashOf(content), content };
    });
    this.#hashed.set(key, resolved);
    return resolved;
  }
}

function withinLimits(layers: Layer[]): Layer[] {
  const excess = excessOf(layers, VALUES_LIMITS);
  if (excess) throw new RenderError(`taken together, the values are ${excess}`);
  return layers;
}

function revisionIn(resolved: Resolution | undefined): ChartRevision | undefined {
  return resolved && resolved.problem === undefined && 'archive' in resolved.content ? resolved.content : undefined;
}
