import { randomBytes } from 'node:crypto';
import { type Manifest, manifestSchema } from '../../domain/manifest.js';
import type { ServedApi } from '../../kube/api.js';
import { fits } from '../../resources/fields.js';
import { digestOf } from '../../resources/hash.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import type { Lifecycle, RenderRequest } from '../source.js';
import { carriedOver, predecessorsOf } from './generated.js';
import { hookPhaseOf } from './hooks.js';
import { valuesFor } from './inputs.js';
import { type ChartObject, idOfChartObject } from './output.js';
import { generatedKeysIn, withRotations } from './passwords.js';
import type { Progress, ReleaseRecord, RenderedChart } from './record.js';
import type { ChartJob, ChartOutput } from './render.js';
import type { ChartRenderer } from './renderer.js';
import type { ChartInput, ChartRevision } from './revision.js';

/** A release that Helm installed. */
export interface Predecessor {
  readonly version: string;
  readonly objects: readonly ChartObject[];
}

/** What the cluster has of the release that its record may not show. */
interface ClusterState {
  /** It has some revision of the release. */
  readonly isRunning?: boolean;
  /** Another add-on is running the release there. */
  readonly isTakenOver?: boolean;
  readonly predecessor?: Predecessor | undefined;
}

export const releaseNameOf = ({ namespace, releaseName }: ChartRevision): string => `${namespace}/${releaseName}`;
export const newRun = (): Pick<Progress, 'run' | 'done' | 'current'> => ({
  run: randomBytes(6).toString('hex'),
  done: [],
  current: undefined,
});

/** An API that cannot be asked just now is unknown, not gone, so it keeps the kinds that it had. */
export function apiVersionsOf(apis: readonly ServedApi[], before: readonly string[] = []): string[] {
  const all = apis.flatMap(({ apiVersion, kinds }) => [
    apiVersion,
    ...(kinds?.map((kind) => `${apiVersion}/${kind}`) ?? before.filter((api) => api.startsWith(`${apiVersion}/`))),
  ]);
  return [...new Set(all)].sort();
}

/** One chart on one cluster, for the length of a pass. What outlasts the pass is in its record. */
export class Release {
  /** `NAMESPACE/NAME` */
  readonly name: string;

  constructor(
    readonly record: ReleaseRecord,
    readonly input: ChartInput,
    readonly request: RenderRequest,
    private readonly renderer: ChartRenderer,
  ) {
    this.name = releaseNameOf(input.chart);
  }

  /** Whether it has ever been applied in full, and has not been uninstalled since. */
  get isInstalled(): boolean {
    return this.#progress?.deployed !== undefined;
  }

  /** Its name, if the cluster has the install under another. */
  renamedFrom(running: string | undefined): string | undefined {
    return running === undefined || running === this.name ? undefined : this.name;
  }

