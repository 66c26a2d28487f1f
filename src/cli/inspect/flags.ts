import { durationFlag, type Flags, textFlag, toggle, type Values, wholeNumber } from '../flags.js';
import { OUTPUT_FLAGS } from '../output.js';
import { RUN_FLAGS } from '../settings.js';

export const REDIS_FLAGS = {
  redis: { ...RUN_FLAGS.redis, help: 'the Redis that the replicas share' },
  redisPrefix: RUN_FLAGS.redisPrefix,
  redisCa: RUN_FLAGS.redisCa,
  redisSentinelPassword: RUN_FLAGS.redisSentinelPassword,
} satisfies Flags;

export const LIST_FLAGS = { ...REDIS_FLAGS, ...OUTPUT_FLAGS };

export const INSTRUCTION_FLAGS = {
  ...REDIS_FLAGS,
  timeout: durationFlag('1m', 'how long to wait until it is done'),
} satisfies Flags;

export const ACTORS_FLAGS = {
  ...LIST_FLAGS,
  replica: textFlag('<NAME>', 'only the actors of this replica'),
} satisfies Flags;

export const TRACE_FLAGS = {
  ...LIST_FLAGS,
  about: textFlag('<NAME>', 'draw only the steps about this cluster or add-on'),
  failed: toggle('list only traces in which something failed'),
  limit: { value: '<N>', help: 'how many traces to list', fallback: '10', parse: wholeNumber(100_000) },
} satisfies Flags;

export type RedisFlags = Values<typeof REDIS_FLAGS>;
export type ListFlags = Values<typeof LIST_FLAGS>;
export type InstructionFlags = Values<typeof INSTRUCTION_FLAGS>;
export type ActorsFlags = Values<typeof ACTORS_FLAGS>;
export type TraceFlags = Values<typeof TRACE_FLAGS>;
