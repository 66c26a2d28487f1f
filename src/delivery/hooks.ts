import { CRD, describe, groupKindOf, identityOf, type Manifest, NAMESPACE } from '../domain/manifest.js';
import { HOOK_RUN } from '../resources/marks.js';
import { isMap } from '../resources/values.js';
import { type ChartObject, HOOK, idOfChartObject, isHook } from '../sources/helm/output.js';
import type { Progress, ReleaseRecord } from '../sources/helm/record.js';

const WEIGHT = 'helm.sh/hook-weight';
const DELETE_POLICY = 'helm.sh/hook-delete-policy';

type Policy = 'before-hook-creation' | 'hook-succeeded' | 'hook-failed';

/** A hook's object as the cluster has it. `run` is its annotation of that name. */
export type Sighting = { readonly run: string | undefined } & (
  { readonly is: 'running' | 'succeeded' | 'deleting' } | { readonly is: 'failed'; readonly why: string }
);

/** How hooks reach one cluster. */
export interface HookRunner {
  look(hook: Manifest): Promise<Sighting | undefined>;
  start(hook: Manifest): Promise<void>;
  /** Succeeds if it is gone already. One that holds data stays. */
  discard(hook: Manifest): Promise<'discarded' | 'kept'>;
}

/** Why a phase is not over. */
export interface Hindrance {
  readonly is: 'running' | 'failed';
  readonly message: string;
}

const listIn = ({ metadata }: Manifest, key: string): string[] =>
  (metadata.annotations?.[key] ?? '')
    .split(',')
    .map((item) => item.trim().toLowerCase())
    .filter(Boolean);

/** Jobs and Pods are waited for. Any other hook is done when it exists. */
export const isRunnable = (hook: Manifest): boolean => ['Job.batch', 'Pod'].includes(groupKindOf(hook));

/** A CRD or a namespace would take its objects with it, so no policy deletes one. */
function isDeletedOn(policy: Policy, hook: Manifest): boolean {
  const policies = listIn(hook, DELETE_POLICY);
  const holdsOthers = [CRD, NAMESPACE].includes(groupKindOf(hook));
  return !holdsOthers && (policies.length > 0 ? policies : ['before-hook-creation']).includes(policy);
}

/** In Helm's order: by weight, then by name, then as Helm printed them, which is by kind. */
export function hooksFor(phase: string, pieces: readonly ChartObject[]): ChartObject[] {
  const weightOf = ({ metadata }: Manifest): number =>
    Number(/^[-+]?\d+$/.exec(metadata.annotations?.[WEIGHT] ?? '')?.[0] ?? 0);
  const byName = ({ metadata: a }: Manifest, { metadata: b }: Manifest): number =>
    Number(a.name > b.name) - Number(a.name < b.name);
  return pieces
    .filter((piece) => isHook(piece) && listIn(piece.manifest, HOOK).includes(phase))
    .sort(({ manifest: a }, { manifest: b }) => weightOf(a) - weightOf(b) || byName(a, b));
}

/** A Job could expire before anyone has seen whether it failed. So it has no time to live, and goes if it succeeds. */
function prepared(hook: Manifest, run: string): Manifest {
  const { metadata, spec } = hook;
  const annotations = { ...metadata.annotations, [HOOK_RUN]: run };
  if (!isRunnable(hook) || !isMap(spec) || typeof spec.ttlSecondsAfterFinished !== 'number') {
    return { ...hook, metadata: { ...metadata, annotations } };
  }
  const policies = [...new Set([...listIn(hook, DELETE_POLICY), 'hook-succeeded'])].join();
  return {
    ...hook,
    metadata: { ...metadata, annotations: { ...annotations, [DELETE_POLICY]: policies } },
    spec: { ...spec, ttlSecondsAfterFinished: undefined },
  };
}

interface Hook {
  /** Its name in the record. */
  readonly id: string;
  readonly manifest: Manifest;
}

export interface PhaseSetting {
  readonly record: ReleaseRecord;
  readonly runner: HookRunner;
  readonly deadlineMs: number;
}

/**
 * The hooks that run before or after the record's event, one at a time.
 *
 * Guarantees: wherever a pass is cut short, the next goes on from there, and a hook that has succeeded is not run again.
 */
export class Phase {
  /** Such as `pre-install`. */
  readonly name: string;
  readonly #run: string;
  readonly #hooks: readonly Hook[];
  #progress: Progress;

