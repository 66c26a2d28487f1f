import { APPLY_ORDER, applyOrderOf } from '../../domain/apply-order.js';
import { hasCompleted } from '../../domain/health/health.js';
import { conflict, DeliveryError, invalid, waiting } from '../../domain/install/errors.js';
import {
  CRD,
  describe,
  groupKindOf,
  type Identity,
  identityOf,
  ignoringRenderErrors,
  type Manifest,
  RenderError,
} from '../../domain/manifest.js';
import type { Redact } from '../../domain/redact.js';
import { deletesData, isData } from '../../domain/removal/data.js';
import { ApiError } from '../../kube/api.js';
import { ADOPT, HOOK_RUN } from '../../resources/marks.js';
import { annotationOf, isDeleting, type Stored, storedObject } from '../../resources/meta.js';
import type { Values } from '../../resources/values.js';
import { helmRelease, ignoringDenial, takeOverFields } from '../../sources/helm/adoption.js';
import { objectsOf, valuesFor } from '../../sources/helm/inputs.js';
import { HOOK, idOfChartObject, isFromCrds, isHook } from '../../sources/helm/output.js';
import { type RecordLocation, ReleaseRecord, removeRecord } from '../../sources/helm/record.js';
import { nameOf, Release } from '../../sources/helm/release.js';
import type { ChartRenderer } from '../../sources/helm/renderer.js';
import { type ChartInput, chartRevisionSchema } from '../../sources/helm/revision.js';
import type { Renders } from '../../sources/renders.js';
import type { Revisions } from '../../sources/revisions.js';
import type { ActorContext } from '../../system/actor.js';
import { type Hindrance, type HookRunner, isRunnable, type Sighting } from '../hooks.js';
import type { ApplySet } from './apply.js';
import { isKeptAsData } from './data.js';
import { desiredObjectOf } from './desired.js';
import { Denied } from './executor-api.js';
import { guardApplySet } from './guard.js';
import { ensureInventoryNamespace, ensureNamespace } from './inventory.js';
import { releaseRecordOf } from './kept.js';
import { memberKind, observe } from './live.js';
import { listingOf } from './plan.js';
import { haltFor } from './refusals.js';
import { type TargetBase, targetFor } from './target-base.js';
import type { Target } from './target.js';

/** A hook is at work, perhaps on the revision that is running, so that one is not repaired meanwhile. */
export class HookAtWork extends DeliveryError {}

const haltOf = ({ is, message }: Hindrance): DeliveryError =>
  is === 'failed' ? invalid(message) : new HookAtWork({ is: 'waiting', message });

/** What a pass may do on the member. */
type Mandate = Pick<ApplySet, 'adopt' | 'confirm'> & { readonly namespace?: string };

class MemberHooks implements HookRunner {
  constructor(
    private readonly target: Target,
    private readonly mandate: Mandate,
  ) {}

