import {
  examples,
  type KubeApi,
  type Outcome,
  type Ref,
  revisit,
  stalled,
  type Verdict,
  type Warnings,
} from '../index.js';
import type { ClusterWatches } from './cluster-watches.js';
import { CronJobs, type Seaweed, Seaweeds, ServiceMonitors } from './kinds.js';
import { eventsAbout, findUnlabelled, inputsOf, observe, outputOf } from './observe.js';
import { adminProtectedCondition, workerProblems } from './plan/admin.js';
import {
  balancedCondition,
  drainingCondition,
  type EndedJob,
  filerDurableCondition,
  ineffectiveFieldsOf,
  lastBalanceJob,
  migratingCondition,
  storageCondition,
  supportedCondition,
} from './plan/conditions.js';
import { subjectOf } from './plan/diagnosis.js';
import type { Progress } from './plan/job-progress.js';
import type { ObservedState } from './plan/observed-state.js';
import { unmanagedCondition } from './plan/operator.js';
import {
  type DesiredState,
  desiredStateOf,
  filerHasPendingChange,
  hasPendingChange,
  type Plan,
  planOf,
  upcomingChildrenOf,
} from './plan/plan.js';
import { notReady, readinessOf } from './plan/readiness.js';
import { rejoinWaitOf } from './plan/rejoin.js';
import { claimResizingOf, sharedDiskProblems } from './plan/storage.js';
import { isUpgrading } from './plan/workload.js';
import { SECURED } from './security/condition.js';
import { reconcileSecurity } from './security/reconcile.js';
import { withSecurityStatus } from './security/status.js';
import { secretsReadBy } from './spec/inputs.js';
import type { ValidSeaweed } from './spec/schema.js';
import { TooManyReplicas } from './spec/size.js';
import { invalid, type Refusal, validateSpec } from './spec/validate.js';
import { type ReconcileResult, updateStatus } from './status.js';
import { refusalIn, Writer } from './writer.js';

/** Only a safety net, because watches report every change. */
const RESYNC_MS = 600_000;
/** For changes that no watch reports: a granted RBAC right, a raised quota, a new CRD, why a pod is not ready. */
const RETRY_MS = 10_000;
/** For urgent changes that no watch reports: a deleted pod, an expired Lease. */
const POLL_MS = 3000;

interface ReconcileContext {
  readonly api: KubeApi;
  readonly warnings: Warnings;
  readonly watches: ClusterWatches;
  /** Call it before reading a Secret. The Seaweed is reconciled again when that is created, changed or deleted. */
  readonly watchSecret: (secret: Ref) => void;
}

function refused(owner: Seaweed, { reason, message }: Refusal): ReconcileResult {
  return { owner, conditions: [notReady(reason, message), supportedCondition(owner)], outcome: stalled(reason) };
}

/** Reports why the reconcile could not run to its end, and asks for another. */
function deferred(owner: Seaweed, condition: Verdict, afterMs: number): ReconcileResult {
  return { owner, conditions: [condition], isBehind: true, outcome: revisit(afterMs) };
}

/** The writes that the API server refused. A bad balancing schedule is kept apart, because it does not affect `Ready`. */
interface Refusals {
  readonly children: string[];
  schedule?: string | undefined;
}

async function applyPlan(plan: Plan, writer: Writer): Promise<Refusals> {
  const refusals: Refusals = { children: [] };
  for (const child of plan.replaced) await writer.remove(child);
  for (const child of plan.children) {
    const refusal = await writer.createOrUpdate(child);
    if (child.kind === CronJobs) refusals.schedule = refusal;
    else if (refusal) refusals.children.push(refusal);
  }
  for (const pod of plan.restarted) {
    const refusal = await writer.restart(pod);
    if (refusal) refusals.children.push(refusal);
  }
  // Prune only after every write has succeeded. Until then, an old volume server may still need its Service.
  if (refusals.children.length === 0) for (const child of plan.obsolete) await writer.remove(child);
  return refusals;
}

async function jobConditions(
  api: KubeApi,
  desired: DesiredState,
  observed: ObservedState,
  scheduleRefusal?: string,
): Promise<Verdict[]> {
  const { migration, drain, wanted } = desired;
  const failureOf = async (progress: Progress | EndedJob | undefined): Promise<string | undefined> =>
    progress?.is === 'failed' ? outputOf(api, progress.job.name, observed) : undefined;
  const conditions = migratingCondition(desired, observed, await failureOf(migration.progress));
  if (drain) conditions.push(drainingCondition(drain, await failureOf(drain)));
  if (wanted.some(({ kind }) => kind === CronJobs)) {
    const last = lastBalanceJob(observed);
    conditions.push(balancedCondition(last, await failureOf(last), scheduleRefusal));
  }
  return conditions;
}

function requeueAfterMs({ drain, migration, turns, now }: DesiredState, shouldRetry: boolean): number {
  const attempts = [drain, migration.progress];
  const waits = [
    rejoinWaitOf(turns, now) || RESYNC_MS,
    ...(shouldRetry ? [RETRY_MS] : []),
    ...(migration.is === 'stopping' || migration.next || isUpgrading(turns) ? [POLL_MS] : []),
    ...attempts.flatMap((attempt) => (attempt?.is === 'failed' ? attempt.retryInMs : [])),
  ];
  return Math.min(...waits);
}

/** The faults of a spec that show only against the live objects, or in a dry run. */
async function problemsWith(desired: DesiredState, observed: ObservedState, api: KubeApi): Promise<string[]> {
  const children = [...planOf(desired, observed).children, ...upcomingChildrenOf(desired, observed.owner)];
  return [
    ...workerProblems(desired.seaweed, observed.owner),
    ...sharedDiskProblems(desired.wanted, observed),
    ...(await new Writer(api, observed).dryRunTemplates(children)),
  ];
}

