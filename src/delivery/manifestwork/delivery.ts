import { isPausedOn } from '../../domain/addon/pause.js';
import type { DeliveryState } from '../../domain/install/delivery-state.js';
import { invalid, Superseded } from '../../domain/install/errors.js';
import { hasSucceeded } from '../../domain/install/progress.js';
import { workHealthOf } from '../../domain/install/work-health.js';
import { carries, type WorkSummary } from '../../domain/install/works.js';
import { identityOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { claimsUsedBy } from '../../domain/removal/data.js';
import { whyHeldByManifests } from '../../domain/removal/held-revision.js';
import { notScaledDown, scalesAwayData, scalingOf } from '../../domain/scaling.js';
import { RENDERED, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { annotationOf, hasFinalizer } from '../../resources/meta.js';
import { type Install, PRE_DELETE } from '../../resources/ocm/addon.js';
import { pinnedIn, revisionOf } from '../../resources/ocm/references.js';
import { CONFIG_HASHES, type WorkSpec } from '../../resources/ocm/work.js';
import type { Artifact, RecordLocation } from '../../sources/source.js';
import { TryAgain } from '../../system/errors.js';
import type { InstallContext } from '../context.js';
import type { Applying, ApplyPass, Delivery, DeliveryRequest, Goal, Inspection, UninstallPass } from '../delivery.js';
import { removeFormerHooks, WorkHooks } from './hooks.js';
import { otherRecordsOn, recordOnHub, takeBack } from './kept.js';
import { changedByOthers } from './key-managers.js';
import { splitIntoWorks, withLiveCrds, type WorkManifest, workSpecOf } from './layout.js';
import { prepareRemoval } from './removal.js';
import type { WorkStore } from './store.js';
import { uninstallPass } from './uninstall.js';
import { WorkWriter } from './writer.js';

const WRITTEN: DeliveryState = { is: 'written' };

/** The hub cannot see how many pods there are, so it goes by the manifests that the works have. */
async function assertNoDataScaledAway(
  context: InstallContext,
  manifests: readonly Manifest[],
  current: readonly WorkManifest[],
): Promise<void> {
  const running = new Map(current.map(({ manifest }) => [idOfManifest(manifest), manifest]));
  const shrunk = manifests.find((each) => scalesAwayData(scalingOf(running.get(idOfManifest(each))), each));
  if (shrunk && !(await context.deletesData())) throw invalid(notScaledDown(identityOf(shrunk)));
}

/** Writes one install's ManifestWorks, for OCM's agent to apply and repair. It lasts for one pass. */
export class ManifestWorkDelivery implements Delivery {
  readonly #writer: WorkWriter;

  constructor(
    private readonly context: InstallContext,
    private readonly store: WorkStore,
    private readonly install: Install,
  ) {
    this.#writer = new WorkWriter(context, store, install);
  }

  get record(): RecordLocation {
    return recordOnHub(this.context);
  }

  get fingerprint(): string {
    return this.#works
      .map(
        ({ metadata }) => `${metadata.uid} ${metadata.generation ?? 0} ${metadata.annotations?.[CONFIG_HASHES] ?? ''}`,
      )
      .join();
  }

  async inspect(request: DeliveryRequest): Promise<Inspection | undefined> {
    const { artifacts, addon } = this.context;
    // Works can be applied while hooks are still to run.
    const mayAwaitHooks =
      request.paused && !hasSucceeded(this.install) && (await artifacts.load(addon, request))?.keepsRecord;
    return this.#areCurrent && !mayAwaitHooks ? { state: this.#state, isIntact: true } : undefined;
  }

  /** Another manager's works are left alone until their hashes change, so that a take-over restarts nothing. */
  leavesAsIs(artifact: Artifact | undefined): boolean {
    if (!this.#areCurrent) return false;
    const areForeign = this.#works.every((work) => !annotationOf(work, RENDERED));
    // OCM's manager leaves a template's executor out of its works, though.
    return artifact ? areForeign && !artifact.spec.executor : areForeign || hasSucceeded(this.install);
  }

  runsAnother(): Promise<boolean> {
    return Promise.resolve(this.#works.length > 0 && !this.#areCurrent);
  }

  repairable(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  async beginApply({ artifact, request }: Goal): Promise<ApplyPass> {
    const { context, store } = this;
    const addon = context.hub.addons.get(context.addon);
    if (addon && isPausedOn(addon, this.install)) {
      throw new TryAgain('it was paused while the pass waited for its turn');
    }
    const current = await this.#writer.manifestsIn(this.#works);
    const running = current.map(({ manifest }) => manifest);
    // Works that already carry these configs keep their CRDs too. Otherwise they would be downgraded once a rollback ends.
    const keepsCrds = request.rollback || this.#areCurrent;
    const manifestsFor = (objects: readonly Manifest[]): readonly Manifest[] =>
      keepsCrds ? withLiveCrds(objects, current) : objects;
    const write = (objects: readonly Manifest[], spec: WorkSpec): Promise<Applying> =>
      this.#write(manifestsFor(objects), spec, current, artifact.keepsRecord);
    let withHooks: Promise<WorkManifest[]> | undefined;

    return {
      cluster: {
        isApplied: this.#areCurrent,
        access: {
          is: 'through-works',
          manifests: running,
          otherRecords: () => otherRecordsOn(context),
          appliedSecrets: () => this.#writer.appliedSecrets(),
          changedByOthers: (secrets) => changedByOthers(this.#writer, secrets),
        },
        record: this.record,
        live: async (wanted) => {
          withHooks ??= this.#writer.manifestsIn(store.on(context.cluster, { hooks: true }));
          return (await withHooks).find(({ manifest }) => idOfManifest(manifest) === idOfManifest(wanted))?.manifest;
        },
      },
      whyHeld: ({ objects, renamedTo }) =>
        Promise.resolve(running.length > 0 ? whyHeldByManifests(running, manifestsFor(objects), renamedTo) : undefined),
      applyFirst: ({ objects, spec }, isFirst) => {
        const first = objects.filter(isFirst);
        if (first.length === 0 || this.#applying.is === 'applied') return Promise.resolve({ is: 'applied' });
        return write([...new Map([...running, ...first].map((each) => [idOfManifest(each), each])).values()], spec);
      },
      apply: async ({ objects, spec }) => {
        const applying = await write(objects, spec);
        if (applying.is === 'applied' && artifact.keepsRecord) await removeFormerHooks(this.#writer, objects);
        return applying;
      },
      hooks: (phase) => new WorkHooks(this.#writer, phase),
      observe: () => Promise.resolve(this.#state),
    };
  }

  async beginUninstall(uid: string): Promise<UninstallPass> {
    // The works' watch can be ahead of the installs', and then hooks that are over would look as if they had never run.
    const live = await this.context.readInstall();
    if (live?.metadata.uid !== uid || ![WITHDRAW_FINALIZER, PRE_DELETE].some((each) => hasFinalizer(live, each))) {
      throw new Superseded();
    }
    return uninstallPass(this.#writer);
  }

  get #works(): WorkSummary[] {
    return this.store.on(this.context.cluster);
  }

  /** Whether the works carry the install's configs. */
  get #areCurrent(): boolean {
    const [works, configs] = [this.#works, pinnedIn(this.install.status?.configReferences)];
    return works.length > 0 && works.every((work) => carries(work, configs));
  }

  get #state(): DeliveryState {
    return (this.#areCurrent && workHealthOf(this.#works, this.install, Date.now()).state) || WRITTEN;
  }

  get #applying(): Applying {
    const conditions = this.#works.map(({ applied }) => applied);
    if (this.#areCurrent && conditions.every((each) => each?.status === 'True')) return { is: 'applied' };
    const refusal = conditions.find((each) => each?.status === 'False');
    return { is: 'sent', awaits: `the work agent to apply the ManifestWorks${refusal ? `: ${refusal.message}` : ''}` };
  }

  /** Makes the works hold these manifests and no others. It throws while those that would leave may not be removed yet. */
  async #write(
    manifests: readonly Manifest[],
    spec: WorkSpec,
    current: readonly WorkManifest[],
    hasRecord: boolean,
  ): Promise<Applying> {
    const [{ context, install }, writer] = [this, this.#writer];
    await assertNoDataScaledAway(context, manifests, current);
    const currentWorks = new Map(current.map(({ work, manifest }) => [idOfManifest(manifest), work]));
    const wanted = new Set(manifests.map(idOfManifest));
    if ([...currentWorks.keys()].some((id) => !wanted.has(id))) {
      const adopterOf = await context.adopters.beforePruning(revisionOf(install)?.revision ?? '');
      await prepareRemoval(writer, adopterOf, manifests);
    }

    const mounted = new Set(current.flatMap(({ manifest }) => claimsUsedBy(manifest)));
    const isAdded = (manifest: Manifest): boolean =>
      !currentWorks.has(idOfManifest(manifest)) || claimsUsedBy(manifest).some((claim) => !mounted.has(claim));
    await takeBack(context, manifests.filter(isAdded), { hasRecord, hasExecutor: spec.executor !== undefined });

    const works = splitIntoWorks(context.addon, manifests, currentWorks);
    const surplus = this.#works.filter(({ metadata }) => !works.has(metadata.name));
    // Later works first, so that an object which no longer fits is in its new work before it leaves the old one.
    for (const [name, share] of [...works].reverse()) await writer.put(name, workSpecOf(share, spec));
    await writer.remove(surplus);
    return this.#applying;
  }
}
