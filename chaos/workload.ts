import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../src/cli/dev/processes.js';
import { type ConfigMap, ConfigMaps } from '../src/resources/core.js';
import { childOf } from '../src/system/signals.js';
import {
  ADDONS,
  CLUSTERS,
  Clusters,
  fleetManifests,
  Installs,
  MARKER_LABEL,
  Templates,
  templateSpec,
} from './manifests.js';
import type { Rig } from './rig.js';
import { type Violation, Witness } from './witness.js';

/** The next change follows as soon as the last has arrived, and after this long even if it has not. */
const PATIENCE_MS = 1000;
const POLL_MS = 20;

interface Change {
  readonly publishedAt: number;
  arrivedAt?: number;
}

/** Changes every add-on again and again, and watches what becomes of it on the hub and the member. */
export class Workload {
  /** Indexed by version. */
  readonly #changes: Change[] = [{ publishedAt: performance.now() }];
  readonly #markers = new Witness<ConfigMap>(ConfigMaps.kind, ({ data }) => Number(data?.version));
  readonly #onHub = [Installs, Clusters].map((kind) => ({ kind, witness: new Witness(kind.kind) }));
  readonly #stopping = childOf();
  #publishing: Promise<void> | undefined;
  #failure: Error | undefined;

  constructor(private readonly rig: Rig) {}

  get published(): number {
    return this.#changes.length - 1;
  }

  get violations(): Violation[] {
    return [this.#markers, ...this.#onHub.map(({ witness }) => witness)].flatMap((witness) => witness.violations);
  }

  async start(): Promise<void> {
    const { hub, member } = this.rig.servers;
    for (const { kind, witness } of this.#onHub) hub.api.watch(kind, {}, (event) => witness.see(event));
    member.api.watch(ConfigMaps, { namespace: 'default', labelSelector: MARKER_LABEL }, (event) => {
      this.#markers.see(event);
      this.#noteArrivals();
    });
    await hub.kubectl(['create', '-f', '-'], JSON.stringify(fleetManifests(this.rig.memberKubeconfig)));
    await this.#arrival(0);
    this.#publishing = this.#keepPublishing().catch((cause: unknown) => {
      this.#failure = new Error('the run could not publish a change', { cause });
    });
  }

  /** Resolves when a change that has yet to be published is on every cluster. */
  nextArrival(): Promise<void> {
    return this.#arrival(this.#changes.length);
  }

  /** The longest that any change has waited for its last cluster, not counting time before `since`. */
  longestDelayMs(since: number): number {
    const delays = this.#changes.map(({ publishedAt, arrivedAt = since }) => arrivedAt - Math.max(publishedAt, since));
    return delays.reduce((longest, delay) => Math.max(longest, delay), 0);
  }

  /** Stops publishing. The witnesses go on watching. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#publishing;
  }

  async #arrival(version: number): Promise<void> {
    await until(`version ${version} is on every cluster`, () => this.#failure ?? this.#changes[version]?.arrivedAt);
    if (this.#failure) throw this.#failure;
  }

  #noteArrivals(): void {
    const versions = this.#markers.versions();
    if (versions.length < ADDONS.length * CLUSTERS.length) return;
    for (const change of this.#changes.slice(0, Math.min(...versions) + 1)) change.arrivedAt ??= performance.now();
  }

  async #keepPublishing(): Promise<void> {
    const { api } = this.rig.servers.hub;
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const templates = await api.list(Templates);
      const change: Change = { publishedAt: performance.now() };
      const version = this.#changes.push(change) - 1;
      await Promise.all(
        templates.map((live) => api.patch(Templates, live, { spec: templateSpec(live.metadata.name, version) })),
      );
      while (!change.arrivedAt && performance.now() < change.publishedAt + PATIENCE_MS) await sleep(POLL_MS);
    }
  }
}
