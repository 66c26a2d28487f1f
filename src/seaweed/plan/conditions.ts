import { examples, type Verdict } from '../../index.js';
import { Jobs, type Live, type LivePodSpec, type Seaweed } from '../kinds.js';
import { BALANCE_SCHEDULE } from '../labels.js';
import { idOf } from '../render/child.js';
import { saveClaimNameOf } from '../render/migration.js';
import { SECURED } from '../security/condition.js';
import { durabilityOf } from '../spec/durability.js';
import { ineffectiveFieldsIn } from '../spec/ineffective.js';
import { hasGroups } from '../spec/pools.js';
import { unsupportedFieldsIn } from '../spec/unsupported.js';
import { isEdited } from './changes.js';
import { type JobState, jobStateOf } from './job-progress.js';
import type { ObservedState } from './observed-state.js';
import type { DesiredState } from './plan.js';
import { pendingClaimMessage } from './readiness.js';
import type { Drain } from './scaling.js';
import { isComponent, mainImageOf, type Workload } from './workload.js';

export const CONDITION_TYPES = [
  'Ready',
  'Supported',
  SECURED,
  'StorageSettled',
  'FilerDurable',
  'AdminProtected',
  'Migrating',
  'Draining',
  'Balanced',
];

/** Leaves out the registry and digest, which admission plug-ins rewrite. */
const releaseOf = (image = ''): string | undefined => image.split('@')[0]?.split('/').at(-1);

/** Components that had no controller before they were adopted, and so may have missed a change of image. */
function missedImagesOf(turns: readonly Workload[]): string[] {
  return turns.flatMap((turn) => {
    const { child, live, isPending } = turn;
    if (!live || isPending || isEdited(child, live) || !isComponent(turn, 'admin', 'worker', 'sftp')) return [];
    const [has, wants] = [live.spec?.template?.spec, child.template?.spec as LivePodSpec].map(mainImageOf);
    if (releaseOf(has) === releaseOf(wants)) return [];
    return `the image of ${idOf(child)} (it was adopted with ${has}. Delete it, and Troupe creates it from the spec)`;
  });
}

/** Fields that Troupe implements, but that have no effect in this spec or on this cluster. */
export function ineffectiveFieldsOf({
  seaweed: { spec, inputs },
  pools,
  turns,
  leftovers,
  lacksMonitors,
}: DesiredState): string[] {
  const hasPlainServers = hasGroups(spec) && spec.volume?.replicas;
  const hasPlainPool = pools.some(({ group }) => group === undefined);
  const unread = inputs?.forbidden ?? [];
  const onThisCluster = Object.entries({
    [`changes to the Secret ${examples(unread)} (Troupe needs the right to get secrets)`]: unread.length > 0,
    'spec.volume.replicas (topology groups take its place)': hasPlainServers && !hasPlainPool,
    'changes to the pods of spec.volume (topology groups take its place)': hasPlainServers && hasPlainPool,
    'the ServiceMonitors of metricsPort (the cluster lacks their CRD, or Troupe may not list them)': lacksMonitors,
  }).flatMap(([field, isIneffective]) => (isIneffective ? field : []));
  const unmanaged = leftovers.map(
    ({ kind, live }) =>
      `the ${kind.kind} ${live.metadata.name} (the SeaweedFS operator left it. Delete it when it is no longer needed)`,
  );
  return [...onThisCluster, ...unmanaged, ...missedImagesOf(turns), ...ineffectiveFieldsIn(spec)];
}

export function supportedCondition({ spec }: Seaweed, ineffective: readonly string[] = []): Verdict {
  const type = 'Supported';
  const fields = [...unsupportedFieldsIn(spec), ...ineffective];
  return fields.length > 0
    ? { type, status: 'False', reason: 'UnsupportedFields', message: `Troupe does not act on ${examples(fields, 20)}` }
    : { type, status: 'True', reason: 'Supported', message: 'Troupe acts on every field that is set' };
}