  constructor(
    moment: 'pre' | 'post',
    pieces: readonly ChartObject[],
    private readonly setting: PhaseSetting,
  ) {
    if (!setting.record.progress) throw new Error('an event must begin before its hooks run');
    this.#progress = setting.record.progress;
    this.name = `${moment}-${this.#progress.event}`;
    this.#run = `${this.name} ${this.#progress.run}`;
    this.#hooks = hooksFor(this.name, pieces).map((piece) => ({
      id: `${this.name} ${idOfChartObject(piece)}`,
      manifest: prepared(piece.manifest, this.#run),
    }));
  }

  get isOver(): boolean {
    return this.#hooks.length === 0 || this.#progress.done.includes(this.name);
  }

  /** Goes as far as it can without waiting. */
  async advance(): Promise<Hindrance | undefined> {
    if (this.isOver) return undefined;
    await this.#retryIfAsked();
    for (const [i, hook] of this.#hooks.entries()) {
      if (this.#progress.done.includes(hook.id)) continue;
      const hindrance = await this.#step(hook);
      if (this.#progress.current?.failure) {
        await this.#discard('hook-failed', [hook]);
        await this.#discard('hook-succeeded', this.#hooks.slice(0, i));
      }
      if (hindrance) return hindrance;
      await this.#note({ done: [...this.#progress.done, hook.id], current: undefined });
    }
    // Only now, because a hook may need an earlier one, as a Job does its ServiceAccount.
    await this.#discard('hook-succeeded', this.#hooks);
    await this.#note({ done: [...this.#progress.done, this.name] });
    return undefined;
  }

  /** Deleting a failed hook asks for another try, unless that happens by itself. */
  async #retryIfAsked(): Promise<void> {
    const { current, done } = this.#progress;
    const failed = current?.failure ? this.#hooks.find(({ id }) => id === current.hook)?.manifest : undefined;
    if (!failed || isDeletedOn('hook-failed', failed)) return;
    if (await this.setting.runner.look(failed)) return;
    const supporting = this.#hooks.filter(({ manifest }) => !isRunnable(manifest)).map(({ id }) => id);
    await this.#note({ done: done.filter((id) => !supporting.includes(id)), current: undefined });
  }

  async #step(hook: Hook): Promise<Hindrance | undefined> {
    const { runner, deadlineMs } = this.setting;
    const say = (is: Hindrance['is'], what: string): Hindrance => ({
      is,
      message: `The ${this.name} hook ${describe(identityOf(hook.manifest))} ${what}`,
    });
    const failure = this.#attemptAt(hook)?.failure;
    if (failure) return say('failed', failure);

    let seen = await runner.look(hook.manifest);
    if (seen?.run !== this.#run) seen = await this.#start(hook, seen);
    if (seen?.is === 'succeeded') return undefined;
    const current = this.#attemptAt(hook) ?? { hook: hook.id, since: Date.now() };
    if (seen?.is === 'failed') {
      await this.#note({ current: { ...current, failure: seen.why } });
      return say('failed', seen.why);
    }
    if (current !== this.#progress.current) await this.#note({ current });
    if (Date.now() - current.since > deadlineMs) return say('failed', 'has not finished by its deadline');
    return say('running', seen?.is === 'deleting' ? 'is being deleted, and will then be run' : 'is running');
  }

  #attemptAt({ id }: Hook): Progress['current'] {
    const { current } = this.#progress;
    return current?.hook === id ? current : undefined;
  }

  async #start({ id, manifest }: Hook, earlier: Sighting | undefined): Promise<Sighting | undefined> {
    const { runner } = this.setting;
    // A Job or Pod cannot be run again in place, whatever its policy.
    if (
      earlier &&
      (earlier.is === 'deleting' || isRunnable(manifest) || isDeletedOn('before-hook-creation', manifest))
    ) {
      const isKept = (await runner.discard(manifest)) === 'kept';
      if (isKept && isRunnable(manifest)) {
        return { is: 'failed', run: undefined, why: 'cannot run again: it owns data' };
      }
      if (!isKept && (await runner.look(manifest))) return { is: 'deleting', run: undefined };
    }
    await runner.start(manifest);
    if (isRunnable(manifest)) await this.#note({ current: { hook: id, since: Date.now() } });
    return runner.look(manifest);
  }

  async #discard(policy: Policy, hooks: readonly Hook[]): Promise<void> {
    const doomed = hooks.filter(({ manifest }) => isDeletedOn(policy, manifest));
    for (const { manifest } of doomed.reverse()) await this.setting.runner.discard(manifest);
  }

  async #note(changes: Partial<Progress>): Promise<void> {
    this.#progress = { ...this.#progress, ...changes };
    await this.setting.record.note(this.#progress);
  }
}
