import { setTimeout as sleep } from 'node:timers/promises';
import { type Child, freePort } from '../src/cli/dev/processes.js';
import { chunked } from '../src/domain/placement/schedule.js';
import type { KubeApi } from '../src/kube/api.js';
import { conditions, isTrue, withVerdicts } from '../src/resources/conditions.js';
import { Namespaces } from '../src/resources/core.js';
import { part } from '../src/resources/fields.js';
import { builtInKind, metadataOf } from '../src/resources/kind.js';
import { keyOf } from '../src/resources/meta.js';
import { Addons, Installs } from '../src/resources/ocm/addon.js';
import { ManagedClusters } from '../src/resources/ocm/cluster.js';
import { Templates } from '../src/resources/ocm/configs.js';
import * as placement from '../src/resources/ocm/placement.js';
import { ManifestWorks } from '../src/resources/ocm/work.js';
import { type Figures, median, print, secondsOf, sum } from './figures.js';
import * as o from './objects.js';
import type { RawWriter } from './raw-writer.js';
import { inParallel, TestEnv, untilStable, wait, writesTo } from './test-env.js';
import { cpuMeter, peakMegabytes } from './usage.js';

// Add-ons for clusters with OCM's agent: the work that OCM's add-on manager does too.

export interface InstallsOptions {
  readonly clusters: number;
  readonly addons: number;
  readonly peer?: string | undefined;
}

type Implementation = 'floor' | 'troupe' | 'peer';

const CHANGES = 20;
const OCM_API = 'group="[a-z]+.open-cluster-management.io"';
const InstallConditions = builtInKind(Installs, { status: part({ conditions }) });
const verdict = (type: string): object => ({
  conditions: withVerdicts([], [{ type, status: 'True', reason: type, message: '' }], new Date()),
});
const manifestsOf = (addon: string): object[] => [o.configMap(addon, { on: '{{CLUSTER_NAME}}' }), o.deployment(addon)];
const workOf = (addon: string, namespace: string): { name: string; namespace: string } => ({
  name: `addon-${addon}-deploy-0`,
  namespace,
});

async function writeDecision(api: KubeApi, page: number, clusters: readonly string[]): Promise<void> {
  const labels = { [placement.PLACEMENT_LABEL]: 'all', [placement.GROUP_INDEX_LABEL]: '0' };
  const metadata = { ...o.inDefault(`all-decision-${page}`), labels };
  const { PlacementDecisions: kind } = placement;
  const live = (await api.get(kind, metadata)) ?? (await api.create(kind, { metadata }));
  await api.patchStatus(kind, live, { decisions: clusters.map((clusterName) => ({ clusterName, reason: '' })) });
}

/** The fewest writes that produce the same objects. */
async function writeFloor(hub: RawWriter, addons: readonly string[], clusters: readonly string[]): Promise<void> {
  const pairs = addons.flatMap((name) => clusters.map((namespace) => ({ name, namespace })));
  await inParallel(pairs, async (metadata) => {
    await hub.create(Installs, { metadata, spec: {} });
    await hub.patchStatus(Installs, metadata, verdict('Configured'));
    const spec = { workload: { manifests: manifestsOf(metadata.name) } };
    await hub.create(ManifestWorks, { metadata: workOf(metadata.name, metadata.namespace), spec });
  });
}

async function startController(env: TestEnv, implementation: Implementation, peer = ''): Promise<Child | undefined> {
  if (implementation === 'floor') return undefined;
  if (implementation === 'troupe') return (await env.startReplicas(1, ['--controllers', 'addons']))[0]?.child;
  const place = ['--kubeconfig', env.hub.file, '--namespace', 'troupe-system'];
  const unthrottled = ['--disable-leader-election', '--kube-api-qps=5000', '--kube-api-burst=10000'];
  const listen = `--listen=127.0.0.1:${await freePort()}`;
  return env.lab.processes.start('peer', [peer, 'manager', ...place, ...unthrottled, listen]);
}

/** The controller's CPU time per change. It changes one cluster at a time, and pauses for the controller to settle. */
async function cpuMsPerChange(
  child: Child,
  clusters: readonly string[],
  change: (name: string) => unknown,
): Promise<number> {
  const cpu = cpuMeter(child);
  for (const name of clusters) {
    await change(name);
    await sleep(500);
  }
  return (cpu() * 1000) / clusters.length;
}

