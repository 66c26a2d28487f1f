#!/usr/bin/env node
import { Command } from 'commander';
import { messageOf } from '../system/errors.js';
import { addAgentCommand } from './agent-command.js';
import { withCommandFirst } from './command.js';
import { addHubCommands } from './commands/index.js';
import { exit } from './exit.js';
import { namingVariables, readFlags, toggle, withFlags } from './flags.js';
import { addInspectCommands } from './inspect/commands.js';
import { HUB_FLAGS, RUN_FLAGS } from './settings.js';
import { DESCRIPTION, VERSION } from './version.js';

const program = new Command('troupe').description(DESCRIPTION).version(VERSION);
// The value of a mistyped flag may be a password.
program.configureOutput({ outputError: (text, write) => write(text.replace(/('--[\w-]+)=.*'/s, "$1'")) });

addHubCommands(program);

// Each command is imported when it runs, so that `--help` and a mistyped flag answer at once.
const run = withFlags(program.command('run').description('run one replica'), RUN_FLAGS).action(async () => {
  const settings = readFlags(run, RUN_FLAGS);
  await (await import('./run.js')).run(settings);
});

addAgentCommand(program);

addInspectCommands(program);

const release = withFlags(
  program.command('release').description("take Troupe's finalizers off a hub, before removing Troupe"),
  HUB_FLAGS,
).action(async () => {
  const settings = readFlags(release, HUB_FLAGS);
  await (await import('./release.js')).release(settings);
});

const DEV_FLAGS = { exit: toggle('stop after the tour, with status 0 only if the add-on arrived') };
const dev = withFlags(
  program.command('dev').description('start a small fleet on loopback, and roll the examples out to it'),
  DEV_FLAGS,
).action(async () => {
  const settings = readFlags(dev, DEV_FLAGS);
  await (await import('./dev/dev.js')).dev(settings);
});

try {
  await program.parseAsync(withCommandFirst(process.argv.slice(2)), { from: 'user' });
  await exit(Number(process.exitCode ?? 0));
} catch (error) {
  console.error(`troupe: ${namingVariables(messageOf(error), run)}`);
  process.exit(1);
}
