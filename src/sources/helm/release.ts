import { randomBytes } from 'node:crypto';
import { type HookRunner, Phase } from '../../delivery/hooks.js';
import { type Manifest, manifestSchema } from '../../domain/manifest.js';
import type { ServedApi } from '../../kube/api.js';
import { fits } from '../../resources/fields.js';
import { digestOf } from '../../resources/hash.js';
import type { Values } from '../../resources/values.js';
import type { RenderSource } from '../renders.js';
import { carriedOver, predecessorsOf } from './generated.js';
import { type ChartObject, idOfChartObject } from './output.js';
import { generatedKeysIn, withRotations } from './passwords.js';
import type { Progress, ReleaseRecord, RenderedChart } from './record.js';
import type { ChartOutput, RenderRequest } from './render.js';
import type { ChartRevision } from './revision.js';

/** A cluster as a release needs it, whether it is pushed to or has an agent. */
export interface Ground {
  readonly record: ReleaseRecord;
  readonly runner: HookRunner;
  readonly deadlineMs: number;
  readonly render: RenderSource;
  kubeVersion(): Promise<string | undefined>;
  apis(): Promise<ServedApi[]>;
  /** The object of this name that is on the cluster now. */
  standing(manifest: Manifest): Promise<unknown>;
}

export interface Wanted extends Pick<RenderRequest, 'addon' | 'blueprint' | 'cluster'> {
  readonly revision: string;
  readonly values: Values;
}

/** A release that Helm installed. */
export interface Predecessor {
  readonly version: string;
  readonly pieces: readonly ChartObject[];
}

export interface Circumstances {
  /** Whether the cluster has all of this revision already. */
  readonly isApplied: boolean;
  /** Whether it has some revision of this release, which the record does not show if it was lost. */
  readonly isRunning?: boolean;
  readonly rollback: boolean;
  readonly predecessor?: Predecessor | undefined;
}

export const nameOf = ({ namespace, releaseName }: ChartRevision): string => `${namespace}/${releaseName}`;
const newRun = (): Pick<Progress, 'run' | 'done' | 'current'> => ({
  run: randomBytes(6).toString('hex'),
  done: [],
  current: undefined,
});

/** An API that cannot be asked just now is unknown, not gone, so it keeps the kinds that it had. */
export function spelled(apis: readonly ServedApi[], before: readonly string[] = []): string[] {
  const all = apis.flatMap(({ apiVersion, kinds }) => [
    apiVersion,
    ...(kinds?.map((kind) => `${apiVersion}/${kind}`) ?? before.filter((api) => api.startsWith(`${apiVersion}/`))),
  ]);
  return [...new Set(all)].sort();
}

/** One chart on one cluster, for the length of a pass. What outlasts the pass is in its record. */
export class Release {
  constructor(private readonly ground: Ground) {}

  /** Whether this release has ever been applied in full, and has not been uninstalled since. */
  isInstalled(chart: ChartRevision): boolean {
    return this.#progressOf(chart)?.deployed !== undefined;
  }

