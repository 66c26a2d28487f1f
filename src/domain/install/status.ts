import { isSame } from '../../resources/compare.js';
import { conditionOf, isTrue, type Verdict, withVerdicts } from '../../resources/conditions.js';
import { type AddonApi, formsOf } from '../../resources/ocm/addon-api.js';
import type { Install } from '../../resources/ocm/addon.js';
import { DeploymentConfigs, Templates } from '../../resources/ocm/configs.js';
import { hashedOf, pinnedIn, refersTo, SOURCE_KINDS } from '../../resources/ocm/references.js';
import { referenceFor } from '../addon/configs.js';
import { isUnrenderable, waitingMessage } from '../reasons.js';
import { HELD, isRevisionHeld } from '../removal/held-revision.js';
import type { Assignment } from '../rollout/assignments.js';
import type { DeliveryState } from './delivery-state.js';
import {
  APPLIED,
  assignedFingerprintOf,
  AVAILABLE,
  AWAITS_WORKS,
  CLUSTER_OFFLINE,
  CONFIGURED,
  hasSucceeded,
  PROGRESSING,
  UNHEALTHY,
  UNRENDERABLE,
  UNSUPPORTED,
  UNVERIFIED,
  WAITING,
} from './progress.js';
import { carries, type WorkSummary } from './works.js';

export const REMOVING = 'Removing';
export const HOSTED = 'Unmanaged';

/** What is known of the configs that the install has been given, on its cluster. */
export interface DeliveryObservation {
  /** What its delivery last reported for them. */
  readonly state: DeliveryState | undefined;
  /** Present if it is judged by ManifestWorks, whether Troupe's or those of the add-on's own manager. */
  readonly works?: readonly WorkSummary[] | undefined;
}

export interface InstallStatusInput {
  readonly assignment: Assignment | undefined;
  /** Whether Troupe renders it, as opposed to a manager of the add-on's own. */
  readonly isRendered: boolean;
  readonly offline: boolean;
  readonly evidence: DeliveryObservation;
  readonly removing: Pick<Verdict, 'reason' | 'message'> | undefined;
  readonly addonApi: AddonApi;
  readonly now: Date;
}

type Status = NonNullable<Install['status']>;

export const verdict = (type: string, status: Verdict['status'], reason: string, message: string): Verdict => ({
  type,
  status,
  reason,
  message,
});
const progressing = (message: string): Verdict => verdict(PROGRESSING, 'True', 'Progressing', message);
const failed = (message: string): Verdict => verdict(PROGRESSING, 'False', 'Failed', message);
const COMPLETED = verdict(PROGRESSING, 'False', 'Completed', 'Its configs are applied');
const NO_WORK_APPLIED = verdict(PROGRESSING, 'False', AWAITS_WORKS, 'No ManifestWork has been applied yet');
const WORKS_PENDING = progressing('Its ManifestWorks are not yet applied and available with these configs');
const OFFLINE = verdict(AVAILABLE, 'Unknown', CLUSTER_OFFLINE, 'The cluster is offline');
const ON_THEIR_WAY = 'Its configs are on their way';
const ALL_APPLIED = verdict(APPLIED, 'True', 'AddonManifestApplied', 'Every manifest is applied');

export function starts(install: Install, assignment: Assignment | undefined): assignment is Assignment {
  return assignment !== undefined && !assignment.wait && assignment.fingerprint !== assignedFingerprintOf(install);
}

function allApplied(ignored: readonly string[] | undefined): Verdict {
  if (!ignored) return ALL_APPLIED;
  const note = `On a pushed cluster these fields of agentSpec have no effect: ${ignored.join(', ')}`;
  return { ...ALL_APPLIED, message: `${ALL_APPLIED.message}. ${note}` };
}

