import {
  examples,
  type KubeApi,
  type Outcome,
  type Ref,
  revisit,
  settleStatus,
  type Verdict,
  type Warnings,
  withVerdicts,
} from '../index.js';
import { CronJobs, type Seaweed, Seaweeds, ServiceMonitors } from './kinds.js';
import { lookFor, observe, outputOf } from './observe.js';
import type { OperatorWatch } from './operator-watch.js';
import { runOf } from './plan/attempts.js';
import { leftToOperator, MANAGED } from './plan/operator.js';
import { awaitsChange, filerAwaitsChange, type Intent, intentOf, type Plan, planOf, upcomingOf } from './plan/plan.js';
import type { Scene } from './plan/scene.js';
import { sharedDiskProblems, sizingOf } from './plan/storage.js';
import {
  balanceOf,
  CONDITION_TYPES,
  type Counts,
  drainingOf,
  filerDurabilityOf,
  idleFieldsOf,
  lastBalancing,
  migratingOf,
  notReady,
  readinessOf,
  storageOf,
  supportOf,
} from './plan/verdicts.js';
import { invalid, readSpec, type Refusal } from './spec/check.js';
import { Oversized } from './spec/size.js';
import type { Store } from './spec/schema.js';
import { refusalIn, Writer } from './writer.js';

/** Only a safety net, because watches report every change. */
const RESYNC_MS = 600_000;
/** For changes that no watch reports: a granted RBAC right, a raised quota, a new CRD. */
const RETRY_MS = 10_000;
/** For urgent changes that no watch reports: a deleted pod, an expired Lease. */
const POLL_MS = 3000;
/** These reasons occur in healthy operation, so they cause no Event. */
const ROUTINE_REASONS = ['NotReady', 'Waiting', 'Scheduled', 'StoreUnknown'];
/** Conditions with negative polarity: `True` means trouble or an outage. */
const ACTIVITIES = ['Draining', 'Migrating'];

export interface Surroundings {
  readonly api: KubeApi;
  readonly warnings: Warnings;
  readonly operator: OperatorWatch;
  /** Called when the cluster is found to serve ServiceMonitors, so that they can be watched. */
  readonly onMonitors: () => void;
}

interface Report {
  readonly verdicts: readonly Verdict[];
  /** Set only by a full reconcile, which also removes the conditions that it did not set. */
  readonly counts?: Counts;
  /** Some child is not updated to this generation yet, so `observedGeneration` must not advance. */
  readonly isBehind?: boolean;
  readonly againInMs?: number | undefined;
}

function refused(seaweed: Seaweed, { reason, message }: Refusal): Report {
  return { verdicts: [notReady(reason, message), supportOf(seaweed)] };
}

interface Refusals {
  readonly serving: string[];
  schedule?: string | undefined;
}

async function carryOut(plan: Plan, writer: Writer): Promise<Refusals> {
  const refusals: Refusals = { serving: [] };
  for (const found of plan.replaced) await writer.remove(found);
  for (const child of plan.children) {
    const refusal = await writer.keep(child);
    if (child.kind === CronJobs) refusals.schedule = refusal;
    else if (refusal) refusals.serving.push(refusal);
  }
  // Prune only after every write has succeeded. Until then, an old volume server may still need its Service.
  if (refusals.serving.length === 0) for (const found of plan.surplus) await writer.remove(found);
  return refusals;
}

async function jobVerdicts(
  api: KubeApi,
  { store, migration, drain, wanted }: Intent,
  scene: Scene,
  refusals: Refusals,
): Promise<Verdict[]> {
  const { namespace } = scene.seaweed.metadata;
  const progress = 'progress' in migration ? migration.progress : undefined;
  const failure = progress?.is === 'failed' ? await outputOf(api, { name: progress.job.name, namespace }) : undefined;
  const verdicts = migratingOf(migration, store, scene, failure);
  if (drain) {
    const output = drain.is === 'failed' ? await outputOf(api, { name: drain.job.name, namespace }) : undefined;
    verdicts.push(drainingOf(drain, output));
  }
  if (wanted.some(({ kind }) => kind === CronJobs)) {
    const job = lastBalancing(scene);
    const output = job && runOf(job).is === 'failed' ? await outputOf(api, job.metadata) : undefined;
    verdicts.push(balanceOf(job, output, refusals.schedule));
  }
  return verdicts;
}

function waitOf({ drain, migration }: Intent, mayClear: boolean): number | undefined {
  const attempts = [drain, 'progress' in migration ? migration.progress : undefined];
  const waits = [
    ...(mayClear ? [RETRY_MS] : []),
    ...(migration.is === 'stopping' || migration.next ? [POLL_MS] : []),
    ...attempts.flatMap((attempt) => (attempt?.is === 'failed' ? attempt.retryInMs : [])),
  ];
  return waits.length > 0 ? Math.min(...waits) : undefined;
}