async function deploy(
  validated: ValidSeaweed,
  observed: ObservedState,
  { api, warnings }: ReconcileContext,
): Promise<ReconcileResult> {
  const { owner } = observed;
  const now = Date.now();
  const desired = desiredStateOf(validated, observed, now);
  const { seaweed, migration } = desired;
  const plan = planOf(desired, observed);
  const resizing = claimResizingOf(plan.children, observed);
  const writer = new Writer(api, observed);
  const problems = await problemsWith(desired, observed, api);
  if (problems.length > 0) {
    return { ...refused(owner, invalid(problems)), isBehind: hasPendingChange(desired, observed) };
  }

  const refusals = await applyPlan(plan, writer);
  // Do not stop the filers while the API server rejects a child, because it could reject the new filers too.
  const mayAdvance = refusals.children.length === 0 || migration.next?.step !== 'stopping';
  const unrecorded = migration.next && mayAdvance ? await writer.record(seaweed, migration.next) : undefined;
  if (unrecorded) refusals.children.push(unrecorded);
  for (const { live } of plan.replaced) {
    const message = `The StatefulSet ${live.metadata.name} was made again, to change its claims`;
    await warnings.give({ kind: Seaweeds, object: owner, reason: 'VolumeClaimTemplatesChanged', message });
  }
  const expanded = await Promise.all(resizing.expansions.map((each) => writer.expand(each)));
  const expansionErrors = expanded.flatMap((why) => why ?? []);

  const { counts, condition } = readinessOf(desired, observed, await eventsAbout(api, subjectOf(desired)));
  const blockers = [...refusals.children, ...plan.conflicts];
  const shouldRetry =
    refusals.children.length + expansionErrors.length > 0 || desired.lacksMonitors || condition.status !== 'True';
  return {
    owner,
    counts,
    conditions: [
      blockers.length > 0 ? notReady('Blocked', examples(blockers, 3)) : condition,
      supportedCondition(owner, ineffectiveFieldsOf(desired)),
      storageCondition([...plan.conflicts, ...expansionErrors, ...resizing.problems]),
      ...filerDurableCondition(desired),
      ...adminProtectedCondition(seaweed, observed),
      ...(await jobConditions(api, desired, observed, refusals.schedule)),
    ],
    isBehind: refusals.children.length > 0 || filerHasPendingChange(desired, observed),
    outcome: revisit(requeueAfterMs(desired, shouldRetry)),
  };
}

/** Keys and certificates come first, because they decide what the pod templates hold. */
async function deploySecured(
  validated: ValidSeaweed,
  observed: ObservedState,
  context: ReconcileContext,
): Promise<ReconcileResult> {
  const desiredFor = (seaweed: ValidSeaweed): DesiredState => desiredStateOf(seaweed, observed, Date.now());
  await findUnlabelled(context.api, desiredFor(validated).wanted, observed);
  const validate = (seaweed: ValidSeaweed): Promise<string[]> =>
    problemsWith(desiredFor(seaweed), observed, context.api);
  const security = await reconcileSecurity(validated, observed, { ...context, validate });
  if (security.is === 'invalid') {
    const isBehind = hasPendingChange(desiredFor(validated), observed);
    return { ...refused(observed.owner, invalid(security.problems)), isBehind };
  }
  if (security.is === 'applied') return withSecurityStatus(await deploy(security.seaweed, observed, context), security);
  const condition = notReady(security.problem.reason, security.problem.message);
  const conditions = [condition, { ...condition, type: SECURED }];
  return { ...deferred(observed.owner, condition, RETRY_MS), conditions, isBehind: observed.owned().length > 0 };
}

async function reconcileChildren(ref: Ref, context: ReconcileContext): Promise<ReconcileResult | undefined> {
  const owner = await context.api.get(Seaweeds, ref);
  if (!owner || owner.metadata.deletionTimestamp) return undefined;
  const key = { name: ref.name, namespace: ref.namespace ?? '' };
  try {
    const evidence = await context.watches.operator.find(context.api);
    if (evidence) return deferred(owner, unmanagedCondition(evidence), POLL_MS);
    // Validate before observing, because an invalid name may not be usable in a label selector.
    const first = validateSpec(key, owner.spec);
    if (first.is === 'refused') return refused(owner, first);
    const observed = await observe(context.api, ref);
    if (!observed) return undefined;
    if (observed.related.hasMonitors) context.watches.watchKind(ServiceMonitors);
    const latest = validateSpec(key, observed.owner.spec);
    if (latest.is === 'refused') return refused(observed.owner, latest);
    for (const name of secretsReadBy(latest.seaweed.spec)) context.watchSecret({ name, namespace: key.namespace });
    const inputs = await inputsOf(context.api, latest.seaweed, observed);
    return await deploySecured({ ...latest.seaweed, inputs }, observed, context);
  } catch (error) {
    const blocker = error instanceof TooManyReplicas ? error.message : refusalIn(error);
    return deferred(owner, notReady('Blocked', blocker), RETRY_MS);
  }
}

/** Brings one Seaweed's children and status up to date. */
export async function reconcile(ref: Ref, context: ReconcileContext): Promise<Outcome> {
  const result = await reconcileChildren(ref, context);
  if (!result) return revisit(RESYNC_MS);
  await updateStatus(result, context.api, context.warnings);
  return result.outcome;
}
