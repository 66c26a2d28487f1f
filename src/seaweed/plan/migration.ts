import { z } from 'zod';
import { readStored } from '../../index.js';
import { type Claim, Jobs, type Live } from '../kinds.js';
import { COMPONENT, MIGRATION } from '../labels.js';
import type { Child } from '../render/child.js';
import { loadJobOf, SAVE, saveClaimNameOf, saveJobOf } from '../render/migration.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { hasTemplateHash, needsRestart } from './changes.js';
import { filerSetIn, filerSetOf, type FilerState } from './filer.js';
import { attemptOf, type JobContext, jobStateOf, type Progress, progressOf, waiting } from './job-progress.js';
import { type ObservedState, sizeOf } from './observed-state.js';
import { diskConflict } from './storage.js';

// A filer that is not durable restarts in three steps: saving, stopping, loading. The step is stored on the claim that
// holds the saved metadata, so it survives the loss of a Troupe replica, the StatefulSet or the Seaweed. The reconcile
// that stores a step still acts on the previous one. Only the next reconcile, which reads it back, acts on the new
// step.

const record = z.object({
  version: z.literal(1),
  id: z.string().regex(/^\w+$/),
  step: z.enum(['saving', 'stopping', 'loading', 'done']),
});
export type MigrationRecord = z.infer<typeof record>;

export type Migration = (
  | { readonly is: 'none' }
  /** The filers stay exactly as they are. */
  | { readonly is: 'saving'; readonly progress: Progress }
  | { readonly is: 'stopping'; readonly replicas: number }
  /** The filers follow the spec, and get no clients. */
  | { readonly is: 'loading'; readonly progress: Progress }
  /** The spec has no filer to load the save into. */
  | { readonly is: 'kept' }
) & { readonly progress?: Progress; readonly next?: MigrationRecord | undefined };

interface MigrationInput extends JobContext {
  readonly seaweed: ValidSeaweed;
  readonly observed: ObservedState;
  readonly filers: FilerState;
}

const sourcesOf = (filers: FilerState): readonly number[] => (filers.is === 'safe' ? [] : filers.sources);
const needsSave = (filers: FilerState): boolean => filers.is === 'changed' && filers.sources.length > 0;

/** Whether this Job holds a complete copy that includes every write so far. */
function hasSaved(job: Live, { observed, filers, now }: MigrationInput): boolean {
  const attempt = attemptOf({ kind: Jobs, name: job.metadata.name }, observed, now);
  if (attempt.is === 'running') return Boolean(job.status?.ready) && jobStateOf(job).is === 'running';
  return (
    attempt.is === 'succeeded' || (attempt.is === 'expired' && attempt.hasSucceeded && sourcesOf(filers).length === 0)
  );
}

function begin({ seaweed, filers, now, blocker }: MigrationInput, claim: Claim | undefined): Migration {
  if (!needsSave(filers)) return { is: 'none' };
  const saving = (why: string): Migration => ({ is: 'saving', progress: waiting(why) });
  if (blocker) return saving(blocker);
  const name = saveClaimNameOf(seaweed);
  if (claim?.metadata.deletionTimestamp) return saving(`the claim ${name} is being deleted`);
  if (claim && claim.metadata.labels?.[COMPONENT] !== SAVE) return saving(`the claim ${name} is someone else's`);
  const id = new Date(now).toISOString().replace(/\W/g, '');
  return { ...saving(`the claim ${name} is being prepared`), next: { version: 1, id, step: 'saving' } };
}

