import type { Command } from 'commander';
import { addCommand } from '../command.js';
import { ACTORS_FLAGS, INSTRUCTION_FLAGS, LIST_FLAGS, TRACE_FLAGS } from './flags.js';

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
