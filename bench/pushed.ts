import { setTimeout as sleep } from 'node:timers/promises';
import type { ApiServer, Running } from '../src/cli/dev/lab.js';
import type { KubeApi } from '../src/kube/api.js';
import { withVerdicts } from '../src/resources/conditions.js';
import { ConfigMaps } from '../src/resources/core.js';
import { Installs } from '../src/resources/ocm/addon.js';
import { type Figures, print, samples, secondsOf, sum } from './figures.js';
import * as o from './objects.js';
import { type FleetOptions, PushedFleet } from './pushed-fleet.js';
import { apiServerMetricsOf, inParallel, metricsOf, TestEnv, untilStable, wait, writesTo } from './test-env.js';
import { cpuMeter, cpuMeterOfAll, megabytes, peakMegabytes } from './usage.js';

const SETTLING_MS = 30_000;
const INSTALLS = 'resource="managedclusteraddons"';
const CONFIG_MAPS = 'resource="configmaps"';
const WATCHES = /^apiserver_longrunning_requests.*resource="configmaps",scope="cluster".*verb="WATCH"/;

function meterOf(env: TestEnv, fleet: PushedFleet, replicas: readonly Running[]): () => Figures {
  const [own, servers] = [cpuMeterOfAll(replicas), cpuMeterOfAll([env.hub, ...fleet.members])];
  return () => ({ cpuSeconds: own(), serverCpuSeconds: servers() });
}

/** Times as many writes for each cluster as the rollout made, to objects of the same kinds, with nothing else to do. */
async function floorOf(env: TestEnv, fleet: PushedFleet, each: { hub: number; member: number }): Promise<number> {
  const [hub, members] = [env.writerTo(env.hub), fleet.members.map((member) => env.writerTo(member))];
  await inParallel(fleet.clusters, async (namespace, i) => {
    await hub.create(Installs, { metadata: { name: 'floor', namespace }, spec: {} });
    await fleet.memberOf(i, members).apply(ConfigMaps, o.configMap(`floor-${namespace}`, {}));
  });
  const write = async (namespace: string, i: number): Promise<void> => {
    for (let n = 0; n < Math.round(each.hub); n++) {
      const verdict = { type: 'Available', status: 'True', reason: 'Floor', message: String(n) } as const;
      const conditions = withVerdicts([], [verdict], new Date());
      await hub.patchStatus(Installs, { name: 'floor', namespace }, { conditions });
    }
    for (let n = 0; n < Math.round(each.member); n++) {
      await fleet.memberOf(i, members).apply(ConfigMaps, o.configMap(`floor-${namespace}`, { n: String(n) }));
    }
  };
  return secondsOf(() => inParallel(fleet.clusters, write));
}

async function upgrade(env: TestEnv, fleet: PushedFleet, replicas: readonly Running[]): Promise<Figures> {
  const counts = (): Promise<[number, number]> =>
    Promise.all([writesTo([env.hub], INSTALLS), writesTo(fleet.members, CONFIG_MAPS)]);
  const before = await counts();
  const used = meterOf(env, fleet, replicas);
  const seconds = await secondsOf(() => fleet.rollOut(fleet.addons[0] ?? ''));
  const cpu = used();
  const after = await counts();
  const { length } = fleet.clusters;
  const each = { hub: (after[0] - before[0]) / length, member: (after[1] - before[1]) / length };
  const floorSeconds = await floorOf(env, fleet, each);
  const writes = { hubWrites: each.hub, memberWrites: each.member };
  return { seconds, floorSeconds, ratio: seconds / floorSeconds, ...writes, ...cpu };
}

/** A cluster counts as served again once a replica watches its add-ons' objects, having read their inventory. */
async function failOver(
  env: TestEnv,
  fleet: PushedFleet,
  [victim, ...survivors]: readonly Running[],
): Promise<Figures> {
  const clustersOn = async (replica: Running): Promise<number> =>
    samples(await metricsOf(replica), /^troupe_actors\{kind="cluster"\}/);
  const watchesOn = async (member: ApiServer): Promise<number> => samples(await apiServerMetricsOf(member), WATCHES);
  const writes = (): Promise<number> => writesTo(fleet.members, CONFIG_MAPS);
  if (!victim) return {};
  const [lost, written] = [await clustersOn(victim), await writes()];
  const watched = await Promise.all(fleet.members.map(watchesOn));
  const used = meterOf(env, fleet, survivors);
  let ownedSeconds = NaN;
  const seconds = await secondsOf(async () => {
    await victim.child.stop();
    // Reading the metrics costs CPU too, so it is done sparingly.
    const slowly = (check: () => Promise<boolean>) => async () => (await check()) || sleep(400, false);
    const held = async (): Promise<number> => sum(await Promise.all(survivors.map(clustersOn)));
    const allAreHeld = slowly(async () => (await held()) === fleet.clusters.length);
    ownedSeconds = await secondsOf(() => wait('the survivors run every cluster', allAreHeld));
    for (const [i, member] of fleet.members.entries()) {
      const allAreWatched = slowly(async () => (await watchesOn(member)) >= (watched[i] ?? 0));
      await wait('every cluster is watched again', allAreWatched);
    }
  });
  return { lost, ownedSeconds, seconds, ...used(), memberWrites: (await untilStable(writes)) - written };
}

interface Phases {
  readonly idleMs: number;
  readonly upgrades: boolean;
}

async function measure(env: TestEnv, api: KubeApi, options: FleetOptions, { idleMs, upgrades }: Phases): Promise<void> {
  const fleet = await PushedFleet.on(env, api, options);
  const replicas = await env.startReplicas(options.replicas);
  const children = replicas.map(({ child }) => child);
  await sleep(3000);
  const [empty, cpus, redisCpu] = [children.map(megabytes), children.map(cpuMeter), cpuMeter(env.redis.child)];
  const registerSeconds = await secondsOf(() => fleet.register());
  const installSeconds = await secondsOf(() => inParallel(fleet.addons, (name) => fleet.rollOut(name)));
  const busiestCpuSeconds = Math.max(...cpus.map((cpu) => cpu()));
  print('install', { ...options, registerSeconds, installSeconds, busiestCpuSeconds, redisCpuSeconds: redisCpu() });

  await sleep(SETTLING_MS);
  const idle = children.map(cpuMeter);
  await sleep(idleMs);
  const grown = children.map((child, i) => megabytes(child) - (empty[i] ?? 0));
  print('idle', {
    percentOfCore: (sum(idle.map((cpu) => cpu())) * 100_000) / idleMs,
    emptyMegabytes: Math.max(...empty),
    busiestMegabytesAboveEmpty: Math.max(...grown),
    megabytesPerCluster: sum(grown) / options.clusters,
    peakMegabytes: Math.max(...children.map(peakMegabytes)),
    redisMegabytes: peakMegabytes(env.redis.child),
  });
  if (upgrades) print('upgrade', await upgrade(env, fleet, replicas));
  if (options.replicas > 1) print('failover', await failOver(env, fleet, replicas));
}

export function benchPushed(options: FleetOptions, phases: Phases): Promise<void> {
  return TestEnv.with((env, api) => measure(env, api, options, phases));
}
