import type { AddonContext } from '../../actors/addon/context.js';
import { APPLY_ORDER, applyOrderOf } from '../../domain/apply-order.js';
import type { WorkSummary } from '../../domain/install/works.js';
import { idOfManifest, type Manifest } from '../../domain/manifest.js';
import { mayBringData } from '../../domain/removal/data.js';
import { digestOf } from '../../resources/hash.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { Executor } from '../../resources/ocm/work.js';
import { asOrphan } from '../../sources/helm/inputs.js';
import { agentConfigsFor, withGeneratedMarks } from '../../sources/helm/passwords.js';
import type { ReleaseRecord } from '../../sources/helm/record.js';
import { type HookRunner, isRunnable, type Sighting } from '../hooks.js';
import type { Works } from './delivery.js';
import { workSpecOf } from './layout.js';
import { chartHookWorkOf } from './summary.js';

/** Each hook has a ManifestWork of its own, so that the agent makes and deletes them one at a time. */
export class WorkHooks implements HookRunner {
  constructor(
    private readonly ctx: AddonContext,
    private readonly works: Works,
    private readonly install: Install,
    private readonly release: { readonly record: ReleaseRecord; readonly executor: Executor | undefined },
  ) {}

  look(hook: Manifest): Promise<Sighting | undefined> {
    const work = this.#workOf(hook);
    return Promise.resolve(work && sightingOf(hook, work));
  }

  async start(hook: Manifest): Promise<void> {
    const manifest = applyOrderOf(hook) === APPLY_ORDER.container ? asOrphan(hook) : hook;
    const { record, executor } = this.release;
    const { editions, agentApply } = record;
    const { pieces = [], generated = [] } = editions.find(({ key }) => key === agentApply?.edition) ?? {};
    const manifests = withGeneratedMarks(
      [manifest],
      generated,
      pieces.some((piece) => mayBringData(piece.manifest)),
    );
    await this.works.removal.kept.takeBack(this.install, manifests, executor !== undefined);
    const manifestConfigs = agentApply && agentConfigsFor(manifests, generated, agentApply);
    await this.works.writer.put(
      this.install,
      this.#nameOf(hook),
      workSpecOf(manifests, { manifestConfigs, executor }, isRunnable(hook)),
    );
  }

  /** Data is an orphan in its work, and so stays. */
  async discard(hook: Manifest): Promise<'discarded'> {
    const work = this.#workOf(hook);
    if (work?.isRetentionApplied) await this.works.writer.remove([work]);
    return 'discarded';
  }

  #nameOf(hook: Manifest): string {
    return chartHookWorkOf(this.ctx.name) + digestOf(idOfManifest(hook));
  }

  #workOf(hook: Manifest): WorkSummary | undefined {
    return this.ctx.works.get({ name: this.#nameOf(hook), namespace: this.install.metadata.namespace });
  }
}

function sightingOf(hook: Manifest, work: WorkSummary): Sighting {
  const { hookRun: run, applied, workloads } = work;
  if (isDeleting(work)) return { run, is: 'deleting' };
  if (!isRunnable(hook)) return { run, is: applied?.status === 'True' ? 'succeeded' : 'running' };
  if (workloads === 'failed') return { run, is: 'failed', why: `failed, in the ManifestWork ${work.metadata.name}` };
  return { run, is: workloads === 'ready' ? 'succeeded' : 'running' };
}
