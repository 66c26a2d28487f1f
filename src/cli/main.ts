#!/usr/bin/env node
import { Command } from 'commander';
import { messageOf } from '../system/errors.js';
import { addCommand, withCommandFirst, withExamples, withUsageErrors } from './command.js';
import { addHubCommands } from './commands/index.js';
import { exit } from './exit.js';
import { namingVariables, readFlags, toggle, withFlags } from './flags.js';
import { addInspectCommands } from './inspect/commands.js';
import { AGENT_FLAGS, HUB_FLAGS, RUN_FLAGS } from './settings.js';
import { DESCRIPTION, VERSION } from './version.js';

// From Node 22 on, loading the Kubernetes client warns of `punycode`, on which no user of this command can act.
process.noDeprecation = true;

const program = new Command('troupe').description(DESCRIPTION).version(VERSION);
// The value of a mistyped flag may be a password.
program.configureOutput({ outputError: (text, write) => write(text.replace(/('--[\w-]+)=.*'/s, "$1'")) });

addHubCommands(program.commandsGroup('With the hub:'));
addInspectCommands(program.commandsGroup('With Redis alone, so also while the hub is down:'));
program.commandsGroup('Running Troupe:');

// Each command is imported when it runs, so that `--help` and a mistyped flag answer at once.
const run = withFlags(program.command('run').description('run one replica'), RUN_FLAGS).action(async () => {
  const settings = readFlags(run, RUN_FLAGS);
  await (await import('./run.js')).run(settings);
});
withExamples(run, {
  'One of several replicas': 'troupe run --redis redis://127.0.0.1:6379',
  "Beside OCM's agents, see what it would write": 'troupe run --controllers addons --observe-only',
});

addCommand(program, {
  usage: 'agent',
  summary: 'run in a cluster that accepts no inbound connection, and keep a tunnel open to the hub',
  details: 'The manifest from `troupe cluster add --tunnel` runs this with the right flags.',
  examples: {
    'Beside the cluster, not in it':
      'troupe agent --server https://troupe.example.com --cluster edge --token-file token --kubeconfig edge.yaml',
  },
  flags: AGENT_FLAGS,
  run: async (settings) => (await import('./tunnel-agent.js')).runTunnelAgent(settings),
});

const release = withFlags(
  program.command('release').description("take Troupe's finalizers off a hub, before removing Troupe"),
  HUB_FLAGS,
).action(async () => {
  const settings = readFlags(release, HUB_FLAGS);
  await (await import('./release.js')).release(settings);
});
withExamples(release, { 'Once every replica has stopped': 'troupe release --kubeconfig hub.yaml' });

const DEV_FLAGS = { exit: toggle('stop after the tour, with status 0 only if the add-on arrived') };
const dev = withFlags(
  program.command('dev').description('start a small fleet on loopback, and roll the examples out to it'),
  DEV_FLAGS,
).action(async () => {
  const settings = readFlags(dev, DEV_FLAGS);
  await (await import('./dev/dev.js')).dev(settings);
});
withExamples(dev, { 'Try Troupe out, until Ctrl-C': 'troupe dev' });

withExamples(program, {
  'Which clusters are behind, and why?': 'troupe status',
  'Which replica runs this one?': 'troupe actors east',
  'What happened to my change?': 'troupe trace hello',
});
// This comes last, so that `run`, `release` and `dev` do not inherit it. They exit with 1 on any error.
withUsageErrors(program.helpCommand(true));

try {
  await program.parseAsync(withCommandFirst(process.argv.slice(2)), { from: 'user' });
  await exit(Number(process.exitCode ?? 0));
} catch (error) {
  console.error(`troupe: ${namingVariables(messageOf(error), run)}`);
  process.exit(1);
}
