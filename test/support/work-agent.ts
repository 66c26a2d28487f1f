import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { freePort } from '../../src/cli/dev/processes.js';
import { ignoring } from '../../src/kube/api.js';
import { stated, work } from './agent-clusters.js';
import { crd } from './delivery.js';

const GROUP = 'work.open-cluster-management.io';
const FINALIZER = 'cluster.open-cluster-management.io/manifest-work-cleanup';
const APPLY = 'application/apply-patch+yaml';

/**
 * Plays OCM's work agent for one cluster, as far as deletion and the end of a Job go: it owns what it last applied without an orphaning
 * rule, and deletes what it owns when that leaves its work. The tests that use it pass with the agent itself too, whose
 * program `WORK_AGENT` may name.
 */
class StandIn {
  /** By work: the objects that it owns, by their path. */
  #owned = new Map();
  #applied = new Map();
  #running;

  constructor(hub, member, cluster) {
    Object.assign(this, { hub, member, cluster });
  }

  start() {
    const running = { isOn: true };
    running.loop = (async () => {
      for (; running.isOn; await sleep(150)) {
        const works = await this.hub.list(work('any', this.cluster), { namespace: this.cluster });
        // A write that loses a race is made again in the next round.
        for (const each of works) await this.#sync({ ...work('any', this.cluster), ...each }).catch(ignoring(404, 409));
      }
    })();
    this.#running = running;
  }

  async stop() {
    this.#running.isOn = false;
    await this.#running.loop;
  }

  async #sync(live) {
    const { uid, generation, deletionTimestamp, finalizers, resourceVersion } = live.metadata;
    if (deletionTimestamp) {
      await this.#own(uid, new Map(), []);
      return this.hub.patch(live, { metadata: { finalizers: null } });
    }
    if (!finalizers) return this.hub.patch(live, { metadata: { finalizers: [FINALIZER], resourceVersion } });
    if (live.status?.conditions?.[0].observedGeneration === generation) return this.#reportJobs(live);

    const { workload, deleteOption, manifestConfigs = [] } = live.spec;
    const [owned, paths, manifests] = [new Map(), [], []];
    for (const [ordinal, manifest] of workload.manifests.entries()) {
      const { group, plural: resource, namespaced } = await this.member.kindOf(manifest);
      const identifier = {
        group,
        resource,
        name: manifest.metadata.name,
        namespace: namespaced ? manifest.metadata.namespace : '',
      };
      const names = (rule) => isDeepStrictEqual({ group: '', namespace: '', ...rule }, identifier);
      const path = await this.member.pathOf(manifest);
      await this.#apply(path, manifest, manifestConfigs.find((each) => names(each.resourceIdentifier))?.updateStrategy);
      const isOrphan =
        deleteOption?.propagationPolicy === 'Orphan' || deleteOption?.selectivelyOrphans?.orphaningRules.some(names);
      if (!isOrphan) owned.set(path, manifest);
      paths.push(path);
      manifests.push({ resourceMeta: { ...identifier, kind: manifest.kind, ordinal } });
    }
    await this.#own(uid, owned, paths);
    const conditions = ['Applied', 'Available'].map((type) => stated(type, 'True', { observedGeneration: generation }));
    await this.hub.patch(live, { status: { conditions, resourceStatus: { manifests } } }, '/status');
  }

  async #reportJobs(live) {
    const manifests = structuredClone(live.status.resourceStatus.manifests);
    for (const each of manifests.filter(({ resourceMeta }) => resourceMeta.kind === 'Job')) {
      const job = await this.member.get(live.spec.workload.manifests[each.resourceMeta.ordinal]);
      const ends = job?.status.conditions?.filter(({ type }) => ['Complete', 'Failed'].includes(type)) ?? [];
      const values = ends.map(({ type, status }) => ({
        name: `Job${type}`,
        fieldValue: { type: 'String', string: status },
      }));
      if (values.length > 0) each.statusFeedback = { values };
    }
    if (isDeepStrictEqual(manifests, live.status.resourceStatus.manifests)) return;
    await this.hub.patch(live, { status: { resourceStatus: { manifests } } }, '/status');
  }

  async #apply(path, manifest, { serverSideApply: { fieldManager = 'work-agent', ignoreFields = [] } = {} } = {}) {
    const ignored = ignoreFields
      .filter(({ condition }) => condition === 'OnSpokePresent')
      .flatMap(({ jsonPaths }) => jsonPaths);
    const data = Object.entries(manifest.data ?? {}).filter(([key]) => !ignored.includes(`.data.${key}`));
    const trimmed = ignored.length > 0 ? { ...manifest, data: Object.fromEntries(data) } : manifest;
    const exists = await this.member.get(manifest);
    if (exists && ignoreFields.length > 0 && isDeepStrictEqual(this.#applied.get(path), trimmed)) return;
    this.#applied.set(path, trimmed);
    await this.member.request(
      'PATCH',
      `${path}?fieldManager=${fieldManager}&force=true`,
      exists ? trimmed : manifest,
      APPLY,
    );
  }

  async #own(uid, owned, paths) {
    const before = this.#owned.get(uid) ?? new Map();
    this.#owned.set(uid, owned);
    for (const [path, manifest] of before) {
      const isStillOwned = paths.includes(path) || [...this.#owned.values()].some((others) => others.has(path));
      if (!isStillOwned) await this.member.delete(manifest, { propagationPolicy: 'Background' }).catch(ignoring(404));
    }
  }
}

class RealAgent {
  #child;

  constructor(hub, member, cluster) {
    Object.assign(this, { hub, member, cluster });
  }

  async start() {
    const { hub, member, cluster } = this;
    const { spec, ...applied } = crd(GROUP, 'AppliedManifestWork');
    await member.put({ ...applied, spec: { ...spec, scope: 'Cluster' } }).catch(ignoring(409));
    this.#child = hub.lab.processes.start(`agent-${cluster}`, [
      ...[
        process.env.WORK_AGENT,
        'agent',
        '--disable-leader-election',
        '--namespace=default',
        '--status-sync-interval=1s',
      ],
      ...[
        `--kubeconfig=${member.file}`,
        `--workload-source-config=${hub.file}`,
        `--listen=127.0.0.1:${await freePort()}`,
      ],
      ...[`--spoke-cluster-name=${cluster}`, `--agent-id=${cluster}`],
    ]);
  }

  stop() {
    return this.#child.stop('SIGKILL');
  }
}

export const WorkAgent = process.env.WORK_AGENT ? RealAgent : StandIn;