  async look(hook: Manifest): Promise<Sighting | undefined> {
    const { kind, object } = (await this.#find(hook)) ?? {};
    if (!kind || !object) return undefined;
    const [run, { health }] = [annotationOf(object, HOOK_RUN), observe(kind, object)];
    if (isDeleting(object)) return { run, is: 'deleting' };
    if (!isRunnable(hook)) {
      return { run, is: groupKindOf(hook) === CRD && health.is !== 'healthy' ? 'running' : 'succeeded' };
    }
    if (health.is === 'failed') return { run, is: 'failed', why: health.why.replace(/^it /, '') };
    return { run, is: hasCompleted(object) ? 'succeeded' : 'running' };
  }

  async start(hook: Manifest): Promise<void> {
    const { api } = this.target;
    const kind = await api.discover(hook.apiVersion, hook.kind);
    if (!kind) throw waiting(`The hook ${describe(identityOf(hook))}: the cluster does not serve ${hook.apiVersion}`);
    const { manifest } = desiredObjectOf(hook, kind, {}, this.target);
    await this.mandate.confirm();
    if (this.mandate.namespace && manifest.metadata.namespace === this.mandate.namespace) {
      await ensureNamespace(this.target, this.mandate.namespace);
    }
    await api.apply(memberKind(kind), manifest, undefined).catch((error: unknown) => {
      throw error instanceof ApiError ? haltFor(error, manifest) : error;
    });
  }

  async discard(hook: Manifest): Promise<'discarded' | 'kept'> {
    const { kind, object } = (await this.#find(hook)) ?? {};
    if (!kind || !object || isDeleting(object)) return 'discarded';
    if (await isKeptAsData(this.target, listingOf(desiredObjectOf(hook, kind, {}, this.target)))) return 'kept';
    await this.mandate.confirm();
    await this.target.api.remove(kind, object);
    return 'discarded';
  }

  /** Helm would delete whatever has the hook's name. Here that has to be a hook too, or the add-on's own. */
  async #find(
    hook: Manifest,
  ): Promise<{ kind: ReturnType<typeof memberKind>; object: Stored | undefined } | undefined> {
    const { api, live, addon } = this.target;
    const served = await api.discover(hook.apiVersion, hook.kind);
    if (!served) return undefined;
    const [kind, { identity }] = [memberKind(served), desiredObjectOf(hook, served, {}, this.target)];
    if (isRunnable(hook) || groupKindOf(hook) === CRD) live.follow(served, addon);
    const object = await api.get(kind, identity);
    const owner = object && observe(kind, object).addon;
    const isFree =
      !object || annotationOf(object, HOOK) !== undefined || owner === addon || (this.mandate.adopt && !owner);
    if (isFree) return { kind, object };
    throw conflict(`${describe(identity)} has the name of one of the chart's hooks, and is not this add-on's`);
  }
}

export interface ChartOffice {
  readonly context: ActorContext;
  readonly revisions: Revisions;
  readonly renderer: ChartRenderer;
  readonly renders: Renders;
  readonly hookDeadlineMs: number;
}

export interface Errand {
  readonly blueprint: ChartInput;
  readonly cluster: Stored;
  readonly applySet: Omit<ApplySet, 'manifests' | 'spec' | 'namespaces'>;
  /**
   * While the ordered revision cannot begin, a pass only repairs the `running` one. If it is a change of the cluster's
   * labels that is held, that revision renders to something else by now, and the pass repairs the `deployed` edition.
   */
  readonly goal: 'ordered' | 'running' | 'deployed';
  /** Throws if the order has changed, as by a pause, while the pass waited for its turn. */
  readonly assertWanted: () => void;
  /** Applies the shipment, or with `first` checks all of it for conflicts and applies only those manifests. */
  readonly apply: (target: Target, applySet: ApplySet, first?: (manifest: Manifest) => boolean) => Promise<void>;
}

/** One add-on's chart on a member that Troupe pushes to. */
export class PushedRelease {
  /** Takes the secret values of the last pass out of a message. */
  redact: Redact = (message) => message;

  constructor(
    private readonly target: TargetBase,
    private readonly office: ChartOffice,
  ) {}

  /** Brings the member to a revision: the hooks before, the objects, the hooks after. */
  bring(errand: Errand): Promise<void> {
    return this.#paced(() => this.#bringConcealing(errand));
  }

  #paced<T>(pass: () => Promise<T>): Promise<T> {
    return this.office.renderer.pacer.run(this.target.addon, this.target.signal, pass);
  }

