import type { Command } from 'commander';
import { addCommand } from '../command.js';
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

/** The commands that need only Redis, and so work while the hub is down. */
export function addInspectCommands(program: Command): void {
  addCommand(program, {
    usage: 'replicas',
    summary: 'list the replicas, and how many actors each runs',
    details: 'Exits with 1 if no replica is working.',
    examples: { 'See which replicas are alive': 'troupe replicas --redis redis://127.0.0.1:6379' },
    flags: LIST_FLAGS,
    run: async (flags) => (await import('./lists.js')).replicas(flags),
  });
  addCommand(program, {
    usage: 'actors [WHICH]',
    summary: 'list the actors, and the replica that runs each',
    details: 'WHICH is an address, a kind or a name. Exits with 1 if no such actor runs.',
    examples: {
      'Find the replica that runs a cluster': 'troupe actors cluster/east',
      "List one replica's add-ons": 'troupe actors addon --replica troupe-0',
    },
    flags: ACTORS_FLAGS,
    run: async (flags, which?: string) => (await import('./lists.js')).actors(flags, which),
  });
  addCommand(program, {
    usage: 'queues [retry] [ADDRESS]',
    summary: 'show waiting mail and the messages that were set aside, or retry those',
    details: 'A message is set aside when it has crashed its actor three times. Exits with 1 if any is listed.',
    examples: {
      'See whether mail is piling up': 'troupe queues',
      "Give one actor's set-aside messages another try": 'troupe queues retry addon/hello',
    },
    flags: LIST_FLAGS,
    run: async (flags, verb?: string, address?: string) => (await import('./queues.js')).queues(flags, verb, address),
  });
  addCommand(program, {
    usage: 'drain <REPLICA>',
    summary: "move a replica's actors to the others",
    details: 'It lasts until undrain, or until the process ends. The last replica that can work is refused.',
    examples: { 'Empty a replica to look into it': 'troupe drain troupe-0' },
    flags: INSTRUCTION_FLAGS,
    run: async (flags, replica) => (await import('./instructions.js')).drain(flags, replica),
  });
  addCommand(program, {
    usage: 'undrain <REPLICA>',
    summary: 'let a drained replica take actors again',
    examples: { 'Put it back to work': 'troupe undrain troupe-0' },
    flags: INSTRUCTION_FLAGS,
    run: async (flags, replica) => (await import('./instructions.js')).undrain(flags, replica),
  });
  addCommand(program, {
    usage: 'restart <ADDRESS>',
    summary: 'stop one actor and start it afresh',
    details: 'It reads everything again, and removes nothing. A cluster connects with what its Secret holds now.',
    examples: { 'Reconnect to a cluster and check what is on it': 'troupe restart cluster/east' },
    flags: INSTRUCTION_FLAGS,
    run: async (flags, address) => (await import('./instructions.js')).restart(flags, address),
  });
  addCommand(program, {
    usage: 'trace [WHAT]',
    summary: 'draw what happened to a change',
    details:
      "WHAT is a trace's id, or an actor's address, or the name of a cluster or an add-on. Given anything but an id, it lists the recent traces and draws the newest. Exits with 1 if there is none.",
    examples: {
      'See what happened last': 'troupe trace',
      'Find where an add-on failed': 'troupe trace hello --failed',
      'Follow one change to one cluster': 'troupe trace 4bf92f35 --about east',
    },
    flags: TRACE_FLAGS,
    run: async (flags, what?: string) => (await import('./trace.js')).trace(flags, what),
  });
}
