import {
  type DeletePolicy,
  type Hook,
  type HookPhase,
  type HookProgress,
  isPending,
  isRunnable,
} from '../domain/hooks.js';
import { DeliveryError, Denied } from '../domain/install/errors.js';
import { describe, identityOf } from '../domain/manifest.js';
import { examples } from '../resources/examples.js';
import type { HookWatcher } from '../sources/source.js';
import type { HookFailures, InstallContext } from './context.js';
import type { HookDriver, HookStatus } from './delivery.js';

/** A pause between tries keeps a hook that fails at once from spinning. */
const RETRY_PAUSE_MS = 3000;

const rerunAfter = ({ count, why }: HookFailures): string =>
  `is run again after ${count === 1 ? 'one failure' : `${count} failures`}. The last time, ${why}`;

/** Why a phase is not over. */
export interface HookWait {
  readonly is: 'running' | 'failed';
  readonly message: string;
}

/**
 * Runs the hooks of one phase, for any source and any delivery.
 *
 * Guarantees: wherever a pass is cut short, the next goes on from there, and a hook that has succeeded is not run again.
 */
export class HookRunner {
  #progress: HookProgress;

  constructor(
    private readonly phase: HookPhase,
    private readonly driver: HookDriver,
    private readonly context: InstallContext,
    private readonly watcher?: HookWatcher,
  ) {
    this.#progress = phase.journal?.progress ?? { run: '', done: [] };
  }

  /** Goes as far as it can without waiting. */
  async advance(): Promise<HookWait | undefined> {
    const { phase } = this;
    if (!isPending(phase)) return undefined;
    const wait = await (phase.journal ? this.#inOrder() : this.#together());
    if (wait) return wait;
    // Only now, because a hook may need an earlier one, as a Job does its ServiceAccount.
    await this.#discard('hook-succeeded', phase.hooks);
    await this.#note({ done: [...this.#progress.done, phase.name] });
    return undefined;
  }

  async #inOrder(): Promise<HookWait | undefined> {
    const { hooks } = this.phase;
    await this.#retryIfAsked(hooks);
    for (const [i, hook] of hooks.entries()) {
      if (this.#progress.done.includes(hook.id)) continue;
      const wait = await this.#step(hook);
      if (this.#progress.current?.failure) {
        await this.#discard('hook-failed', [hook]);
        await this.#discard('hook-succeeded', hooks.slice(0, i));
      }
      if (wait) return wait;
      await this.#note({ done: [...this.#progress.done, hook.id], current: undefined });
    }
    return undefined;
  }

  /** A hook that the cluster refuses keeps no other from running. */
  async #together(): Promise<HookWait | undefined> {
    const waits: HookWait[] = [];
    for (const hook of this.phase.hooks) {
      const wait = await this.#step(hook).catch((error: unknown): HookWait => {
        if (!(error instanceof DeliveryError) || error instanceof Denied) throw error;
        return this.#waitFor(hook, 'running', `could not be started: ${error.message}`);
      });
      if (wait) waits.push(wait);
    }
    const messages = waits.map(({ message }) => message);
    return waits.length > 0 ? { is: 'running', message: examples(messages, 2) } : undefined;
  }

  /** Deleting a failed hook asks for another try, unless that happens by itself. */
  async #retryIfAsked(hooks: readonly Hook[]): Promise<void> {
    const { current, done } = this.#progress;
    const failed = current?.failure ? hooks.find(({ id }) => id === current.hook) : undefined;
    if (!failed || failed.deleteOn.includes('hook-failed') || (await this.driver.look(failed))) return;
    const supporting = hooks.filter(({ manifest }) => !isRunnable(manifest)).map(({ id }) => id);
    await this.#note({ done: done.filter((id) => !supporting.includes(id)), current: undefined });
  }

  async #step(hook: Hook): Promise<HookWait | undefined> {
    const failure = this.#attemptAt(hook)?.failure;
    if (failure) return this.#waitFor(hook, 'failed', `did not succeed: ${failure}`);

    let status = await this.driver.look(hook);
    if (!status || status.isEarlier) status = await this.#start(hook, status);
    if (status?.is === 'succeeded') return undefined;
    const current = this.#attemptAt(hook) ?? { hook: hook.id, since: Date.now() };
    if (status?.is === 'failed' && !this.phase.journal) {
      const count = (this.context.hookFailures.get(hook.id)?.count ?? 0) + 1;
      if (Date.now() - (status.createdAt ?? 0) > RETRY_PAUSE_MS) {
        await this.driver.discard(hook);
        this.context.hookFailures.set(hook.id, { count, why: status.why });
      }
      return this.#waitFor(hook, 'running', rerunAfter({ count, why: status.why }));
    }
    if (status?.is === 'failed') {
      await this.#note({ current: { ...current, failure: status.why } });
      return this.#waitFor(hook, 'failed', `did not succeed: ${status.why}`);
    }
    if (current !== this.#progress.current) await this.#note({ current });
    const { why, isStuck } = status?.is === 'running' ? status : {};
    const citing = (what: string): string => (why ? `${what}: ${why}` : what);
    if (Date.now() - current.since > this.context.options.hookDeadlineMs) {
      return this.#waitFor(hook, 'failed', citing('has not finished by its deadline'));
    }
    if (isStuck) return this.#waitFor(hook, 'failed', citing('cannot run'));
    const failures = this.context.hookFailures.get(hook.id);
    if (failures && !why) return this.#waitFor(hook, 'running', rerunAfter(failures));
    if (status?.is === 'deleting') return this.#waitFor(hook, 'running', 'is being deleted, and will then be run');
    return this.#waitFor(hook, 'running', why ? citing('has not finished') : 'is running');
  }

  #waitFor({ manifest }: Hook, is: HookWait['is'], what: string): HookWait {
    return { is, message: `The ${this.phase.name} hook ${describe(identityOf(manifest))} ${what}` };
  }

  #attemptAt({ id }: Hook): HookProgress['current'] {
    const { current } = this.#progress;
    return current?.hook === id ? current : undefined;
  }

  async #start(hook: Hook, earlier: HookStatus | undefined): Promise<HookStatus | undefined> {
    const { driver } = this;
    const isJob = isRunnable(hook.manifest);
    // A Job or Pod cannot be run again in place, whatever its policy.
    if (earlier && (earlier.is === 'deleting' || isJob || hook.deleteOn.includes('before-hook-creation'))) {
      const isKept = (await driver.discard(hook)) === 'kept';
      if (isKept && isJob) return { is: 'failed', isEarlier: true, why: 'it owns data, so it cannot run again' };
      if (!isKept && (await driver.look(hook))) return { is: 'deleting', isEarlier: true };
    }
    if (isJob) await this.watcher?.starting();
    await driver.start(hook);
    if (isJob) await this.#note({ current: { hook: hook.id, since: Date.now() } });
    return driver.look(hook);
  }

  async #discard(policy: DeletePolicy, hooks: readonly Hook[]): Promise<void> {
    for (const hook of hooks.filter(({ deleteOn }) => deleteOn.includes(policy)).reverse()) {
      await this.driver.discard(hook);
    }
  }

  async #note(changes: Partial<HookProgress>): Promise<void> {
    this.#progress = { ...this.#progress, ...changes };
    await this.phase.journal?.write(this.#progress);
  }
}
