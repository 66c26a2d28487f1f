import { Command, type ParseOptionsResult } from 'commander';
import { messageOf } from '../system/errors.js';
import { EXIT, type ExitCode, exitForLostOutput } from './exit.js';
import { type Flags, readFlags, type Values, withFlags } from './flags.js';
import { remark } from './output.js';

interface CommandSpec<F extends Flags> {
  /** The name and the arguments, such as `undo <ADDON>` or `status [ADDON]`. */
  readonly usage: string;
  readonly summary: string;
  /** Follows the summary in the command's own help. */
  readonly details?: string;
  /** Command lines, by what each is for. */
  readonly examples: Readonly<Record<string, string>>;
  readonly flags: F;
  /** Imports what it needs when it runs, so that `--help` and a mistyped flag answer at once. */
  readonly run: (flags: Values<F>, ...args: string[]) => Promise<ExitCode> | Promise<void>;
}

/** As in kubectl, a switch takes a value only after `=`, so `--yes NAME` leaves the name alone. */
class KubectlStyleCommand extends Command {
  override parseOptions(args: string[]): ParseOptionsResult {
    const explicit = (arg: string): string => {
      const option = this.options.find(({ optional, long, short }) => optional && (long === arg || short === arg));
      return option?.long ? `${option.long}=true` : arg;
    };
    return super.parseOptions(args.map(explicit));
  }
}

/** Commander would exit with 1 on a usage error, which a script would mistake for `EXIT.no`. */
export function withUsageErrors(command: Command): Command {
  return command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.ok : EXIT.error));
}

export function withExamples(command: Command, examples: CommandSpec<Flags>['examples']): Command {
  const lines = Object.entries(examples).map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n\n')}`);
}

function addSubcommand(parent: Command, name: string): Command {
  const child = new KubectlStyleCommand(name).copyInheritedSettings(parent);
  parent.addCommand(child);
  return withUsageErrors(child);
}

/** A command that only holds others, such as `rollout`. */
export function addGroup(parent: Command, name: string, summary: string): Command {
  return addSubcommand(parent, name).description(summary);
}

/** Whatever the command throws is printed as one line, and ends it with `EXIT.error`. */
export function addCommand<F extends Flags>(parent: Command, spec: CommandSpec<F>): Command {
  const [name = '', ...parameters] = spec.usage.split(' ');
  const command = withFlags(addSubcommand(parent, name), spec.flags);
  for (const parameter of parameters) command.argument(parameter);
  return withExamples(command, spec.examples)
    .summary(spec.summary)
    .description([spec.summary, spec.details].filter(Boolean).join('\n\n'))
    .action(async () => {
      process.stdout.on('error', exitForLostOutput);
      try {
        process.exitCode = (await spec.run(readFlags(command, spec.flags), ...command.args)) ?? EXIT.ok;
      } catch (error) {
        remark(`troupe: ${messageOf(error)}`);
        process.exitCode = EXIT.error;
      }
    });
}

/** Moves the flags that choose a hub behind the command, so that `alias t='troupe --context prod'` works. */
export function withCommandFirst(args: readonly string[]): string[] {
  const [, flag, value] = /^(--kubeconfig|--context|--namespace|-n)(?:=(.*))?$/s.exec(args[0] ?? '') ?? [];
  if (!flag) return [...args];
  const rest = withCommandFirst(args.slice(value === undefined ? 2 : 1));
  // For `cluster add`, --context names the member. A shell alias must not cause the hub to be registered instead.
  const isAdding = flag === '--context' && rest[0] === 'cluster' && rest[1] === 'add';
  // It goes before the command's own flags, so that they win.
  const at = rest.findIndex((arg) => arg.startsWith('-'));
  return rest.toSpliced(at < 0 ? rest.length : at, 0, isAdding ? '--hub-context' : flag, value ?? args[1] ?? '');
}
