import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../src/cli/dev/processes.js';
import type { Dice } from './dice.js';
import type { Chosen, FaultyProxy } from './proxy.js';
import type { Rig } from './rig.js';

export interface FaultContext {
  readonly rig: Rig;
  readonly dice: Dice;
  /** The index of the replica to hit, if the fault needs one. */
  readonly victim: number;
}

export interface Fault {
  readonly name: string;
  /**
   * A fail-over is timed from the fault, because the other replicas must carry on without the victim.
   * An outage is timed from its end, because nothing can be delivered until then.
   */
  readonly is: 'fail-over' | 'outage';
  /** Causes the fault, and resolves once the cause has been taken away. */
  inflict(context: FaultContext): Promise<void>;
}

/** From well within a session's lifetime to past it, so that some victims keep their locks and some lose them. */
const absenceMs = (dice: Dice): number => dice.between(1000, 4500);
const outageMs = (dice: Dice): number => dice.between(200, 1200);

/** The connections fall silent, and then either deliver everything late or break. */
async function interrupt(proxy: FaultyProxy, dice: Dice, ms: number, isChosen?: Chosen): Promise<void> {
  proxy.stall(isChosen);
  await sleep(ms);
  if (dice.between(0, 2) === 0) proxy.cut(isChosen);
  proxy.resume();
}

/** One replica reaches the new server, and the others still have their connections to the old one. */
async function moveRedis({ rig, dice, victim }: FaultContext): Promise<void> {
  const old = await rig.moveRedis(victim);
  rig.proxies.redis.cut(rig.redisConnectionsOf(victim));
  await until('it waits for the other side', async () =>
    (await rig.readiness(victim)).includes('another Redis server'),
  );
  // Long enough for the new server to give out locks.
  await sleep(dice.between(3500, 5000));
  const running = await rig.actors('cluster');
  if (running[victim] !== 0) throw new Error(`both sides run clusters: the replicas have ${running.join(', ')}`);
  await rig.admitAll();
  await rig.ready();
  await old?.child.stop();
}

export const FAULTS: readonly Fault[] = [
  {
    name: 'replica killed',
    is: 'fail-over',
    async inflict({ rig, victim }) {
      await rig.replica(victim).child.stop('SIGKILL');
      await rig.startReplica(victim);
    },
  },
  {
    name: 'replica terminated',
    is: 'fail-over',
    async inflict({ rig, victim }) {
      const { child } = rig.replica(victim);
      child.signal('SIGTERM');
      await until(`${child.name} exits`, () => !child.running);
      if (child.exitCode !== 0) throw new Error(`${child.name} exited with status ${String(child.exitCode)}`);
      await rig.startReplica(victim);
    },
  },
  {
    name: 'replica frozen',
    is: 'fail-over',
    async inflict({ rig, dice, victim }) {
      const { child } = rig.replica(victim);
      child.signal('SIGSTOP');
      await sleep(absenceMs(dice));
      child.signal('SIGCONT');
    },
  },
  {
    name: 'replica cut off from Redis',
    is: 'fail-over',
    inflict: ({ rig, dice, victim }) =>
      interrupt(rig.proxies.redis, dice, absenceMs(dice), rig.redisConnectionsOf(victim)),
  },
  {
    name: 'Redis restarted empty',
    is: 'outage',
    async inflict({ rig, dice }) {
      await rig.killRedis();
      await sleep(outageMs(dice));
      await rig.startRedis();
    },
  },
  { name: 'Redis address moved', is: 'fail-over', inflict: moveRedis },
  { name: 'Redis flushed', is: 'outage', inflict: ({ rig }) => rig.flushRedis() },
  {
    name: 'Redis connections cut',
    is: 'outage',
    inflict: ({ rig, dice }) => interrupt(rig.proxies.redis, dice, outageMs(dice)),
  },
  {
    name: 'hub connection cut',
    is: 'outage',
    inflict: ({ rig, dice, victim }) => interrupt(rig.hubProxy(victim), dice, outageMs(dice)),
  },
  {
    name: 'member connections cut',
    is: 'outage',
    inflict: ({ rig, dice }) => interrupt(rig.proxies.member, dice, outageMs(dice)),
  },
];
