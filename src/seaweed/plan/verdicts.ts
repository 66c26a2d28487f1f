import { examples, type Verdict } from '../../index.js';
import { type Claim, DaemonSets, Jobs, type Live, type Seaweed, ServiceMonitors, WORKLOADS } from '../kinds.js';
import { BALANCE_SCHEDULE, COMPONENT } from '../marks.js';
import type { Child } from '../render/child.js';
import { saveClaimNameOf } from '../render/migration.js';
import { durabilityOf } from '../spec/durability.js';
import { hasGroups, isDaemonSet } from '../spec/pools.js';
import { hasEmbeddedS3, type Stateful, type Store } from '../spec/schema.js';
import { unsupportedIn } from '../spec/support.js';
import { runOf } from './attempts.js';
import { type Migration, saveClaimIn } from './migration.js';
import { type Intent, quorumOf } from './plan.js';
import type { Drain } from './scaling.js';
import type { Scene } from './scene.js';

export const CONDITION_TYPES = [
  'Ready',
  'Supported',
  'StorageSettled',
  'FilerDurable',
  'Migrating',
  'Draining',
  'Balanced',
];
const SERVING = ['master', 'volume', 'filer', 's3'] as const;

export type Counts = Pick<NonNullable<Seaweed['status']>, (typeof SERVING)[number]>;

interface Tally {
  readonly component: string | undefined;
  readonly wanted: number;
  readonly ready: number;
  /** Whether its controller has seen the present template, and every pod has it. */
  readonly isCurrent: boolean;
}

export const notReady = (reason: string, message: string): Verdict => ({
  type: 'Ready',
  status: 'False',
  reason,
  message,
});

function tallyOf(child: Child, live: Live | undefined, { pools }: Intent): Tally {
  const status = live?.status ?? {};
  // A pool that is being drained has more replicas than it asks for.
  const pool = pools.find((each) => each.name === child.name && !isDaemonSet(each));
  const [wanted, pods = 0, ready = 0, updated = 0] =
    child.kind === DaemonSets
      ? [
          status.desiredNumberScheduled ?? 1,
          status.desiredNumberScheduled,
          status.numberReady,
          status.updatedNumberScheduled,
        ]
      : [
          pool?.settings.replicas ?? Number(child.fields.replicas),
          status.replicas,
          status.readyReplicas,
          status.updatedReplicas,
        ];
  const isSeen = live && !live.metadata.deletionTimestamp && status.observedGeneration === live.metadata.generation;
  const isCurrent = pods + wanted === 0 || (Boolean(isSeen) && updated >= Math.max(pods, wanted));
  return { component: child.labels[COMPONENT], wanted, ready, isCurrent };
}

/** Troupe creates the filers' claims by default, so it explains why one is pending for lack of a StorageClass. */
function unboundIn(claim: Claim | undefined): string | undefined {
  if (claim?.status?.phase !== 'Pending' || claim.spec.storageClassName) return undefined;
  return `The claim ${claim.metadata.name} has no volume and no storage class: make a volume for it, or a default class`;
}

/** Ready means that every pod runs the present spec, so that a rollout across clusters can wait on it. */
export function readinessOf(store: Store, intent: Intent, scene: Scene): { counts: Counts; verdict: Verdict } {
  const tallies = intent.wanted
    .filter(({ kind }) => WORKLOADS.includes(kind))
    .map((child) => tallyOf(child, scene.get(child), intent));
  const counts: Counts = {};
  const parts = SERVING.flatMap((component) => {
    const own = tallies.filter((each) => each.component === component);
    const sum = (field: 'wanted' | 'ready'): number => own.reduce((total, each) => total + each[field], 0);
    counts[component] =
      sum('wanted') + sum('ready') > 0
        ? { replicas: sum('wanted') || undefined, readyReplicas: sum('ready') || undefined }
        : undefined;
    const isRolling = sum('ready') > 0 && own.some(({ isCurrent }) => !isCurrent);
    return own.length > 0 ? `${component} ${sum('ready')}/${sum('wanted')}${isRolling ? ' (updating)' : ''}` : [];
  });
  const summary = `Pods ready: ${parts.join(', ')}`;
  const { isGateOpen, drain, migration } = intent;
  const isMigrating = migration.is !== 'none' && migration.is !== 'kept';
  if (!drain && !isMigrating && tallies.every(({ wanted, ready, isCurrent }) => ready === wanted && isCurrent)) {
    return { counts, verdict: { type: 'Ready', status: 'True', reason: 'Ready', message: summary } };
  }
  const filerClaim = scene.claims.find(({ metadata }) => metadata.name === `${store.name}-filer-${store.name}-filer-0`);
  const causes = [
    !isGateOpen && `The rest waits for a quorum of ${quorumOf(store)} masters`,
    drain && `${drain.server} is leaving`,
    isMigrating && 'Filer metadata is being migrated',
    unboundIn(filerClaim),
  ];
  return { counts, verdict: notReady('NotReady', [summary, ...causes].filter(Boolean).join('. ')) };
}

