import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { Tenancy } from '../actors/common/tenancy.js';
import { startStatusServer } from '../adapters/http/status-server.js';
import { connectTo, memberConnector } from '../adapters/kubernetes/connect.js';
import { hubAddressOf, hubProfile } from '../adapters/kubernetes/hub-profile.js';
import { shadowOf } from '../adapters/kubernetes/shadow.js';
import { memoryBackplane } from '../adapters/memory/backplane.js';
import { openRedisBackplane } from '../adapters/redis/backplane.js';
import { type RedisSettings, redisSettings } from '../adapters/redis/settings.js';
import { Metrics } from '../adapters/telemetry/metrics.js';
import type { Connection } from '../resources/api.js';
import { settleWithin, systemClock as clock } from '../system/clock.js';
import { messageOf } from '../system/errors.js';
import { Runtime } from '../system/runtime.js';
import { childOf } from '../system/signals.js';
import { Controllers } from './controllers.js';
import type { Settings } from './settings.js';

/** A killed replica's actors move after this long, which keeps a fail-over under five seconds. */
const SESSION_MS = 3000;
/** A lone replica has nobody to fail over to, so a long pause need not stop its writes. */
const LONE_SESSION_MS = 60_000;
const HUB_CONCURRENCY = 64;
const ACTOR_KINDS = ['cluster', 'placement', 'addon', 'singleton'];

export interface Replica {
  stop(): Promise<void>;
}

function redisOf(
  { redis, redisPrefix, redisCa, redisSentinelPassword, observeOnly }: Settings,
  log: Logger,
): RedisSettings | undefined {
  const settings =
    redis === undefined
      ? undefined
      : redisSettings({ url: redis, prefix: redisPrefix, ca: redisCa, sentinelPassword: redisSentinelPassword });
  if (!observeOnly) return settings;
  // An observer that took locks would take work away from the replicas that do it.
  log.info('observing only: nothing is written to the hub, the members or Redis, and this replica runs every actor');
  return undefined;
}

/** The one place where the parts are wired together. Rejects if the replica cannot start. */
export async function startReplica(settings: Settings, log: Logger): Promise<Replica> {
  const { replicaId, observeOnly, namespace, controllers: chosen } = settings;
  const profile = hubProfile(settings.kubeconfig, process.env);
  const redis = redisOf(settings, log);
  const metrics = new Metrics();
  const stopping = childOf();
  const guarded = (connection: Connection): Connection =>
    observeOnly
      ? shadowOf(connection, (write) => {
          metrics.countUnsent(write.verb, write.kind);
          log.info(write, 'would write');
        })
      : connection;

  const hubConnection = guarded(connectTo(profile, { concurrency: HUB_CONCURRENCY }));
  // The Leases get a connection of their own, so that a busy rollout never keeps a renewal waiting.
  const leaseConnection = connectTo(profile);
  const identity = redis?.identity ?? `replica ${replicaId} (${randomBytes(4).toString('hex')})`;
  const tenancy = observeOnly
    ? undefined
    : new Tenancy({ api: leaseConnection.api, namespace, controllers: chosen, identity, clock, log });
  const backplane = redis ? await openRedisBackplane(redis, SESSION_MS, log) : memoryBackplane(LONE_SESSION_MS, clock);
  const runtime = new Runtime({
    replica: replicaId,
    backplane,
    clock,
    log,
    meter: metrics,
    mayWrite: () => tenancy?.held ?? true,
  });
  const connectToMember = memberConnector({
    allowed: settings.allowKubeconfig,
    passed: settings.commandEnv,
    environment: process.env,
  });
  const controllers = new Controllers({
    ...{ settings, runtime, backplane, hubConnection, log, signal: stopping.signal },
    hubAddress: hubAddressOf(profile, settings.hubUrl),
    connectToHub: () => guarded(connectTo(profile)),
    connectToMember: (kubeconfig, author) => guarded(connectToMember(kubeconfig, author)),
  });

  metrics.countActors(ACTOR_KINDS, () => runtime.addresses());
  metrics.countUnownedActors(ACTOR_KINDS, () => runtime.unowned());
  const problems = (): string[] => {
    if (stopping.signal.aborted) return ['the replica is stopping'];
    const found = [tenancy?.problem, runtime.problem, ...controllers.problems()].flatMap((problem) => problem ?? []);
    return found.length === 0 && runtime.isSettling() ? ['the replica is taking over its share of the actors'] : found;
  };
  const server = await startStatusServer({ ...settings.listen, metrics: metrics.registry, problems }).catch(
    (error: unknown) => {
      throw new Error(`--listen: ${messageOf(error)}`);
    },
  );

  const keeping = tenancy?.keep(stopping.signal, () => runtime.refresh());
  runtime.start();
  controllers.start().then(
    () => log.info({ controllers: chosen, hub: hubConnection.server }, 'started'),
    (error: unknown) => {
      if (!stopping.signal.aborted) throw error;
    },
  );

  return {
    async stop() {
      const stopped = runtime.stop();
      stopping.abort();
      await stopped;
      if (tenancy && !redis) {
        await settleWithin(
          1000,
          Promise.resolve(keeping).then(() => tenancy.release()),
        );
      }
      await backplane.close();
      for (const connection of [hubConnection, leaseConnection]) connection.close();
      server.close();
    },
  };
}
