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
import type { BareWriter } from './bare.js';
import { type Figures, median, print, secondsOf, sum } from './figures.js';
import * as o from './objects.js';
import { inParallel, Stage, steady, wait, writesTo } from './stage.js';
import { cpuMeter, peakMegabytes } from './usage.js';

// Add-ons for clusters with OCM's agent: the work that OCM's add-on manager does too.

export interface InstallsPlan {
  readonly clusters: number;
  readonly addons: number;
  readonly peer?: string | undefined;
}

type Contender = 'floor' | 'troupe' | 'peer';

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

async function decide(api: KubeApi, page: number, clusters: readonly string[]): Promise<void> {
  const labels = { [placement.PLACEMENT_LABEL]: 'all', [placement.GROUP_INDEX_LABEL]: '0' };
  const metadata = { ...o.inDefault(`all-decision-${page}`), labels };
  const { PlacementDecisions: kind } = placement;
  const live = (await api.get(kind, metadata)) ?? (await api.create(kind, { metadata }));
  await api.patchStatus(kind, live, { decisions: clusters.map((clusterName) => ({ clusterName, reason: '' })) });
}

/** The fewest writes that produce the same objects. */
async function writeByHand(hub: BareWriter, addons: readonly string[], clusters: readonly string[]): Promise<void> {
  const pairs = addons.flatMap((name) => clusters.map((namespace) => ({ name, namespace })));
  await inParallel(pairs, async (metadata) => {
    await hub.create(Installs, { metadata, spec: {} });
    await hub.patchStatus(Installs, metadata, verdict('Configured'));
    const spec = { workload: { manifests: manifestsOf(metadata.name) } };
    await hub.create(ManifestWorks, { metadata: workOf(metadata.name, metadata.namespace), spec });
  });
}

async function startController(stage: Stage, contender: Contender, peer = ''): Promise<Child | undefined> {
  if (contender === 'floor') return undefined;
  if (contender === 'troupe') return (await stage.startReplicas(1, ['--controllers', 'addons']))[0]?.child;
  const place = ['--kubeconfig', stage.hub.file, '--namespace', 'troupe-system'];
  const unthrottled = ['--disable-leader-election', '--kube-api-qps=5000', '--kube-api-burst=10000'];
  const listen = `--listen=127.0.0.1:${await freePort()}`;
  return stage.lab.processes.start('peer', [peer, 'manager', ...place, ...unthrottled, listen]);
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

async function measure(stage: Stage, api: KubeApi, contender: Contender, plan: InstallsPlan): Promise<Figures> {
  const [clusters, spares] = [o.names('cluster', plan.clusters), o.names('spare', CHANGES)];
  const addons = o.names('addon', plan.addons);
  const installs = clusters.length * addons.length;
  await inParallel([...clusters, ...spares], async (name) => {
    await api.create(Namespaces, { metadata: { name } });
    await api.create(ManagedClusters, o.managedCluster(name));
  });
  const annotations = { [placement.SCHEDULING_DISABLED]: 'true' };
  await api.create(placement.Placements, { metadata: { ...o.inDefault('all'), annotations }, spec: {} });
  await inParallel(chunked(clusters, 100), (some, page) => decide(api, page + 1, some));
  for (const name of addons) await api.create(Templates, o.template(name, manifestsOf(name)));
  const controller = await startController(stage, contender, plan.peer);
  await sleep(5000);

  const [workSeenAt, configured] = [new Map<string, number>(), new Set<string>()];
  await stage.follow(stage.hub, metadataOf(ManifestWorks), {}, ({ metadata }) => {
    if (!workSeenAt.has(keyOf(metadata))) workSeenAt.set(keyOf(metadata), performance.now());
  });
  await stage.follow(stage.hub, InstallConditions, {}, (install) => {
    if (isTrue(install, 'Configured')) configured.add(keyOf(install.metadata));
  });
  const writesBefore = await writesTo([stage.hub], OCM_API);
  const cpu = controller && cpuMeter(controller);
  const [serverCpu, redisCpu] = [cpuMeter(stage.hub.child), cpuMeter(stage.redis.child)];
  const seconds = await secondsOf(async () => {
    if (controller) await inParallel(addons, (name) => api.create(Addons, o.addon(name, 'all')));
    else await writeByHand(stage.writerTo(stage.hub), addons, clusters);
    await wait('every install has its work', () => workSeenAt.size === installs && configured.size === installs);
  });
  const serverCpuSeconds = serverCpu();
  const writes = (await steady(() => writesTo([stage.hub], OCM_API))) - writesBefore;
  const perInstall = { msPerInstall: (seconds * 1000) / installs, writesPerInstall: writes / installs };
  const timing = { installs, seconds, ...perInstall, serverCpuSeconds };
  if (!controller || !cpu) return timing;
  const cost = { cpuSeconds: cpu(), peakMegabytes: peakMegabytes(controller) };
  const redis = { redisCpuSeconds: redisCpu(), redisMegabytes: peakMegabytes(stage.redis.child) };

  const waits: number[] = [];
  const joinCpuMs = await cpuMsPerChange(controller, spares, async (spare) => {
    const began = performance.now();
    await decide(api, 0, spares.slice(0, spares.indexOf(spare) + 1));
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
  return { ...timing, ...cost, ...(contender === 'troupe' && redis), ...changes };
}

export async function benchInstalls(plan: InstallsPlan, withFloor: boolean): Promise<void> {
  const others: Contender[] = [...(withFloor ? ['floor' as const] : []), ...(plan.peer ? ['peer' as const] : [])];
  const rows = new Map<Contender, Figures>();
  for (const contender of [...others, 'troupe' as const]) {
    const figures = await Stage.with((stage, api) => measure(stage, api, contender, plan));
    rows.set(contender, figures);
    print(contender, figures);
  }
  for (const other of others) {
    const ratios = Object.entries(rows.get(other) ?? {})
      .filter(([field]) => field !== 'installs')
      .map(([field, value]) => [field, Number(rows.get('troupe')?.[field]) / Number(value)] as const);
    print(`troupe/${other}`, Object.fromEntries(ratios));
  }
}
