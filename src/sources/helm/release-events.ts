import { randomBytes } from 'node:crypto';
import { RenderError } from '../../domain/manifest.js';
import { isSame } from '../../resources/compare.js';
import { digestOf } from '../../resources/hash.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import type { Lifecycle, RenderRequest } from '../source.js';
import { replacementsIn } from './certificates.js';
import { hookPhaseOf, renewalPhaseOf, unfinishedInstallOf } from './hooks.js';
import { valuesFor } from './inputs.js';
import { type ChartObject, isHook } from './output.js';
import type { Progress, ReleaseRecord, RenderedChart } from './record.js';
import type { ChartInput } from './revision.js';

/** A release that Helm installed. */
export interface Predecessor {
  /** Whether Helm has completed this very version, with these values. */
  readonly isUnchanged: boolean;
  readonly objects: readonly ChartObject[];
  /** What the adoption counts as. */
  readonly releaseRevision: number;
}

/** What the cluster has of the release that its record may not show. */
export interface ClusterState {
  /** It has some revision of the release. */
  readonly isRunning?: boolean;
  /** What that revision saw as `.Release.Revision`. */
  readonly releaseRevision?: number | undefined;
  /** The add-on has objects there, of this release or of another source. */
  readonly hasObjects: boolean;
  /** Another add-on is running the release there. */
  readonly isTakenOver?: boolean;
  readonly predecessor?: Predecessor | undefined;
}

export const newRun = (): Pick<Progress, 'run' | 'done' | 'current'> => ({
  run: randomBytes(6).toString('hex'),
  done: [],
  current: undefined,
});

/** What a revision is to one release, in Helm's terms: an install, an upgrade or a rollback, with its number and its hooks. */
export class ReleaseEvents {
  constructor(
    private readonly name: string,
    private readonly record: ReleaseRecord,
    private readonly input: ChartInput,
    private readonly request: RenderRequest,
  ) {}

  /** Whether it has ever been applied in full, and has not been uninstalled since. */
  get isInstalled(): boolean {
    return this.#progress?.deployed !== undefined;
  }

  /** Whether the cluster has been given this revision with these values before. */
  get hasBegun(): boolean {
    const { isApplied, rollback, revision } = this.request;
    return !this.#hasOtherValues && (isApplied || rollback || this.#progress?.revision === revision);
  }

  /** Decides which hooks this revision runs, unless that has been decided. */
  async begin(rendered: RenderedChart, spec: WorkSpec, state: ClusterState): Promise<Lifecycle> {
    const { record, name } = this;
    const [{ revision }, { executor, namespace }, before] = [this.request, this.input.chart, this.#progress];
    const adopted = state.predecessor ? true : before?.adopted;
    const values = this.#valuesDigest;
    if (before?.revision !== revision || before.adopted !== adopted || this.#hasOtherValues) {
      if (rendered.objects.every(isHook)) this.#assertNothingToPrune(state);
      const [event, unfinishedInstall] = [this.#eventFor(state), before && unfinishedInstallOf(record)];
      const subject = { release: name, revision, values, releaseRevision: this.releaseRevisionFor(state) };
      await record.note({ ...before, ...newRun(), ...subject, event, adopted, unfinishedInstall });
    }
    return {
      spec,
      isFirstInstall: record.progress?.event === 'install',
      hooks: (moment) => {
        const render = { ...rendered, executor };
        const phase = moment === 'renewal' ? renewalPhaseOf(render, record) : hookPhaseOf(moment, render, record);
        return { ...phase, namespaces: [namespace] };
      },
      async applied() {
        const { progress, history } = record;
        const applied = { ...progress, deployed: rendered.key, certificates: replacementsIn(rendered, history) };
        if (progress && !isSame(applied, progress)) await record.note({ ...progress, ...applied });
      },
    };
  }

  get #progress(): Progress | undefined {
    const { progress } = this.record;
    return progress?.release === this.name && progress.event !== 'delete' ? progress : undefined;
  }

  get #valuesDigest(): string {
    return digestOf([this.input.chart.salt, valuesFor(this.input, this.request.cluster)]);
  }

  /** Whether the cluster's labels have changed the values since this revision began. That is an upgrade too. */
  get #hasOtherValues(): boolean {
    const before = this.#progress;
    return (
      before?.revision === this.request.revision && before.values !== undefined && before.values !== this.#valuesDigest
    );
  }

  /** A chart may consist of hooks alone, but an empty render never deletes anything. */
  #assertNothingToPrune({ hasObjects, predecessor }: ClusterState): void {
    const { deployed, history } = this.record;
    const earlier = [...(deployed ? [deployed] : history), ...(predecessor ? [predecessor] : [])];
    const isUnknown = hasObjects && !deployed && !this.request.isApplied;
    if (!isUnknown && earlier.every(({ objects }) => objects.every(isHook))) return;
    throw new RenderError(
      'the chart renders no objects but hooks. To uninstall, deselect the cluster or delete the add-on',
    );
  }

  #eventFor({ isRunning, isTakenOver, predecessor }: ClusterState): Progress['event'] {
    const before = this.#progress;
    // A cluster also has all of a revision that it returns to from one whose pre hooks failed. Those may need undoing.
    if ((this.request.isApplied && !before) || isTakenOver) return 'none';
    if (predecessor) return predecessor.isUnchanged ? 'none' : 'upgrade';
    const isPastInstall = before && (before.event !== 'install' || before.deployed !== undefined);
    if (!isPastInstall && !isRunning) return 'install';
    return this.request.rollback ? 'rollback' : 'upgrade';
  }

  /** A first install is 1 until it has been applied, since it is not yet upgraded. Any later event counts, as in Helm. */
  releaseRevisionFor(state: ClusterState): number {
    const [before, event] = [this.#progress, this.#eventFor(state)];
    if (before?.revision === this.request.revision && !this.#hasOtherValues) return before.releaseRevision ?? 1;
    if (event === 'install') return 1;
    if (state.predecessor) return state.predecessor.releaseRevision;
    return (before?.releaseRevision ?? state.releaseRevision ?? 1) + (event === 'none' ? 0 : 1);
  }
}