  /**
   * Runs helm once for each revision, and again only if the cluster's version or a variable changes. So a repair needs no
   * helm, and puts back exactly what was there.
   */
  async render(predecessor: Predecessor | undefined): Promise<RenderedChart> {
    const { record, input } = this;
    const { addon, cluster, revision, renders, access } = this.request;
    const { salt, executor } = input.chart;
    const api = access.is === 'direct' ? access.api : undefined;
    const kubeVersion = api ? await api.version() : cluster.status?.version?.kubernetes;
    const values = valuesFor(input, cluster);
    const key = digestOf([salt, revision, values, kubeVersion ?? '']);
    const known = record.history.find((each) => each.key === key);
    if (known && (known.generated ?? !known.generates)) return known;

    const apiVersions = known?.apis ?? apiVersionsOf((await api?.servedApis()) ?? [], record.history[0]?.apis);
    const job = { addon, cluster, input, kubeVersion, apiVersions };
    const output = this.renderer.render(renders, job, values);
    const objects = known?.objects ?? (await this.#withGeneratedValues(job, output, predecessor));
    const generated = output.second ? generatedKeysIn({ objects: output.objects, second: output.second }, objects) : [];
    const generates = output.second !== undefined;
    const rendered = { key, apis: [...output.apiVersions], executor, generates, generated, objects };
    await (known
      ? record.replace(record.history.map((each) => (each === known ? rendered : each)))
      : record.add(rendered));
    return rendered;
  }

  /**
   * Takes the generated values that were changed on the cluster into the record, and resolves with the render as it is
   * then. `secrets` has what the cluster was found to have, by id.
   */
  async withRotations(
    rendered: RenderedChart,
  ): Promise<{ rendered: RenderedChart; secrets: ReadonlyMap<string, unknown> }> {
    const ids = new Set(rendered.generated?.map(({ id }) => id));
    const secrets = new Map<string, unknown>();
    for (const object of rendered.objects.filter((each) => ids.has(idOfChartObject(each)))) {
      secrets.set(idOfChartObject(object), await this.request.live(object.manifest));
    }
    const history = withRotations(this.record, rendered, secrets);
    if (history) await this.record.replace(history);
    return { rendered: history?.find(({ key }) => key === rendered.key) ?? rendered, secrets };
  }

  /** Decides which hooks this revision runs, unless that has been decided. */
  async begin(rendered: RenderedChart, spec: WorkSpec, state: ClusterState): Promise<Lifecycle> {
    const { record, name } = this;
    const [{ revision }, { executor, namespace }, before] = [this.request, this.input.chart, this.#progress];
    const adopted = state.predecessor ? true : before?.adopted;
    if (before?.revision !== revision || before.adopted !== adopted) {
      await record.note({ ...before, ...newRun(), release: name, revision, event: this.#eventFor(state), adopted });
    }
    return {
      spec,
      isFirstInstall: record.progress?.event === 'install',
      hooks: (moment) => ({ ...hookPhaseOf(moment, { ...rendered, executor }, record), namespaces: [namespace] }),
      async applied() {
        const { progress } = record;
        if (progress && progress.deployed !== rendered.key) await record.note({ ...progress, deployed: rendered.key });
      },
    };
  }

  get #progress(): Progress | undefined {
    const { progress } = this.record;
    return progress?.release === this.name && progress.event !== 'delete' ? progress : undefined;
  }

  #eventFor({ isRunning, isTakenOver, predecessor }: ClusterState): Progress['event'] {
    const bare = (version: string): string => version.replace(/^v/, '');
    if (this.request.isApplied || isTakenOver) return 'none';
    if (predecessor) return bare(predecessor.version) === bare(this.input.chart.archive.version) ? 'none' : 'upgrade';
    const before = this.#progress;
    const isPastInstall = before && (before.event !== 'install' || before.deployed !== undefined);
    if (!isPastInstall && !isRunning) return 'install';
    return this.request.rollback ? 'rollback' : 'upgrade';
  }

  /** The output with the generated values that the cluster has already, and new ones of its own for the rest. */
  async #withGeneratedValues(
    job: ChartJob,
    { objects, second, apiVersions }: ChartOutput,
    predecessor: Predecessor | undefined,
  ): Promise<ChartObject[]> {
    if (!second) return [...objects];
    const { record, request } = this;
    if (record.deployed) await this.withRotations(record.deployed);
    const pair = { objects, second };
    const history = [record.deployed ?? [], ...record.history].flat().map((each) => each.objects);
    const live = (manifest: Manifest): Promise<unknown> => request.live(manifest);
    // What Helm recorded may be out of date, so it only stands in for an object that cannot be found on the cluster.
    const predecessors = new Map(await predecessorsOf(pair, history, live));
    if (predecessor) {
      const recorded = await predecessorsOf(pair, [predecessor.objects], () => Promise.resolve(undefined));
      for (const [i, object] of recorded) predecessors.set(i, predecessors.get(i) ?? object);
    }
    // The record may hold what was read with other rights. `live` throws unless the executor may read it too.
    if (this.input.chart.executor) {
      for (const each of predecessors.values()) if (fits(manifestSchema, each)) await live(each);
    }
    const shared = carriedOver(pair, predecessors);
    if (shared.isWhole) return shared.objects;
    const own = this.renderer.render(request.renders, { ...job, apiVersions, isPrivate: true });
    return carriedOver({ objects: own.objects, second }, predecessors).objects;
  }
}
