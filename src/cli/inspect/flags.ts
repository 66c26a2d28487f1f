import { duration, type Flag, optionalText, toggle, type Values, wholeNumber } from '../flags.js';
import { OUTPUT_FLAGS } from '../output.js';
import { RUN_FLAGS } from '../settings.js';

export const REDIS_FLAGS = {
  redis: { ...RUN_FLAGS.redis, help: 'the Redis that the replicas share' },
  redisPrefix: RUN_FLAGS.redisPrefix,
  redisCa: RUN_FLAGS.redisCa,
  redisSentinelPassword: RUN_FLAGS.redisSentinelPassword,
} satisfies Record<string, Flag<unknown>>;

export const LIST_FLAGS = { ...REDIS_FLAGS, ...OUTPUT_FLAGS };

export const INSTRUCTION_FLAGS = {
  ...REDIS_FLAGS,
  timeout: { value: '<DURATION>', help: 'how long to wait until it is done', fallback: '1m', parse: duration(0) },
} satisfies Record<string, Flag<unknown>>;

export const ACTORS_FLAGS = {
  ...LIST_FLAGS,
  replica: { value: '<NAME>', help: 'only the actors of this replica', parse: optionalText },
} satisfies Record<string, Flag<unknown>>;

export const TRACE_FLAGS = {
  ...LIST_FLAGS,
  about: { value: '<NAME>', help: 'draw only the steps about this cluster or add-on', parse: optionalText },
  failed: toggle('list only traces in which something failed'),
  limit: { value: '<N>', help: 'how many traces to list', fallback: '10', parse: wholeNumber(100_000) },
} satisfies Record<string, Flag<unknown>>;

export type RedisFlags = Values<typeof REDIS_FLAGS>;
export type ListFlags = Values<typeof LIST_FLAGS>;
export type InstructionFlags = Values<typeof INSTRUCTION_FLAGS>;
export type ActorsFlags = Values<typeof ACTORS_FLAGS>;
export type TraceFlags = Values<typeof TRACE_FLAGS>;