function save(input: MigrationInput, current: MigrationRecord): Migration {
  const { seaweed, observed, filers, now, blocker } = input;
  const sources = sourcesOf(filers);
  const job = saveJobOf(seaweed, current.id, sources);
  // If the filers have gone in the meantime, any save Job's copy is all that is left, and is accepted.
  const candidates = observed
    .all(Jobs, SAVE)
    .filter(({ metadata }) => sources.length === 0 || (needsSave(filers) && metadata.name === job.name));
  const saved = candidates.find((each) => hasSaved(each, input));
  if (saved) {
    const progress: Progress = { is: 'running', job: { ...job, name: saved.metadata.name } };
    // Without the masters, or out of their turn, the filers could not start again.
    return { is: 'saving', progress, next: blocker ? undefined : { ...current, step: 'stopping' } };
  }
  if (!needsSave(filers)) {
    return { is: 'saving', progress: waiting('no save is needed any more'), next: { ...current, step: 'done' } };
  }
  return { is: 'saving', progress: progressOf(job, attemptOf(job, observed, now), blocker) };
}

function stop(input: MigrationInput, current: MigrationRecord): Migration {
  const { seaweed, observed, filers } = input;
  const [set, jobs, sources] = [filerSetIn(seaweed, observed), observed.all(Jobs, SAVE), sourcesOf(filers)];
  const isServing = sources.length > 0 && (!set || sizeOf(set) > 0);
  if (isServing && !jobs.some((job) => hasSaved(job, input))) {
    return { is: 'saving', progress: waiting('the save is out of date'), next: { ...current, step: 'saving' } };
  }
  // The Job receives the other filers' changes through the first filer, so that one stops last.
  const replicas = set && sizeOf(set) > 0 && sources[0] === 0 && sources.length > 1 ? 1 : 0;
  const hasStopped = observed.related.filerPods.length === 0 && (!set || sizeOf(set) === 0);
  const isDone = hasStopped && jobs.every((job) => jobStateOf(job).is !== 'running');
  return { is: 'stopping', replicas, next: isDone ? { ...current, step: 'loading' } : undefined };
}

/** Whether every filer is ready, and none is about to be restarted. */
function isRolledOut(wanted: Child, set: Live, observed: ObservedState): boolean {
  const { observedGeneration, replicas, readyReplicas, updatedReplicas } = set.status ?? {};
  return (
    [sizeOf(set), replicas, readyReplicas, updatedReplicas].every((count) => count === wanted.fields.replicas) &&
    observedGeneration === set.metadata.generation &&
    hasTemplateHash(set) &&
    !needsRestart(wanted, set, observed.owner) &&
    !diskConflict(wanted, set)
  );
}

function load({ seaweed, observed, now }: MigrationInput, current: MigrationRecord): Migration {
  const { filer } = seaweed.spec;
  if (!filer) return { is: 'kept' };
  const set = filerSetIn(seaweed, observed);
  // Replacing the filers discards whatever was loaded into them, so the Job is pruned and run again later.
  if (!set || !isRolledOut(filerSetOf(seaweed, filer), set, observed)) {
    return { is: 'loading', progress: waiting('the filers are not ready yet') };
  }
  const job = loadJobOf(seaweed, current.id, filer.replicas);
  const attempt = attemptOf(job, observed, now);
  const next = attempt.is === 'succeeded' ? { ...current, step: 'done' as const } : undefined;
  return { is: 'loading', progress: progressOf(job, attempt), next };
}

function recordOn(claim: Claim | undefined): MigrationRecord | undefined {
  // A user abandons a save by deleting its claim.
  return claim?.metadata.deletionTimestamp ? undefined : readStored(record, claim?.metadata.annotations?.[MIGRATION]);
}

/** Whether the filers have been told to stop, and have yet to get their metadata back. */
export function holdsSave(claim: Claim | undefined): boolean {
  const step = recordOn(claim)?.step;
  return step === 'stopping' || step === 'loading';
}

export const isSaved = (seaweed: ValidSeaweed, observed: ObservedState): boolean =>
  holdsSave(observed.claim(saveClaimNameOf(seaweed)));

export function migrationOf(input: MigrationInput): Migration {
  const claim = input.observed.claim(saveClaimNameOf(input.seaweed));
  const current = recordOn(claim);
  switch (current?.step) {
    case 'saving':
      return save(input, current);
    case 'stopping':
      return stop(input, current);
    case 'loading':
      return load(input, current);
    case 'done':
    case undefined:
      return begin(input, claim);
  }
}
