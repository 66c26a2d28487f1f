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
import { expandableClasses, lookFor, observe, outputOf } from './observe.js';
import { awaitsChange, type Intent, intentOf, type Plan, planOf } from './plan/plan.js';
import { runOf, type Scene } from './plan/scene.js';
import { sharedDiskProblems, sizingOf } from './plan/storage.js';
import {
  balanceOf,
  CONDITION_TYPES,
  type Counts,
  drainingOf,
  idleFieldsOf,
  lastBalancing,
  notReady,
  readinessOf,
  storageOf,
  supportOf,
} from './plan/verdicts.js';
import { invalid, readSpec, type Refusal } from './spec/check.js';
import { durabilityOf } from './spec/durability.js';
import type { Store } from './spec/schema.js';
import { refusalIn, Writer } from './writer.js';

/** A backstop. Watches bring every change. */
const RESYNC_MS = 600_000;
/** For what no watch announces: a right that is granted, a quota that is raised, a CRD that arrives. */
const RETRY_MS = 10_000;
/** The conditions that come and go in healthy operation, and so get no Event. */
const ROUTINE_REASONS = ['NotReady', 'Waiting', 'Scheduled', 'StoreUnknown'];

export interface Surroundings {
  readonly api: KubeApi;
  readonly warnings: Warnings;
  /** Told when the cluster turns out to serve ServiceMonitors, which can then be watched. */
  readonly onMonitors: () => void;
}

interface Report {
  readonly verdicts: readonly Verdict[];
  /** Given after a full pass. The conditions that it did not give are then taken away. */
  readonly counts?: Counts;
  /** Some child has yet to hear of this generation. */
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
  // What is surplus may be in use until the rest is as planned, like the Service of a server that has not yet gone.
  if (refusals.serving.length === 0) for (const found of plan.surplus) await writer.remove(found);
  return refusals;
}

async function jobVerdicts(
  api: KubeApi,
  { drain, wanted }: Intent,
  scene: Scene,
  refusals: Refusals,
): Promise<Verdict[]> {
  const { namespace } = scene.seaweed.metadata;
  const verdicts: Verdict[] = [];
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

async function deploy(store: Store, scene: Scene, { api, warnings }: Surroundings): Promise<Report> {
  const { seaweed } = scene;
  const now = Date.now();
  await lookFor(api, intentOf(store, scene, now).wanted, scene);
  const intent = intentOf(store, scene, now);
  const plan = planOf(intent, scene);
  const sizing = sizingOf(plan.children, scene, await expandableClasses(api));
  const writer = new Writer(api, scene, intent.isGateOpen);
  const problems = [...sharedDiskProblems(intent.wanted, scene), ...(await writer.rehearse(plan.children))];
  if (problems.length > 0) return { ...refused(seaweed, invalid(problems)), isBehind: awaitsChange(intent, scene) };

  const refusals = await carryOut(plan, writer);
  for (const { live } of plan.replaced) {
    const message = `The StatefulSet ${live.metadata.name} was made again, to give it claims`;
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
      ...(store.spec.filer ? [durabilityOf(store.spec.filer)] : []),
      ...(await jobVerdicts(api, intent, scene, refusals)),
    ],
    isBehind: refusals.serving.length > 0,
    againInMs: mayClear ? RETRY_MS : intent.drain?.is === 'failed' ? intent.drain.retryInMs : undefined,
  };
}

async function publish(seaweed: Seaweed, report: Report, { api, warnings }: Surroundings): Promise<Outcome> {
  const { generation: observedGeneration } = seaweed.metadata;
  const verdicts = report.verdicts.map((verdict) => ({ ...verdict, observedGeneration }));
  const isObsolete = (type: string): boolean =>
    report.counts !== undefined && CONDITION_TYPES.includes(type) && !verdicts.some((each) => each.type === type);
  const standing = seaweed.status?.conditions?.filter(({ type }) => !isObsolete(type));
  await settleStatus(api, Seaweeds, seaweed, {
    // Nobody keeps up the counts that the SeaweedFS operator left for these.
    ...(report.counts && { ...report.counts, admin: undefined, worker: undefined, sftp: undefined }),
    ...(!report.isBehind && { observedGeneration }),
    conditions: withVerdicts(standing, verdicts, new Date()),
  });
  for (const { type, status, reason, message } of verdicts) {
    const isNews = seaweed.status?.conditions?.find((each) => each.type === type)?.message !== message;
    if (!isNews || ROUTINE_REASONS.includes(reason) || (status === 'True' && type !== 'Draining')) continue;
    await warnings.give({ kind: Seaweeds, object: seaweed, reason, message });
  }
  return revisit(report.againInMs ?? RESYNC_MS);
}

async function pass(ref: Ref, around: Surroundings): Promise<[Seaweed, Report] | undefined> {
  const seaweed = await around.api.get(Seaweeds, ref);
  if (!seaweed || seaweed.metadata.deletionTimestamp) return undefined;
  const store = { name: ref.name, namespace: ref.namespace ?? '' };
  // A name that is refused may not even do for a label selector.
  const first = readSpec(store, seaweed.spec);
  if (first.is === 'refused') return [seaweed, refused(seaweed, first)];
  try {
    const scene = await observe(around.api, ref);
    if (!scene) return undefined;
    if (scene.hasMonitors) around.onMonitors();
    const reading = readSpec(store, scene.seaweed.spec);
    if (reading.is === 'refused') return [scene.seaweed, refused(scene.seaweed, reading)];
    return [scene.seaweed, await deploy(reading.store, scene, around)];
  } catch (error) {
    return [seaweed, { verdicts: [notReady('Blocked', refusalIn(error))], isBehind: true, againInMs: RETRY_MS }];
  }
}

/** Brings one Seaweed's children and status up to date. */
export async function reconcile(ref: Ref, around: Surroundings): Promise<Outcome> {
  const result = await pass(ref, around);
  return result ? publish(...result, around) : revisit(RESYNC_MS);
}