async function deploy(written: Store, scene: Scene, { api, warnings }: Surroundings): Promise<Report> {
  const { seaweed } = scene;
  const now = Date.now();
  await lookFor(api, intentOf(written, scene, now).wanted, scene);
  const intent = intentOf(written, scene, now);
  const { store, migration } = intent;
  const plan = planOf(intent, scene);
  const sizing = sizingOf(plan.children, scene);
  const writer = new Writer(api, scene, intent.isGateOpen);
  const objections = await writer.rehearse([...plan.children, ...upcomingOf(intent)]);
  const problems = [...sharedDiskProblems(intent.wanted, scene), ...objections];
  if (problems.length > 0) return { ...refused(seaweed, invalid(problems)), isBehind: awaitsChange(intent, scene) };

  const refusals = await carryOut(plan, writer);
  // Do not stop the filers while the API server rejects a child, because it could reject the new filers too.
  const mayAdvance = refusals.serving.length === 0 || migration.next?.step !== 'stopping';
  const unrecorded = migration.next && mayAdvance ? await writer.record(store, migration.next) : undefined;
  if (unrecorded) refusals.serving.push(unrecorded);
  for (const { live } of plan.replaced) {
    const message = `The StatefulSet ${live.metadata.name} was made again, to change its claims`;
    await warnings.give({ kind: Seaweeds, object: seaweed, reason: 'VolumeClaimTemplatesChanged', message });
  }
  const stunted = (await Promise.all(sizing.growths.map((growth) => writer.grow(growth)))).flatMap((why) => why ?? []);

  const { counts, verdict } = readinessOf(store, intent, scene);
  const obstacles = [...refusals.serving, ...plan.conflicts];
  const lacksMonitors = !scene.hasMonitors && intent.wanted.some(({ kind }) => kind === ServiceMonitors);
  const mayClear = refusals.serving.length + stunted.length > 0 || lacksMonitors;
  return {
    counts,
    verdicts: [
      obstacles.length > 0 ? notReady('Blocked', examples(obstacles, 3)) : verdict,
      supportOf(seaweed, idleFieldsOf(store, intent, scene)),
      storageOf([...plan.conflicts, ...stunted, ...sizing.problems]),
      ...filerDurabilityOf(intent),
      ...(await jobVerdicts(api, intent, scene, refusals)),
    ],
    isBehind: refusals.serving.length > 0 || filerAwaitsChange(intent, scene),
    againInMs: waitOf(intent, mayClear),
  };
}

async function publish(seaweed: Seaweed, report: Report, { api, warnings }: Surroundings): Promise<Outcome> {
  const { generation: observedGeneration } = seaweed.metadata;
  const verdicts = report.verdicts.map((verdict) => ({ ...verdict, observedGeneration }));
  const isObsolete = (type: string): boolean =>
    (type === MANAGED || (report.counts !== undefined && CONDITION_TYPES.includes(type))) &&
    !verdicts.some((each) => each.type === type);
  const standing = seaweed.status?.conditions?.filter(({ type }) => !isObsolete(type));
  await settleStatus(api, Seaweeds, seaweed, {
    // Clear the counts that the SeaweedFS operator left for components that Troupe does not run.
    ...(report.counts && { ...report.counts, admin: undefined, worker: undefined, sftp: undefined }),
    ...(!report.isBehind && { observedGeneration }),
    conditions: withVerdicts(standing, verdicts, new Date()),
  });
  for (const { type, status, reason, message } of verdicts) {
    const isNews = seaweed.status?.conditions?.find((each) => each.type === type)?.message !== message;
    if (!isNews || ROUTINE_REASONS.includes(reason) || (status === 'True' && !ACTIVITIES.includes(type))) continue;
    await warnings.give({ kind: Seaweeds, object: seaweed, reason, message });
  }
  return revisit(report.againInMs ?? RESYNC_MS);
}

async function pass(ref: Ref, around: Surroundings): Promise<[Seaweed, Report] | undefined> {
  const seaweed = await around.api.get(Seaweeds, ref);
  if (!seaweed || seaweed.metadata.deletionTimestamp) return undefined;
  const store = { name: ref.name, namespace: ref.namespace ?? '' };
  try {
    const evidence = await around.operator.find(around.api);
    if (evidence) return [seaweed, { verdicts: [leftToOperator(evidence)], isBehind: true, againInMs: POLL_MS }];
    // Validate before observing, because an invalid name may not be usable in a label selector.
    const first = readSpec(store, seaweed.spec);
    if (first.is === 'refused') return [seaweed, refused(seaweed, first)];
    const scene = await observe(around.api, ref);
    if (!scene) return undefined;
    if (scene.hasMonitors) around.onMonitors();
    const reading = readSpec(store, scene.seaweed.spec);
    if (reading.is === 'refused') return [scene.seaweed, refused(scene.seaweed, reading)];
    return [scene.seaweed, await deploy(reading.store, scene, around)];
  } catch (error) {
    const obstacle = error instanceof Oversized ? error.message : refusalIn(error);
    return [seaweed, { verdicts: [notReady('Blocked', obstacle)], isBehind: true, againInMs: RETRY_MS }];
  }
}

/** Brings one Seaweed's children and status up to date. */
export async function reconcile(ref: Ref, around: Surroundings): Promise<Outcome> {
  const result = await pass(ref, around);
  return result ? publish(...result, around) : revisit(RESYNC_MS);
}
