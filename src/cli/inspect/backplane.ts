import { pino } from 'pino';
import { openRedisBackplane } from '../../adapters/redis/backplane.js';
import { redisSettings } from '../../adapters/redis/settings.js';
import { Inspector } from '../../system/inspector.js';
import type { Backplane } from '../../system/ports.js';
import type { RedisFlags } from './flags.js';

/** A command never joins the replicas, so it has no session to keep. */
const NO_SESSION_MS = 0;

export async function withBackplane<T>(
  { redis: url, redisPrefix: prefix, redisCa: ca, redisSentinelPassword: sentinelPassword }: RedisFlags,
  use: (backplane: Backplane, inspector: Inspector) => Promise<T>,
): Promise<T> {
  if (url === undefined) {
    throw new Error('give --redis or TROUPE_REDIS. A replica that runs without Redis shows this in its web console');
  }
  const settings = redisSettings({ url, prefix, ca, sentinelPassword });
  const backplane = await openRedisBackplane(settings, NO_SESSION_MS, pino({ level: 'silent' }));
  try {
    return await use(backplane, new Inspector(backplane));
  } finally {
    await backplane.close();
  }
}

export const noReplicas = ({ redisPrefix }: RedisFlags): string =>
  `No replica has a session in this Redis under the prefix "${redisPrefix}".`;