  async #bringConcealing(errand: Errand): Promise<void> {
    errand.assertWanted();
    const { values, redact } = valuesFor(errand.blueprint, errand.cluster);
    if (errand.goal === 'ordered') this.redact = redact;
    try {
      await this.#bring(errand, values);
    } catch (error) {
      if (error instanceof RenderError) throw new RenderError(redact(error.message));
      if (!(error instanceof DeliveryError)) throw error;
      const state = { ...error.state, message: redact(error.message) };
      throw error instanceof HookAtWork ? new HookAtWork(state) : new DeliveryError(state);
    }
  }

  /** For a paused add-on, which has no pass to find this out. */
  async owesHooks(blueprint: ChartInput, cluster: Stored): Promise<boolean> {
    this.redact = valuesFor(blueprint, cluster).redact;
    return this.#paced(async () => (await this.#openDeployed()).owesHooks());
  }

  /** Takes the delete hooks one step on. Resolves with why they are not over, if they are not. */
  async runDeleteHooks(moment: 'pre' | 'post'): Promise<string | undefined> {
    try {
      return await this.#paced(async () => {
        const release = await this.#openDeployed();
        const edition = moment === 'pre' ? await release.beginDeletion() : release.departing;
        return edition && (await release.phase(moment, edition).advance())?.message;
      });
    } catch (error) {
      if (error instanceof Denied) throw new Denied(this.redact(error.message));
      if (error instanceof DeliveryError || error instanceof RenderError) return this.redact(error.message);
      throw error;
    }
  }

  /** No inventory lists a hook, and those that are data outlast the release. */
  async dataHooks(): Promise<Identity[]> {
    const record = await this.#paced(() => ReleaseRecord.read(this.#place())).catch(ignoringRenderErrors);
    const hooks = record?.deployed?.pieces.filter(isHook).map(({ manifest }) => manifest) ?? [];
    return hooks.filter((hook) => isData(hook) && !deletesData(hook)).map(identityOf);
  }

  forget(): Promise<void> {
    return removeRecord(this.#place());
  }

  async #bring({ blueprint, cluster, applySet: basics, goal, apply }: Errand, values: Values): Promise<void> {
    const { chart } = blueprint;
    const target = targetFor(this.target, chart.executor);
    const { api, addon, inventory } = target;
    const wanted = { revision: basics.revision, addon, blueprint, cluster, values };
    const release = this.#open(target, await this.#record(basics), { ...basics, namespace: chart.namespace });
    const isApplied = (await inventory.read()).revision === basics.revision;
    const finding = isApplied || release.isInstalled(chart) ? undefined : helmRelease(api, chart);
    const predecessor = await (basics.adopt ? finding : finding?.catch(ignoringDenial));
    if (predecessor && !basics.adopt) {
      const remedy = `To take it over, annotate the add-on ${ADOPT}: "true"`;
      throw conflict(`Helm has installed the release ${chart.namespace}/${chart.releaseName}. ${remedy}`);
    }

    const { edition, secrets } = await release.withRotations(
      (goal === 'deployed' && release.deployed) || (await release.edition(wanted, predecessor)),
    );
    const versionOf = (secret: unknown): string | undefined =>
      storedObject.safeParse(secret).data?.metadata.resourceVersion;
    const applySet: ApplySet = {
      ...basics,
      manifests: objectsOf(edition.pieces, blueprint, { addon, cluster, by: 'push' }),
      spec: {},
      namespaces: [chart.namespace],
      chart: {
        salt: chart.salt,
        shared: new Set(edition.pieces.filter(isFromCrds).map(idOfChartObject)),
        inherited: predecessor?.entries ?? [],
        bases: new Map([...secrets].map(([id, secret]) => [id, versionOf(secret)])),
        takeOver: (kind, live) => takeOverFields(api, kind, live),
      },
    };
    const running = await this.#runningRelease();
    await guardApplySet(target, applySet, running && running !== nameOf(chart) ? nameOf(chart) : undefined);
    if (goal !== 'ordered') return apply(target, applySet);

    const isRunning = running === nameOf(chart) && (await inventory.read()).revision !== undefined;
    await release.begin(wanted, { isApplied, isRunning, rollback: basics.rollback, predecessor });
    const before = release.phase('pre', edition);
    if (!before.isOver) {
      // No hook runs for a revision that has a conflict. An install's hooks may need its CRDs and namespaces.
      await apply(
        target,
        applySet,
        (manifest) => release.event === 'install' && applyOrderOf(manifest) === APPLY_ORDER.container,
      );
      const hindrance = await before.advance();
      if (hindrance) throw haltOf(hindrance);
    }
    await apply(target, applySet);
    await release.applied(edition);
    const hindrance = await release.phase('post', edition).advance();
    if (hindrance) throw haltOf(hindrance);
  }

  async #runningRelease(): Promise<string | undefined> {
    const { source } = await this.target.inventory.read();
    const running =
      source && (await this.office.revisions.content(this.target.addon, source.template, chartRevisionSchema));
    return running && nameOf(running);
  }

  #place(): RecordLocation {
    const { ownApi, cluster, addon } = this.target;
    return { api: ownApi, ref: releaseRecordOf(cluster, addon) };
  }

  #record({ confirm }: Mandate): Promise<ReleaseRecord> {
    let prepared: Promise<void> | undefined;
    const prepare = (): Promise<void> =>
      (prepared ??= confirm().then(() => ensureInventoryNamespace(this.target.ownApi)));
    return ReleaseRecord.read({ ...this.#place(), prepare });
  }

  /** For the hooks of the edition that is deployed, which run as its own executor. */
  async #openDeployed(): Promise<Release> {
    const mandate = { adopt: false, confirm: () => Promise.resolve() };
    const record = await this.#record(mandate);
    return this.#open(targetFor(this.target, record.deployed?.executor), record, mandate);
  }

  #open(target: Target, record: ReleaseRecord, mandate: Mandate): Release {
    const { api, addon } = target;
    const { renderer, renders, hookDeadlineMs } = this.office;
    renderer.pacer.weigh(addon, record.size);
    return new Release({
      record,
      runner: new MemberHooks(target, mandate),
      deadlineMs: hookDeadlineMs,
      render: renders.sourceFor(addon),
      kubeVersion: () => api.version(),
      apis: () => api.servedApis(),
      standing: async (manifest) => {
        const kind = await api.discover(manifest.apiVersion, manifest.kind);
        return kind && api.get(memberKind(kind), desiredObjectOf(manifest, kind, {}, target).identity);
      },
    });
  }
}
