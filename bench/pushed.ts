import { setTimeout as sleep } from 'node:timers/promises';
import type { ApiServer, Running } from '../src/cli/dev/lab.js';
import type { KubeApi } from '../src/kube/api.js';
import { withVerdicts } from '../src/resources/conditions.js';
import { ConfigMaps } from '../src/resources/core.js';
import { Installs } from '../src/resources/ocm/addon.js';
import { type Figures, print, samples, secondsOf, sum } from './figures.js';
import * as o from './objects.js';
import { type FleetPlan, PushedFleet } from './pushed-fleet.js';
import { inParallel, metricsOf, pageOf, Stage, steady, wait, writesTo } from './stage.js';
import { cpuMeter, cpuMeterOfAll, megabytes, peakMegabytes } from './usage.js';

const SETTLING_MS = 30_000;
const INSTALLS = 'resource="managedclusteraddons"';
const CONFIG_MAPS = 'resource="configmaps"';
const WATCHES = /^apiserver_longrunning_requests.*resource="configmaps",scope="cluster".*verb="WATCH"/;

function meterOf(stage: Stage, fleet: PushedFleet, replicas: readonly Running[]): () => Figures {
  const [own, servers] = [cpuMeterOfAll(replicas), cpuMeterOfAll([stage.hub, ...fleet.members])];
  return () => ({ cpuSeconds: own(), serverCpuSeconds: servers() });
}

/** Times as many writes for each cluster as the rollout made, to objects of the same kinds, with nothing else to do. */
async function floorOf(stage: Stage, fleet: PushedFleet, each: { hub: number; member: number }): Promise<number> {
  const [hub, members] = [stage.writerTo(stage.hub), fleet.members.map((member) => stage.writerTo(member))];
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

async function upgrade(stage: Stage, fleet: PushedFleet, replicas: readonly Running[]): Promise<Figures> {
  const counts = (): Promise<[number, number]> =>
    Promise.all([writesTo([stage.hub], INSTALLS), writesTo(fleet.members, CONFIG_MAPS)]);
  const before = await counts();
  const used = meterOf(stage, fleet, replicas);
  const seconds = await secondsOf(() => fleet.rollOut(fleet.addons[0] ?? ''));
  const cpu = used();
  const after = await counts();
  const { length } = fleet.clusters;
  const each = { hub: (after[0] - before[0]) / length, member: (after[1] - before[1]) / length };
  const floorSeconds = await floorOf(stage, fleet, each);
  const writes = { hubWrites: each.hub, memberWrites: each.member };
  return { seconds, floorSeconds, ratio: seconds / floorSeconds, ...writes, ...cpu };
}

/** A cluster counts as served again once a replica watches its add-ons' objects, having read their inventory. */
async function failOver(
  stage: Stage,
  fleet: PushedFleet,
  [victim, ...survivors]: readonly Running[],
): Promise<Figures> {
  const clustersOn = async (replica: Running): Promise<number> =>
    samples(await metricsOf(replica), /^troupe_actors\{kind="cluster"\}/);
  const watchesOn = async (member: ApiServer): Promise<number> => samples(await pageOf(member), WATCHES);
  const writes = (): Promise<number> => writesTo(fleet.members, CONFIG_MAPS);
  if (!victim) return {};
  const [lost, written] = [await clustersOn(victim), await writes()];
  const watched = await Promise.all(fleet.members.map(watchesOn));
  const used = meterOf(stage, fleet, survivors);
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
  return { lost, ownedSeconds, seconds, ...used(), memberWrites: (await steady(writes)) - written };
}

interface Phases {
  readonly idleMs: number;
  readonly upgrades: boolean;
}

async function measure(stage: Stage, api: KubeApi, plan: FleetPlan, { idleMs, upgrades }: Phases): Promise<void> {
  const fleet = await PushedFleet.on(stage, api, plan);
  const replicas = await stage.startReplicas(plan.replicas);
  const children = replicas.map(({ child }) => child);
  await sleep(3000);
  const [empty, cpus, redisCpu] = [children.map(megabytes), children.map(cpuMeter), cpuMeter(stage.redis.child)];
  const registerSeconds = await secondsOf(() => fleet.register());
  const installSeconds = await secondsOf(() => inParallel(fleet.addons, (name) => fleet.rollOut(name)));
  const busiestCpuSeconds = Math.max(...cpus.map((cpu) => cpu()));
  print('install', { ...plan, registerSeconds, installSeconds, busiestCpuSeconds, redisCpuSeconds: redisCpu() });

  await sleep(SETTLING_MS);
  const idle = children.map(cpuMeter);
  await sleep(idleMs);
  const grown = children.map((child, i) => megabytes(child) - (empty[i] ?? 0));
  print('idle', {
    percentOfCore: (sum(idle.map((cpu) => cpu())) * 100_000) / idleMs,
    emptyMegabytes: Math.max(...empty),
    busiestMegabytesAboveEmpty: Math.max(...grown),
    megabytesPerCluster: sum(grown) / plan.clusters,
    peakMegabytes: Math.max(...children.map(peakMegabytes)),
    redisMegabytes: peakMegabytes(stage.redis.child),
  });
  if (upgrades) print('upgrade', await upgrade(stage, fleet, replicas));
  if (plan.replicas > 1) print('failover', await failOver(stage, fleet, replicas));
}

export function benchPushed(plan: FleetPlan, phases: Phases): Promise<void> {
  return Stage.with((stage, api) => measure(stage, api, plan, phases));
}