/** Fields that Troupe implements, but that have no effect in this spec or on this cluster. */
export function idleFieldsOf({ spec }: Store, { wanted, pools }: Intent, scene: Scene): string[] {
  const { master, volume, filer, s3 } = spec;
  const hasPlainPool = pools.some(({ group }) => group === undefined);
  const isPartial = (secret: Stateful['configSecret']): boolean => Boolean(secret?.name) !== Boolean(secret?.key);
  return Object.entries({
    'spec.volume.replicas (topology groups take its place)': hasGroups(spec) && volume?.replicas && !hasPlainPool,
    'changes to the pods of spec.volume (topology groups take its place)':
      hasGroups(spec) && volume?.replicas && hasPlainPool,
    'spec.master.configSecret (it needs both name and key)': isPartial(master.configSecret),
    'spec.filer.configSecret (it needs both name and key)': isPartial(filer?.configSecret),
    'spec.volume.hostPath (topology groups use claims)': hasGroups(spec) && volume?.hostPath?.length,
    'spec.filer.iceberg (it needs spec.filer.s3)':
      filer?.iceberg && filer.iceberg.enabled !== false && !hasEmbeddedS3(filer),
    'spec.filer.s3Ingress (it needs spec.filer.s3)':
      filer?.s3Ingress?.enabled && !hasEmbeddedS3(filer) && (!s3 || s3.ingress?.enabled),
    'the ServiceMonitors of metricsPort (the cluster lacks their CRD, or Troupe may not list them)':
      !scene.hasMonitors && wanted.some(({ kind }) => kind === ServiceMonitors),
  }).flatMap(([field, isIdle]) => (isIdle ? field : []));
}

export function supportOf({ spec }: Seaweed, idle: readonly string[] = []): Verdict {
  const type = 'Supported';
  const fields = [...unsupportedIn(spec), ...idle];
  return fields.length > 0
    ? { type, status: 'False', reason: 'UnsupportedFields', message: `Troupe does not act on ${examples(fields, 20)}` }
    : { type, status: 'True', reason: 'Supported', message: 'Troupe acts on every field that is set' };
}

/** Describes the running filers, and not the spec, until those that are not durable have been replaced. */
export function filerDurabilityOf({ store: { spec }, filers }: Intent): Verdict[] {
  const storage = filers.is === 'changed' ? filers.storage : spec.filer;
  return storage ? [durabilityOf(storage)] : [];
}

export function storageOf(problems: readonly string[]): Verdict {
  const type = 'StorageSettled';
  return problems.length > 0
    ? { type, status: 'False', reason: 'VolumeClaimTemplatesMismatch', message: examples(problems, 4) }
    : { type, status: 'True', reason: 'Settled', message: 'Every claim asks for what the spec does' };
}

/** `output` is the last output of a failed Job. */
export function drainingOf(drain: Drain, output: string | undefined): Verdict {
  const stated = (reason: string, message: string): Verdict => ({ type: 'Draining', status: 'True', reason, message });
  switch (drain.is) {
    case 'waiting':
      return stated('Waiting', `${drain.server} stays for now: ${drain.why}`);
    case 'running':
      return stated('VolumeServerEvacuating', `${drain.server} stays until the Job ${drain.job.name} has drained it`);
    case 'failed':
      return stated(
        'VolumeServerEvacuationFailed',
        `${drain.server} stays, because the Job ${drain.job.name} could not drain it: ${output ?? drain.why}`,
      );
  }
}

const WORDS = {
  saving: { reason: 'SavingMetadata', failure: 'SaveFailed', state: 'The filers stay until their metadata is saved' },
  loading: {
    reason: 'LoadingMetadata',
    failure: 'LoadFailed',
    state: 'The filers get no clients until their metadata is loaded',
  },
};

/** `output` is the last output of a failed Job. */
export function migratingOf(migration: Migration, store: Store, scene: Scene, output: string | undefined): Verdict[] {
  const stated = (reason: string, message: string): Verdict[] => [
    { type: 'Migrating', status: 'True', reason, message },
  ];
  const saved = `Filer metadata is saved in the claim ${saveClaimNameOf(store)}`;
  if (migration.is === 'none') return [];
  if (migration.is === 'kept') return stated('MetadataKept', `${saved}, and is loaded when spec.filer is back`);
  if (migration.is === 'stopping') return stated('StoppingFilers', `${saved}, and the filers are stopping`);
  const { progress } = migration;
  const { reason, failure, state } = WORDS[migration.is];
  switch (progress.is) {
    case 'waiting':
      return stated('Waiting', `${state}: ${progress.why}`);
    case 'running':
      return stated(
        reason,
        [`${state} by the Job ${progress.job.name}`, unboundIn(saveClaimIn(store, scene))].filter(Boolean).join('. '),
      );
    case 'failed':
      return stated(failure, `${state}, and the Job ${progress.job.name} has failed: ${output ?? progress.why}`);
  }
}

export function lastBalancing(scene: Scene): Live | undefined {
  const startOf = ({ metadata }: Live): string => `${metadata.creationTimestamp ?? ''} ${metadata.name}`;
  const ended = scene.all(Jobs, 'balance').filter((job) => runOf(job).is !== 'running');
  return ended.sort((a, b) => startOf(a).localeCompare(startOf(b))).at(-1);
}

export function balanceOf(job: Live | undefined, output: string | undefined, refusal: string | undefined): Verdict {
  const type = 'Balanced';
  if (refusal) return { type, status: 'False', reason: 'ScheduleRefused', message: `${BALANCE_SCHEDULE}: ${refusal}` };
  const run = job && runOf(job);
  if (!job || !run || run.is === 'running') {
    return { type, status: 'Unknown', reason: 'Scheduled', message: 'No balancing Job has ended yet' };
  }
  const subject = `The Job ${job.metadata.name}`;
  return run.is === 'succeeded'
    ? { type, status: 'True', reason: 'Balanced', message: `${subject} balanced the volumes at ${run.at}` }
    : { type, status: 'False', reason: 'BalancingFailed', message: `${subject} failed: ${output ?? run.why}` };
}