function fromDelivery(state: DeliveryState | undefined, install: Install): Verdict[] {
  if (!state || state.is === 'written' || state.is === 'withdrawn') return [];
  const { message } = state;
  if (state.is === 'applied') {
    const applied = allApplied(state.ignored);
    if (state.health === 'healthy') return [applied, verdict(AVAILABLE, 'True', 'Healthy', message), COMPLETED];
    const progress = state.health === 'failed' ? failed(message) : progressing(message);
    return [applied, verdict(AVAILABLE, 'False', UNHEALTHY, message), progress];
  }
  // What was running is still there, so its availability stands.
  const unchanged = isTrue(install, AVAILABLE) ? [] : [verdict(AVAILABLE, 'False', 'NotApplied', message)];
  const notApplied = (reason: string): Verdict => verdict(APPLIED, 'False', reason, message);
  switch (state.is) {
    case 'refused': {
      const reason = state.reason === 'Conflict' ? 'Conflict' : 'AddonManifestAppliedFailed';
      const availability = state.unverified ? [verdict(AVAILABLE, 'Unknown', UNVERIFIED, state.unverified)] : unchanged;
      return [notApplied(reason), ...availability, failed(message)];
    }
    case 'held':
      return [notApplied(HELD), ...unchanged, progressing(`Its revision waits for an approval, because ${message}`)];
    case 'waiting':
      return [notApplied(WAITING), ...unchanged, progressing(message)];
  }
}

function availabilityFrom(works: readonly WorkSummary[]): Verdict[] {
  if (works.some(({ available, workloads }) => available?.status === 'False' || workloads === 'unready')) {
    const message = 'The agent reports a workload or an object that is not available';
    return [verdict(AVAILABLE, 'False', 'ProbeUnavailable', message)];
  }
  if (works.length === 0 || works.some(({ available }) => available?.status !== 'True')) return [];
  return works.every(({ workloads }) => workloads === 'ready')
    ? [verdict(AVAILABLE, 'True', 'ProbeAvailable', 'The agent reports every workload as available')]
    : [verdict(AVAILABLE, 'Unknown', 'NoProbeResult', 'The agent has not reported on every workload')];
}

function fromWorks({ works = [], state }: DeliveryObservation, install: Install, isRendered: boolean): Verdict[] {
  if (state?.is === 'refused') {
    return [verdict(APPLIED, 'False', 'ManifestWorkApplyFailed', state.message), failed(state.message)];
  }
  if (state?.is === 'held' || state?.is === 'waiting') return fromDelivery(state, install);
  const configs = pinnedIn(install.status?.configReferences);
  const areCurrent = works.length > 0 && works.every((work) => carries(work, configs));
  const refusal = works.find((work) => work.applied?.status === 'False' && carries(work, configs))?.applied;
  const areApplied = areCurrent && works.every(({ applied }) => applied?.status === 'True');

  const own = refusal ? verdict(APPLIED, 'False', 'AddonManifestAppliedFailed', refusal.message) : ALL_APPLIED;
  const observed = isRendered ? [...(refusal || areApplied ? [own] : []), ...availabilityFrom(works)] : [];
  if (!conditionOf(install, APPLIED) && !observed.includes(own)) return [...observed, NO_WORK_APPLIED];
  const isDone = areApplied && works.every(({ available }) => available?.status === 'True');
  return [...observed, isDone ? COMPLETED : WORKS_PENDING];
}

/** Other sources are listed only where one is named, so that the installs of templates stay as OCM writes them. */
function supportedBy({ spec, status }: Install): Status['supportedConfigs'] {
  const configs = [...(spec.configs ?? []), ...(status?.configReferences ?? [])];
  const named = SOURCE_KINDS.filter((kind) => kind === Templates || configs.some((config) => refersTo(config, kind)));
  return [DeploymentConfigs, ...named].map(({ group, plural }) => ({ group, resource: plural }));
}

function unsupported({ spec, status }: Install): Verdict[] {
  const config = spec.configs?.find(
    ({ group = '', resource }) =>
      !status?.supportedConfigs?.some((kind) => (kind.group ?? '') === group && kind.resource === resource),
  );
  if (!config) return [];
  const message = `spec.configs: this add-on takes no ${config.resource}.${config.group ?? ''}`;
  return [verdict(PROGRESSING, 'False', UNSUPPORTED, message)];
}

