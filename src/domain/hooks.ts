import { HOOK_RUN } from '../resources/marks.js';
import type { Stored } from '../resources/meta.js';
import type { Executor, WorkSpec } from '../resources/ocm/work.js';
import { groupKindOf, type Manifest } from './manifest.js';

/** When a hook's object is deleted, in Helm's words. */
export type DeletePolicy = 'before-hook-creation' | 'hook-succeeded' | 'hook-failed';

export interface Hook {
  /** Its name in the journal. */
  readonly id: string;
  readonly manifest: Manifest;
  /** The settings of the ManifestWork that holds it. */
  readonly spec: WorkSpec;
  readonly deleteOn: readonly DeletePolicy[];
}

export interface HookProgress {
  /** Annotates the hook objects of this run, to tell them from those of earlier runs. */
  readonly run: string;
  /** The hooks and the phases that are over. */
  readonly done: readonly string[];
  /** The hook that is running or has failed, and since when, in milliseconds since 1970. */
  readonly current?:
    { readonly hook: string; readonly since: number; readonly failure?: string | undefined } | undefined;
}

/** Where a phase's progress outlasts a pass. */
export interface HookJournal {
  readonly progress: HookProgress;
  write(progress: HookProgress): Promise<void>;
}

/** The hooks that run before or after one event. */
export interface HookPhase {
  /** Such as `pre-install`. */
  readonly name: string;
  readonly hooks: readonly Hook[];
  readonly executor: Executor | undefined;
  /** Namespaces that are created if a hook needs them. */
  readonly namespaces: readonly string[];
  /**
   * With a journal, hooks run one at a time and a failure is final, as in Helm. Without one, they run together and a
   * hook that fails is run again, as in OCM.
   */
  readonly journal: HookJournal | undefined;
  /** Whether an object that has a hook's name, and that Troupe did not create, may be deleted to make room. */
  mayReplace(live: Stored): boolean;
}

/** Jobs and Pods are waited for. Any other hook is done when it exists. */
export const isRunnable = (hook: Pick<Manifest, 'apiVersion' | 'kind'>): boolean =>
  ['Job.batch', 'Pod'].includes(groupKindOf(hook));

export function isPending(phase: HookPhase | undefined): phase is HookPhase {
  return phase !== undefined && phase.hooks.length > 0 && !phase.journal?.progress.done.includes(phase.name);
}

/** Whether a hook of a phase with a journal has been started. */
export function hasBegun({ hooks, journal }: HookPhase): boolean {
  return hooks.some(({ id }) => journal?.progress.current?.hook === id || journal?.progress.done.includes(id));
}

/** Whether no hook of the phase is running, or will run unless someone asks. */
export const hasEnded = (phase: HookPhase): boolean =>
  phase.journal?.progress.current?.failure !== undefined || !isPending(phase);

/** Tells the object of this run from those of earlier ones, in a phase that has a journal. */
export const runOf = ({ manifest }: Hook): string | undefined => manifest.metadata.annotations?.[HOOK_RUN];