/** Describes the running filers, and not the spec, until those that are not durable have been replaced. */
export function filerDurableCondition({ seaweed: { spec }, filers }: DesiredState): Verdict[] {
  const storage = filers.is === 'changed' ? filers.storage : spec.filer;
  return storage ? [durabilityOf(storage)] : [];
}

export function storageCondition(problems: readonly string[]): Verdict {
  const type = 'StorageSettled';
  return problems.length > 0
    ? { type, status: 'False', reason: 'VolumeClaimTemplatesMismatch', message: examples(problems, 4) }
    : { type, status: 'True', reason: 'Settled', message: 'Every claim asks for what the spec does' };
}

/** `output` is the last output of a failed Job. */
export function drainingCondition(drain: Drain, output: string | undefined): Verdict {
  const base = { type: 'Draining', status: 'True' } as const;
  const stays = `${drain.server} stays`;
  if (drain.is === 'waiting') return { ...base, reason: 'Waiting', message: `${stays} for now: ${drain.why}` };
  const job = `the Job ${drain.job.name}`;
  if (drain.is === 'running') {
    return { ...base, reason: 'VolumeServerEvacuating', message: `${stays} until ${job} has drained it` };
  }
  const message = `${stays}, because ${job} could not drain it: ${output ?? drain.why}`;
  return { ...base, reason: 'VolumeServerEvacuationFailed', message };
}

const STEP_MESSAGES = {
  saving: { reason: 'SavingMetadata', failure: 'SaveFailed', state: 'The filers stay until their metadata is saved' },
  loading: {
    reason: 'LoadingMetadata',
    failure: 'LoadFailed',
    state: 'The filers get no clients until their metadata is loaded',
  },
};

/** `output` is the last output of a failed Job. */
export function migratingCondition(desired: DesiredState, observed: ObservedState, output?: string): Verdict[] {
  const { seaweed, migration } = desired;
  const condition = (reason: string, message: string): Verdict[] => [
    { type: 'Migrating', status: 'True', reason, message },
  ];
  const saved = `Filer metadata is saved in the claim ${saveClaimNameOf(seaweed)}`;
  if (migration.is === 'none') return [];
  if (migration.is === 'kept') return condition('MetadataKept', `${saved}, and is loaded when spec.filer is back`);
  if (migration.is === 'stopping') return condition('StoppingFilers', `${saved}, and the filers are stopping`);
  const { progress } = migration;
  const { reason, failure, state } = STEP_MESSAGES[migration.is];
  if (progress.is === 'waiting') return condition('Waiting', `${state}: ${progress.why}`);
  const job = `the Job ${progress.job.name}`;
  if (progress.is === 'failed') return condition(failure, `${state}, and ${job} has failed: ${output ?? progress.why}`);
  const pending = pendingClaimMessage(observed.claim(saveClaimNameOf(seaweed)));
  return condition(reason, `${state} by ${job}${pending ? `. ${pending}` : ''}`);
}

export type EndedJob = Exclude<JobState, { is: 'running' }> & { readonly job: { readonly name: string } };

export function lastBalanceJob(observed: ObservedState): EndedJob | undefined {
  const startOf = ({ metadata }: Live): string => `${metadata.creationTimestamp ?? ''} ${metadata.name}`;
  const jobs = observed.all(Jobs, 'balance').sort((a, b) => startOf(a).localeCompare(startOf(b)));
  return jobs.map((job) => ({ ...jobStateOf(job), job: job.metadata })).findLast((each) => each.is !== 'running');
}

export function balancedCondition(last: EndedJob | undefined, output?: string, refusal?: string): Verdict {
  const type = 'Balanced';
  if (refusal) return { type, status: 'False', reason: 'ScheduleRefused', message: `${BALANCE_SCHEDULE}: ${refusal}` };
  if (!last) return { type, status: 'Unknown', reason: 'Scheduled', message: 'No balancing Job has ended yet' };
  const subject = `The Job ${last.job.name}`;
  return last.is === 'succeeded'
    ? { type, status: 'True', reason: 'Balanced', message: `${subject} balanced the volumes at ${last.at}` }
    : { type, status: 'False', reason: 'BalancingFailed', message: `${subject} failed: ${output ?? last.why}` };
}