function configured(install: Install, assignment: Assignment | undefined): Verdict[] {
  if (!assignment) return [];
  const { wait } = assignment;
  if (!wait) return [verdict(CONFIGURED, 'True', 'ConfigurationsConfigured', 'It has the configs that are wanted')];
  const reason = isUnrenderable(wait) ? UNRENDERABLE : 'ConfigurationsNotConfigured';
  const hasConfigs = Boolean(install.status?.configReferences?.length);
  return [verdict(CONFIGURED, 'False', reason, waitingMessage(wait, hasConfigs))];
}

/** The install as it is once it has been given the configs of its assignment. */
export function withAssignment(install: Install, facts: Pick<InstallStatusInput, 'assignment' | 'addonApi'>): Install {
  if (!starts(install, facts.assignment)) return install;
  const { alpha } = formsOf(facts.addonApi, 'installs');
  const configReferences = facts.assignment.wanted.map((config) => ({
    ...referenceFor(config, install.status?.configReferences),
    group: config.group,
    resource: config.resource,
    desiredConfig: hashedOf(config),
    ...(alpha && { name: config.name, namespace: config.namespace || undefined }),
  }));
  return { ...install, status: { ...install.status, configReferences } };
}

/** The status fields that Troupe owns. Conditions that others wrote are kept. */
export function installStatusOf(live: Install, facts: InstallStatusInput): Status {
  const { assignment, isRendered, evidence, removing, now } = facts;
  const isStarting = starts(live, assignment);
  const assigned = withAssignment(live, facts);
  const owned = isRendered ? { supportedConfigs: supportedBy(assigned), healthCheck: { mode: 'Customized' } } : {};
  const install: Install = { ...live, status: { ...assigned.status, ...owned } };

  const observed = evidence.works
    ? fromWorks(evidence, install, isRendered)
    : fromDelivery(facts.offline ? undefined : evidence.state, install);
  // Once applied, a revision stays completed. A later failure shows in `ManifestApplied` or `Available`.
  const hadCompleted = !isStarting && hasSucceeded(live) && conditionOf(live, PROGRESSING)?.reason === COMPLETED.reason;
  // A refusal or a hold was about the configs that it had before.
  const isRetrying = isStarting && isRendered && conditionOf(live, APPLIED)?.status === 'False';
  const verdicts = new Map(
    [
      ...configured(install, assignment),
      ...(isStarting ? [progressing(ON_THEIR_WAY)] : []),
      ...(isRetrying ? [verdict(APPLIED, 'False', WAITING, ON_THEIR_WAY)] : []),
      ...observed.filter(({ type }) => !(hadCompleted && type === PROGRESSING)),
      ...unsupported(install),
      ...(facts.offline && isRendered ? [OFFLINE] : []),
      ...(removing ? [{ type: REMOVING, status: 'True' as const, ...removing }] : []),
    ].map((each) => [each.type, each]),
  );

  // Deadlines count from `Configured` and soaks from `Progressing`, so both get a new time when they begin anew.
  const completes = verdicts.get(PROGRESSING) === COMPLETED && !hadCompleted;
  const restarted = [
    ...(isStarting ? [CONFIGURED] : []),
    ...(completes ? [PROGRESSING] : []),
    ...(removing ? [] : [REMOVING]),
    ...(isRevisionHeld(live) && evidence.works && evidence.state?.is !== 'held' ? [APPLIED] : []),
    HOSTED,
  ];
  const kept = live.status?.conditions?.filter(({ type }) => !restarted.includes(type));
  // OCM's controllers word these differently, and rewriting their words would change nothing.
  const isRewording = ({ type, status }: Verdict): boolean =>
    evidence.works !== undefined &&
    evidence.state?.is !== 'waiting' &&
    evidence.state?.is !== 'held' &&
    status !== 'False' &&
    type !== REMOVING &&
    (kept?.some((each) => each.type === type && each.status === status) ?? false);
  const changed = [...verdicts.values()].filter((each) => !isRewording(each));
  const references = install.status?.configReferences?.map((reference) =>
    completes ? { ...reference, lastAppliedConfig: reference.desiredConfig } : reference,
  );
  return {
    ...owned,
    ...(!isSame(references, live.status?.configReferences) && { configReferences: references }),
    conditions: withVerdicts(kept, changed, now),
  };
}
