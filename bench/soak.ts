import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import type { KubeApi } from '../src/kube/api.js';
import { Secrets } from '../src/resources/core.js';
import { print, sum } from './figures.js';
import * as o from './objects.js';
import { type FleetOptions, PushedFleet } from './pushed-fleet.js';
import { TestEnv } from './test-env.js';
import { liveHeapMegabytes, megabytes, openFiles } from './usage.js';

const PERIODS = 6;
const ROUND_MS = 3000;

/** Rolls out one version after another, and rotates a cluster's credentials in each round. */
async function measure(env: TestEnv, api: KubeApi, options: FleetOptions, durationMs: number): Promise<void> {
  const fleet = await PushedFleet.on(env, api, options);
  const replicas = await env.startReplicas(options.replicas);
  const redis = new Redis(env.redis.url);
  await fleet.register();
  for (let period = 1, round = 0; period <= PERIODS; period++) {
    for (const end = performance.now() + durationMs / PERIODS; performance.now() < end; round++) {
      const index = round % fleet.clusters.length;
      const kubeconfig = readFileSync(fleet.memberOf(index, fleet.members).file, 'utf8') + '\n'.repeat(round + 1);
      const rotated = o.remoteSecret(fleet.clusters[index] ?? '', kubeconfig);
      await api.apply(Secrets, rotated, undefined);
      await Promise.all([fleet.rollOut(fleet.addons[round % fleet.addons.length] ?? ''), sleep(ROUND_MS)]);
    }
    const heapMegabytes = sum(await Promise.all(replicas.map(({ child }) => liveHeapMegabytes(child))));
    print('soak', {
      ...{ minutes: (period * durationMs) / PERIODS / 60_000, rollouts: round, heapMegabytes },
      residentMegabytes: sum(replicas.map(({ child }) => megabytes(child))),
      openFiles: sum(replicas.map(({ child }) => openFiles(child))),
      redisMegabytes: Number(/^used_memory:(\d+)/m.exec(await redis.info('memory'))?.[1]) / 2 ** 20,
    });
  }
  redis.disconnect();
}

export function benchSoak(options: FleetOptions, durationMs: number): Promise<void> {
  return TestEnv.with((env, api) => measure(env, api, options, durationMs));
}