async function measure(
  env: TestEnv,
  api: KubeApi,
  implementation: Implementation,
  options: InstallsOptions,
): Promise<Figures> {
  const [clusters, spares] = [o.names('cluster', options.clusters), o.names('spare', CHANGES)];
  const addons = o.names('addon', options.addons);
  const installs = clusters.length * addons.length;
  await inParallel([...clusters, ...spares], async (name) => {
    await api.create(Namespaces, { metadata: { name } });
    await api.create(ManagedClusters, o.managedCluster(name));
  });
  const annotations = { [placement.SCHEDULING_DISABLED]: 'true' };
  await api.create(placement.Placements, { metadata: { ...o.inDefault('all'), annotations }, spec: {} });
  await inParallel(chunked(clusters, 100), (some, page) => writeDecision(api, page + 1, some));
  for (const name of addons) await api.create(Templates, o.template(name, manifestsOf(name)));
  const controller = await startController(env, implementation, options.peer);
  await sleep(5000);

  const [workSeenAt, configured] = [new Map<string, number>(), new Set<string>()];
  await env.watch(env.hub, metadataOf(ManifestWorks), {}, ({ metadata }) => {
    if (!workSeenAt.has(keyOf(metadata))) workSeenAt.set(keyOf(metadata), performance.now());
  });
  await env.watch(env.hub, InstallConditions, {}, (install) => {
    if (isTrue(install, 'Configured')) configured.add(keyOf(install.metadata));
  });
  const writesBefore = await writesTo([env.hub], OCM_API);
  const cpu = controller && cpuMeter(controller);
  const [serverCpu, redisCpu] = [cpuMeter(env.hub.child), cpuMeter(env.redis.child)];
  const seconds = await secondsOf(async () => {
    if (controller) await inParallel(addons, (name) => api.create(Addons, o.addon(name, 'all')));
    else await writeFloor(env.writerTo(env.hub), addons, clusters);
    await wait('every install has its work', () => workSeenAt.size === installs && configured.size === installs);
  });
  const serverCpuSeconds = serverCpu();
  const writes = (await untilStable(() => writesTo([env.hub], OCM_API))) - writesBefore;
  const perInstall = { msPerInstall: (seconds * 1000) / installs, writesPerInstall: writes / installs };
  const timing = { installs, seconds, ...perInstall, serverCpuSeconds };
  if (!controller || !cpu) return timing;
  const cost = { cpuSeconds: cpu(), peakMegabytes: peakMegabytes(controller) };
  const redis = { redisCpuSeconds: redisCpu(), redisMegabytes: peakMegabytes(env.redis.child) };

  const waits: number[] = [];
  const joinCpuMs = await cpuMsPerChange(controller, spares, async (spare) => {
    const began = performance.now();
    await writeDecision(api, 0, spares.slice(0, spares.indexOf(spare) + 1));
    const seenAt = (): number[] => addons.map((name) => workSeenAt.get(keyOf(workOf(name, spare))) ?? NaN);
    await wait(`${spare} has its works`, () => !Number.isNaN(sum(seenAt())));
    waits.push(Math.max(...seenAt()) - began);
  });
  const some = clusters.slice(0, CHANGES);
  const relabelCpuMs = await cpuMsPerChange(controller, some, async (name) => {
    const cluster = await api.get(ManagedClusters, { name });
    if (cluster) await api.patch(ManagedClusters, cluster, { metadata: { labels: { touched: 'true' } } });
  });
  const agentReportCpuMs = await cpuMsPerChange(controller, some, async (name) => {
    const work = await api.get(ManifestWorks, workOf(addons[0] ?? '', name));
    const verdicts = ['Applied', 'Available'].map((type) => ({
      ...{ type, status: 'True' as const, reason: type, message: '' },
      observedGeneration: work?.metadata.generation,
    }));
    if (work) await api.patchStatus(ManifestWorks, work, { conditions: withVerdicts([], verdicts, new Date()) });
  });
  const changes = { joinMedianMs: median(waits), joinCpuMs, relabelCpuMs, agentReportCpuMs };
  return { ...timing, ...cost, ...(implementation === 'troupe' && redis), ...changes };
}

export async function benchInstalls(options: InstallsOptions, withFloor: boolean): Promise<void> {
  const others: Implementation[] = [
    ...(withFloor ? ['floor' as const] : []),
    ...(options.peer ? ['peer' as const] : []),
  ];
  const rows = new Map<Implementation, Figures>();
  for (const implementation of [...others, 'troupe' as const]) {
    const figures = await TestEnv.with((env, api) => measure(env, api, implementation, options));
    rows.set(implementation, figures);
    print(implementation, figures);
  }
  for (const other of others) {
    const ratios = Object.entries(rows.get(other) ?? {})
      .filter(([field]) => field !== 'installs')
      .map(([field, value]) => [field, Number(rows.get('troupe')?.[field]) / Number(value)] as const);
    print(`troupe/${other}`, Object.fromEntries(ratios));
  }
}
