import { APPLY_ORDER, applyOrderOf } from '../../domain/apply-order.js';
import { type Hook, type HookPhase, isRunnable, runOf } from '../../domain/hooks.js';
import type { WorkSummary } from '../../domain/install/works.js';
import { describe, identityOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { asOrphan, isOrphan } from '../../domain/removal/data.js';
import { digestOf } from '../../resources/hash.js';
import { GENERATED } from '../../resources/marks.js';
import { controllerOf, isDeleting } from '../../resources/meta.js';
import type { HookDriver, HookStatus } from '../delivery.js';
import { takeBack } from './kept.js';
import { workSpecOf } from './layout.js';
import { sharedHookWorkOf, singleHookWorkOf } from './summary.js';
import type { WorkWriter } from './writer.js';

const workNameOf = (addon: string, manifest: Manifest): string =>
  singleHookWorkOf(addon) + digestOf(idOfManifest(manifest));

/**
 * Deletes the works of hooks that are ordinary objects now, or the agent would apply each of the two in turn. The object
 * stays, because its new work owns it. One that its new work does not own would go with the hook's, which is then left.
 */
export async function removeFormerHooks(writer: WorkWriter, applied: readonly Manifest[]): Promise<void> {
  const { addon, cluster: namespace } = writer.context;
  const owned = applied.filter((manifest) => !isOrphan(manifest) && !manifest.metadata.annotations?.[GENERATED]);
  const works = owned.flatMap((each) => writer.store.cache.get({ name: workNameOf(addon, each), namespace }) ?? []);
  await writer.remove(works.filter((work) => work.isRetentionApplied && !isDeleting(work)));
}

/**
 * Has OCM's agent run hooks. Those that run one at a time have a ManifestWork each, so that they are created and deleted
 * one at a time. Those that run together share one, as they do under OCM's own manager.
 */
export class WorkHooks implements HookDriver {
  readonly #discarded = new Set<string>();

  constructor(
    private readonly writer: WorkWriter,
    private readonly phase: HookPhase,
  ) {}

  look(hook: Hook): Promise<HookStatus | undefined> {
    const work = this.#workOf(hook);
    return Promise.resolve(work && this.#statusOf(hook, work));
  }

  async start(hook: Hook): Promise<void> {
    const { writer, phase } = this;
    const manifests = (phase.journal ? [hook] : phase.hooks).map(({ manifest }) =>
      applyOrderOf(manifest) === APPLY_ORDER.container ? asOrphan(manifest) : manifest,
    );
    const hasExecutor = phase.executor !== undefined;
    if (phase.journal) await takeBack(writer.context, manifests, { hasRecord: true, hasExecutor });
    await writer.put(this.#nameOf(hook), workSpecOf(manifests, hook.spec, isRunnable(hook.manifest)));
  }

  /** Data is an orphan in its work, and so stays. */
  async discard(hook: Hook): Promise<'discarded'> {
    const work = this.#workOf(hook);
    if (work?.isRetentionApplied && !this.#discarded.has(work.metadata.uid)) {
      this.#discarded.add(work.metadata.uid);
      await this.writer.remove([work]);
    }
    return 'discarded';
  }

  #nameOf({ manifest }: Hook): string {
    const { addon } = this.writer.context;
    return this.phase.journal ? workNameOf(addon, manifest) : sharedHookWorkOf(addon);
  }

  #workOf(hook: Hook): WorkSummary | undefined {
    return this.writer.store.cache.get({ name: this.#nameOf(hook), namespace: this.writer.context.cluster });
  }

  #statusOf(hook: Hook, work: WorkSummary): HookStatus {
    const { manifest } = hook;
    const { phase, writer } = this;
    const isEarlier = phase.journal
      ? work.hookRun !== runOf(hook)
      : controllerOf(work)?.uid !== writer.install.metadata.uid;
    // Without a journal, only the work knows of a success. It still counts while an uninstall deletes that work.
    if (!phase.journal && !isEarlier && work.workloads === 'ready') return { isEarlier, is: 'succeeded' };
    if (isDeleting(work)) return { isEarlier, is: 'deleting' };
    if (!isRunnable(manifest)) return { isEarlier, is: work.applied?.status === 'True' ? 'succeeded' : 'running' };
    if (work.workloads === 'ready') return { isEarlier, is: 'succeeded' };
    const problems = work.feedback?.is === 'read' ? work.feedback.problems : [];
    const problem = problems.find(({ object }) => object === describe(identityOf(manifest)));
    if (work.workloads !== 'failed') {
      return { isEarlier, is: 'running', why: problem?.hasFailedPods ? problem.health.why : undefined };
    }
    const cause = problem?.health.is === 'failed' ? problem.health.why : 'it failed';
    return { isEarlier, is: 'failed', why: `${cause}, in the ManifestWork ${work.metadata.name}` };
  }
}
