import { Selection, viewOf } from '../../src/domain/addon/selection.js';
import { addonStatusOf, observeAddon } from '../../src/domain/addon/status.js';
import { installStatusOf } from '../../src/domain/install/status.js';
import { planRollouts, recordsOf } from '../../src/domain/rollout/plan.js';
import { OWN_ADDON_API } from '../../src/resources/ocm/addon-api.js';
import * as o from './objects.js';

export const HEALTHY = { is: 'applied', health: 'healthy', message: 'ready' };
export const PENDING = { is: 'applied', health: 'pending', message: 'not ready' };
export const BROKEN = { is: 'refused', reason: 'Invalid', message: 'refused' };
export const CRASH = 'Deployment default/web: CrashLoopBackOff: container main of pod web-1 exits with code 3';
export const CRASHING = { is: 'applied', health: 'failed', crashing: true, message: CRASH };

/** The planner and the status rules wired together as the AddonActor wires them, on a clock that the test moves. */
export class Planning {
  now = Date.parse('2030-01-01T12:00:00Z');
  /** The hash of each config, by name. */
  hashes = { app: 'v1' };
  clusters = new Map();
  installs = new Map();
  /** The decision groups of each Placement. */
  decisions = {};
  complete = true;
  otherAddons = [];
  isReady = () => true;
  hasNamespace = () => true;
  plan;
  /** How often the add-on's annotations were written. */
  writes = 0;

  /** `groups` maps each decision group's name to its clusters. */
  constructor(groups, options) {
    this.addon = o.addon('app', { annotations: {}, ...options });
    this.decide('app', Array.isArray(groups) ? { '': groups } : groups);
  }

  decide(placement, groups) {
    this.decisions[`default/${placement}`] = Object.entries(groups).map(([name, clusters], index) => ({
      name,
      index,
      clusters,
    }));
    for (const name of Object.values(groups)
      .flat()
      .filter((each) => !this.clusters.has(each))) {
      this.clusters.set(name, o.managedCluster(name, { annotations: { 'troupe.dev/delivery': 'push' } }));
      this.installs.set(name, o.install('app', name));
      this.setOnline(name, true);
    }
  }

  annotate(annotations) {
    Object.assign(this.addon.metadata.annotations, annotations);
  }

  setOnline(cluster, online) {
    this.clusters.get(cluster).status = {
      conditions: [{ type: 'ManagedClusterConditionAvailable', status: online ? 'True' : 'Unknown' }],
    };
  }

  get selection() {
    const decisionsOf = (key) => ({ uid: key, complete: this.complete, groups: this.decisions[key] });
    return new Selection(this.addon, (key) => viewOf({ metadata: { uid: key } }, decisionsOf(key)));
  }

  get input() {
    return {
      // What is worked out from an object is remembered, and tests change this one in place.
      addon: { ...this.addon },
      selection: this.selection,
      installs: this.installs,
      previous: this.plan?.assignments ?? new Map(),
      now: this.now,
      clusterNamed: (name) => this.clusters.get(name),
      hasNamespace: this.hasNamespace,
      addonNamed: (name) => [this.addon, ...this.otherAddons].find(({ metadata }) => metadata.name === name),
      placementNamed: () => this.placement,
      hashOf: ({ name }) => this.hashes[name] ?? '',
      isReady: this.isReady,
    };
  }

  /** Plans, and lets no install act on it. */
  think() {
    this.plan = planRollouts(this.input);
    const records = recordsOf(this.addon, this.plan);
    if (records) this.writes++;
    for (const [key, value] of Object.entries(records ?? {})) this.annotate({ [key]: value ?? undefined });
    return this.plan;
  }

  write(cluster, evidence = { state: undefined }, assignment = this.plan.assignments.get(cluster)) {
    const live = this.installs.get(cluster);
    const facts = {
      assignment,
      evidence,
      isRendered: true,
      offline: false,
      addonApi: OWN_ADDON_API,
      now: new Date(this.now),
    };
    this.installs.set(cluster, { ...live, status: { ...live.status, ...installStatusOf(live, facts) } });
  }

  /** Plans after so many seconds, lets every install record its assignment, and returns `versions`. */
  step(seconds = 0) {
    this.now += seconds * 1000;
    for (const cluster of this.think().assignments.keys()) if (this.installs.has(cluster)) this.write(cluster);
    return this.versions;
  }

  /** The clusters report on what they have been given, and the rollout takes a step. */
  report(state, ...clusters) {
    for (const cluster of clusters) this.write(cluster, { state });
    return this.step();
  }

  /** Rolls today's configs out to the end. */
  finish() {
    for (let steps = 0; steps <= this.installs.size; steps++) {
      this.step(120);
      this.report(HEALTHY, ...[...this.installs.keys()].filter((cluster) => this.configsOn(cluster).length > 0));
    }
    return this;
  }

  publish(hash) {
    this.hashes.app = hash;
    return this.step();
  }

  configsOn(cluster) {
    return (this.installs.get(cluster).status?.configReferences ?? []).map(
      ({ desiredConfig }) => desiredConfig.specHash,
    );
  }

  /** One digit for each cluster in name order, or a dash if it has no configs. */
  get versions() {
    return [...this.installs.keys()]
      .sort()
      .map((cluster) => this.configsOn(cluster).at(-1)?.slice(1) ?? '-')
      .join('');
  }

  status(overrides) {
    const { addon, selection, installs } = this;
    const observation = observeAddon(addon, { plan: this.think(), selection }, (cluster) => installs.get(cluster));
    return addonStatusOf(addon, { ...observation, ...overrides }, OWN_ADDON_API, new Date(this.now));
  }

  get ready() {
    const [{ reason, message }] = this.status().conditions;
    return `${reason}: ${message}`;
  }
}
