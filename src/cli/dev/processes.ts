import { type ChildProcess, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { type EventEmitter, once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, describeExit, runProgram, trustedLimits } from '../../adapters/programs/run.js';
import { MIB } from '../../resources/size.js';
import { messageOf } from '../../system/errors.js';

const PORT_TRIES = 1000;
/** Browsers and `fetch` refuse certain ports, the highest of which is 10080. */
const FIRST_PORT = 10_081;

const binds = (socket: EventEmitter): Promise<boolean> =>
  once(socket, 'listening').then(
    () => true,
    () => false,
  );

/**
 * A free TCP port below the range that outgoing connections use, any of which could take it first. The UDP port of that
 * number is held until this process ends, so that no other fleet picks it while its server is starting or stopped.
 */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < PORT_TRIES; tries++) {
    const port = randomInt(FIRST_PORT, 32_000);
    const claim = createSocket('udp4').bind(port, '127.0.0.1').unref();
    if (await binds(claim)) {
      const server = createServer().listen(port, '127.0.0.1');
      if (await binds(server)) return once(server.close(), 'close').then(() => port);
    }
    claim.close();
  }
  throw new Error(`none of ${PORT_TRIES} ports on loopback could be bound`);
}

/** Ends `until` at once, where any other error only means "not yet". */
class TerminalError extends Error {}

/** Polls until `check` gives something truthy, and resolves with that. */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  withinMs = 60_000,
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = performance.now() + withinMs;
  for (let cause: unknown; ;) {
    try {
      const value = await check();
      if (value) return value as NonNullable<Exclude<T, false>>;
    } catch (error) {
      if (error instanceof TerminalError) throw error;
      cause = error;
    }
    if (performance.now() > deadline) {
      throw new Error(`not within ${withinMs / 1000} s: ${what}${cause ? ` (${messageOf(cause)})` : ''}`);
    }
    await sleep(50);
  }
}

/** Runs a tool such as kubectl, and resolves with what it printed. */
export async function runTool(command: Command): Promise<string> {
  const exit = await runProgram(command, trustedLimits(600_000, 64 * MIB));
  if (exit.is === 'exited' && exit.status === 0) return exit.stdout;
  const stderr = exit.is === 'exited' ? `: ${exit.stderr}` : '';
  throw new Error(`${[command.program, ...command.args].join(' ')} ${describeExit(exit)}${stderr}`);
}

/** A server, which runs until it is stopped and writes to a log file. */
export class Child {
  readonly exited: Promise<void>;
  readonly #process: ChildProcess;
  #running = true;

  constructor(
    readonly name: string,
    readonly logFile: string,
    [command = '', ...args]: readonly string[],
    env: NodeJS.ProcessEnv,
  ) {
    const log = openSync(logFile, 'a');
    this.#process = spawn(command, args, { stdio: ['ignore', log, log], env });
    closeSync(log);
    const end = (): void => {
      this.#running = false;
    };
    this.exited = once(this.#process, 'exit').then(end, end);
  }

  get running(): boolean {
    return this.#running;
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  get exitCode(): number | null {
    return this.#process.exitCode;
  }

  log(): string {
    return readFileSync(this.logFile, 'utf8');
  }

  signal(signal: NodeJS.Signals): void {
    this.#process.kill(signal);
  }

  stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.signal(signal);
    return this.exited;
  }

  /** Waits for the process to become useful, and gives up at once if it ends. */
  until<T>(what: string, check: () => T | Promise<T>): Promise<NonNullable<Exclude<T, false>>> {
    return until(
      `${this.name} ${what}`,
      () => {
        if (!this.#running) {
          throw new TerminalError(`${this.name} has ended: ${this.log().trim().split('\n').slice(-3).join('\n')}`);
        }
        return check();
      },
      120_000,
    );
  }
}

/** Child processes that end with this one. */
export class Processes {
  readonly #children: Child[] = [];
  #closed = false;
  readonly #killAll = (): void => this.#children.forEach((child) => child.signal('SIGKILL'));

  constructor(private readonly folder: string) {
    process.on('exit', this.#killAll);
  }

  /** Its output goes to `NAME.log`. The user's own Troupe settings are kept from it. */
  start(name: string, command: readonly string[], env: NodeJS.ProcessEnv = {}): Child {
    if (this.#closed) throw new TerminalError('the fleet has been stopped');
    const inherited = Object.entries(process.env).filter(([key]) => !key.startsWith('TROUPE_'));
    const child = new Child(name, path.join(this.folder, `${name}.log`), command, {
      ...Object.fromEntries(inherited),
      ...env,
    });
    this.#children.push(child);
    return child;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#children.map((child) => child.stop()));
    process.off('exit', this.#killAll);
  }
}