  /**
   * Renders once for each revision, and again only if the cluster's version or a variable changes. So a repair needs no
   * helm, and puts back exactly what was there. Throws `RenderError` or `RenderPending`.
   */
  async edition({ revision, values, ...subject }: Wanted, predecessor?: Predecessor): Promise<RenderedChart> {
    const { record } = this.ground;
    const kubeVersion = await this.ground.kubeVersion();
    const { salt, executor } = subject.blueprint.chart;
    const key = digestOf([salt, revision, values, kubeVersion ?? '']);
    const known = record.editions.find((edition) => edition.key === key);
    if (known && (known.generated ?? !known.generates)) return known;

    const apis = known?.apis ?? spelled(await this.ground.apis(), record.editions[0]?.apis);
    const request = { ...subject, kubeVersion, apiVersions: apis };
    const render = this.ground.render(request);
    const pieces = known?.pieces ?? (await this.#steadied(request, render, predecessor));
    const generated = render.twin ? generatedKeysIn({ pieces: render.pieces, twin: render.twin }, pieces) : [];
    const edition = {
      key,
      apis: [...render.apiVersions],
      executor,
      generates: render.twin !== undefined,
      generated,
      pieces,
    };
    await (known
      ? record.replace(record.editions.map((each) => (each === known ? edition : each)))
      : record.add(edition));
    return edition;
  }

  /**
   * Takes the generated values that were changed on the cluster into the record, and resolves with the edition as it is
   * then. `secrets` has what the cluster was found to have, by id.
   */
  async withRotations(
    edition: RenderedChart,
  ): Promise<{ edition: RenderedChart; secrets: ReadonlyMap<string, unknown> }> {
    const { record } = this.ground;
    const ids = new Set(edition.generated?.map(({ id }) => id));
    const secrets = new Map<string, unknown>();
    for (const piece of edition.pieces.filter((each) => ids.has(idOfChartObject(each)))) {
      secrets.set(idOfChartObject(piece), await this.ground.standing(piece.manifest));
    }
    const editions = withRotations(record, edition, secrets);
    if (editions) await record.replace(editions);
    return { edition: editions?.find(({ key }) => key === edition.key) ?? edition, secrets };
  }

  /** Decides which hooks this revision runs, unless that has been decided. */
  async begin({ revision, blueprint: { chart } }: Wanted, circumstances: Circumstances): Promise<void> {
    const before = this.#progressOf(chart);
    const adopted = circumstances.predecessor ? true : before?.adopted;
    if (before?.revision === revision && before.adopted === adopted) return;
    const event = eventFor(chart, before, circumstances);
    await this.ground.record.note({ ...before, ...newRun(), release: nameOf(chart), revision, event, adopted });
  }

  get deployed(): RenderedChart | undefined {
    return this.ground.record.deployed;
  }

  /** The edition whose delete hooks are running. */
  get departing(): RenderedChart | undefined {
    return this.event === 'delete' ? this.ground.record.deployed : undefined;
  }

  /** Resolves with the edition whose delete hooks are to run, if one was ever applied in full. */
  async beginDeletion(): Promise<RenderedChart | undefined> {
    const { record } = this.ground;
    if (record.progress && record.deployed && record.progress.event !== 'delete') {
      await record.note({ ...record.progress, ...newRun(), event: 'delete' });
    }
    return record.deployed;
  }

  get event(): Progress['event'] | undefined {
    return this.ground.record.progress?.event;
  }

  phase(moment: 'pre' | 'post', { pieces }: RenderedChart): Phase {
    return new Phase(moment, pieces, this.ground);
  }

  /** Whether the revision is applied, and hooks that follow it have yet to succeed. */
  owesHooks(): boolean {
    const { deployed } = this.ground.record;
    return deployed !== undefined && !this.phase('post', deployed).isOver;
  }

  async applied({ key }: RenderedChart): Promise<void> {
    const { record } = this.ground;
    if (record.progress && record.progress.deployed !== key) await record.note({ ...record.progress, deployed: key });
  }

  #progressOf(chart: ChartRevision): Progress | undefined {
    const { progress } = this.ground.record;
    return progress?.release === nameOf(chart) && progress.event !== 'delete' ? progress : undefined;
  }

  async #steadied(
    request: RenderRequest,
    { pieces, twin, apiVersions }: ChartOutput,
    predecessor: Predecessor | undefined,
  ): Promise<ChartObject[]> {
    if (!twin) return [...pieces];
    const { record } = this.ground;
    if (record.deployed) await this.withRotations(record.deployed);
    const history = [record.deployed ?? [], ...record.editions].flat().map((edition) => edition.pieces);
    const standing = (manifest: Manifest): Promise<unknown> => this.ground.standing(manifest);
    // What Helm recorded may be out of date, so it only stands in for an object that cannot be found on the cluster.
    const predecessors = new Map(await predecessorsOf({ pieces, twin }, history, standing));
    if (predecessor) {
      const recorded = await predecessorsOf({ pieces, twin }, [predecessor.pieces], () => Promise.resolve(undefined));
      for (const [i, object] of recorded) predecessors.set(i, predecessors.get(i) ?? object);
    }
    // The record may hold what was read with other rights. `standing` throws unless the executor may read it too.
    if (request.blueprint.chart.executor) {
      for (const each of predecessors.values()) if (fits(manifestSchema, each)) await standing(each);
    }
    const shared = carriedOver({ pieces, twin }, predecessors);
    if (shared.isWhole) return shared.pieces;
    const own = this.ground.render({ ...request, apiVersions, isPrivate: true });
    return carriedOver({ pieces: own.pieces, twin }, predecessors).pieces;
  }
}

function eventFor(chart: ChartRevision, before: Progress | undefined, circumstances: Circumstances): Progress['event'] {
  const { isApplied, isRunning, rollback, predecessor } = circumstances;
  const bare = (version: string): string => version.replace(/^v/, '');
  if (isApplied) return 'none';
  if (predecessor) return bare(predecessor.version) === bare(chart.archive.version) ? 'none' : 'upgrade';
  const isPastInstall = before && (before.event !== 'install' || before.deployed !== undefined);
  if (!isPastInstall && !isRunning) return 'install';
  return rollback ? 'rollback' : 'upgrade';
}
