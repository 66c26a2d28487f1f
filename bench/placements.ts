import { setTimeout as sleep } from 'node:timers/promises';
import { clustersIn, placementKeyOf } from '../src/domain/placement/decisions.js';
import type { KubeApi } from '../src/kube/api.js';
import { ClusterSetBindings, ManagedClusters } from '../src/resources/ocm/cluster.js';
import { PlacementDecisions, Placements } from '../src/resources/ocm/placement.js';
import { median, print, secondsOf, sum } from './figures.js';
import * as o from './objects.js';
import { inParallel, TestEnv, untilStable, wait, writesTo } from './test-env.js';
import { cpuMeter } from './usage.js';

const CHANGES = 20;
/** Each Placement selects one zone, so a cluster that changes zone leaves a tenth of them and joins another tenth. */
const ZONES = 10;

async function measure(env: TestEnv, api: KubeApi, counts: { clusters: number; placements: number }): Promise<void> {
  const [clusters, placements] = [o.names('cluster', counts.clusters), o.names('placement', counts.placements)];
  const zoneOf = (index: number): object => ({ zone: `zone-${index % ZONES}` });
  await inParallel(clusters, (name, i) => api.create(ManagedClusters, o.managedCluster(name, zoneOf(i))));
  const [replica] = await env.startReplicas(1);
  const pages = new Map<string, { placement: string | undefined; clusters: ReadonlySet<string> }>();
  let onPage = (): unknown => undefined;
  await env.watch(env.hub, PlacementDecisions, {}, (decision) => {
    pages.set(decision.metadata.name, { placement: placementKeyOf(decision), clusters: new Set(clustersIn(decision)) });
    onPage();
  });
  const selecting = (cluster: string): string =>
    [...pages.values()]
      .flatMap((page) => (page.clusters.has(cluster) ? [page.placement] : []))
      .sort()
      .join();
  const expected = (index: number): string =>
    placements.flatMap((name, i) => (i % ZONES === index % ZONES ? [`default/${name}`] : [])).join();
  const writes = (): Promise<number> => writesTo([env.hub], 'resource="placement');

  await api.create(ClusterSetBindings, o.GLOBAL_BINDING);
  const scheduleSeconds = await secondsOf(async () => {
    await inParallel(placements, (name, i) => {
      const spec = { predicates: [{ requiredClusterSelector: { labelSelector: { matchLabels: zoneOf(i) } } }] };
      return api.create(Placements, { metadata: o.inDefault(name), spec });
    });
    const decisions = (placements.length * clusters.length) / ZONES;
    await wait('all is decided', () => sum([...pages.values()].map((page) => page.clusters.size)) >= decisions);
  });
  const writesBefore = await untilStable(writes);
  const [cpu, serverCpu] = [replica && cpuMeter(replica.child), cpuMeter(env.hub.child)];
  const waits: number[] = [];
  for (const [i, name] of clusters.slice(0, CHANGES).entries()) {
    const cluster = await api.get(ManagedClusters, { name });
    const [began, goal] = [performance.now(), expected(i + 1)];
    let movedAt: number | undefined;
    onPage = () => (movedAt ??= selecting(name) === goal ? performance.now() : undefined);
    if (cluster) await api.patch(ManagedClusters, cluster, { metadata: { labels: zoneOf(i + 1) } });
    await wait(`${name} has moved`, () => movedAt !== undefined);
    waits.push((movedAt ?? NaN) - began);
    await sleep(1000);
  }
  print('placements', {
    ...{ ...counts, scheduleSeconds, changeMedianMs: median(waits), changeWorstMs: Math.max(...waits) },
    cpuMsPerChange: ((cpu?.() ?? NaN) * 1000) / CHANGES,
    serverCpuMsPerChange: (serverCpu() * 1000) / CHANGES,
    writesPerChange: ((await writes()) - writesBefore) / CHANGES,
  });
}

export function benchPlacements(counts: { clusters: number; placements: number }): Promise<void> {
  return TestEnv.with((env, api) => measure(env, api, counts));
}
