import { spawn } from 'node:child_process';
import { once } from 'node:events';

const TIMEOUT_MS = 15 * 60_000;

/** Aborting it ends every command that is running. */
export const interruption = new AbortController();

/**
 * Gives a command its own processes and mounts. The kernel then removes all that it started or mounted when it ends, and
 * ends it when the runner dies in any way.
 */
const CONTAINED = ['--pdeathsig=KILL', 'unshare', '--pid', '--fork', '--kill-child', '--mount'];

export interface Options {
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  /** Shows the output as it comes, instead of returning it. */
  readonly isShown?: boolean;
}

/** Resolves with the standard output, and rejects with both streams unless the command succeeds. */
export async function run(command: readonly string[], { cwd, env, isShown }: Options = {}): Promise<string> {
  const output = isShown ? 'inherit' : 'pipe';
  const child = spawn('setpriv', [...CONTAINED, ...command], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', output, output],
    signal: interruption.signal,
    timeout: TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  let [stdout, stderr] = ['', ''];
  child.stdout?.setEncoding('utf8').on('data', (text: string) => (stdout += text));
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  await once(child, 'close');
  if (child.exitCode === 0) return stdout;
  const name = command.slice(0, command[0] === 'bash' ? 1 : undefined).join(' ');
  const end = child.exitCode === null ? `was ended by ${String(child.signalCode)}` : `exited with ${child.exitCode}`;
  throw new Error(`${name} ${end}\n${stdout}${stderr}`.trim());
}

/** Runs a script that stops at its first failure. `args` are `$1` and so on, so that they need no quoting. */
export function shell(script: string, args: readonly string[], options?: Options): Promise<string> {
  return run(['bash', '-euo', 'pipefail', '-c', script, 'bash', ...args], options);
}
