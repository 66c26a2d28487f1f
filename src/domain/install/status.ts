import { isSame } from '../../resources/compare.js';
import { conditionOf, isTrue, type Verdict, withVerdicts } from '../../resources/conditions.js';
import { type AddonApi, formsOf } from '../../resources/ocm/addon-api.js';
import type { ConfigReference, Install } from '../../resources/ocm/addon.js';
import { DeploymentConfigs, Templates } from '../../resources/ocm/configs.js';
import { configKeyOf, hashedOf, type Pinned, pinnedIn, sourceKindOf } from '../../resources/ocm/references.js';
import { isUnrenderable, waitingMessage } from '../reasons.js';
import { HELD, isRevisionHeld } from '../removal/held-revision.js';
import type { Assignment } from '../rollout/plan.js';
import type { DeliveryState } from './delivery-state.js';
import {
  APPLIED,
  assignedFingerprintOf,
  AVAILABLE,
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
export interface Evidence {
  /** What its delivery last reported for them. */
  readonly state: DeliveryState | undefined;
  /** Present if it is judged by ManifestWorks, whether Troupe's or those of the add-on's own manager. */
  readonly works?: readonly WorkSummary[] | undefined;
}

export interface InstallFacts {
  readonly assignment: Assignment | undefined;
  /** Whether Troupe renders it, as opposed to a manager of the add-on's own. */
  readonly isRendered: boolean;
  readonly offline: boolean;
  readonly evidence: Evidence;
  readonly removing: Pick<Verdict, 'reason' | 'message'> | undefined;
  readonly addonApi: AddonApi;
  readonly now: Date;
}

type Status = NonNullable<Install['status']>;

const verdict = (type: string, status: Verdict['status'], reason: string, message: string): Verdict => ({
  type,
  status,
  reason,
  message,
});
const progressing = (message: string): Verdict => verdict(PROGRESSING, 'True', 'Progressing', message);
const failed = (message: string): Verdict => verdict(PROGRESSING, 'False', 'Failed', message);
const COMPLETED = verdict(PROGRESSING, 'False', 'Completed', 'Its configs are applied');
const ON_THEIR_WAY = 'Its configs are on their way';
const ALL_APPLIED = verdict(APPLIED, 'True', 'AddonManifestApplied', 'Every manifest is applied');

export function starts(install: Install, assignment: Assignment | undefined): assignment is Assignment {
  return (
    assignment !== undefined &&
    assignment.wait === undefined &&
    assignment.fingerprint !== assignedFingerprintOf(install)
  );
}

function referencesFor(
  wanted: readonly Pinned[],
  live: readonly ConfigReference[],
  addonApi: AddonApi,
): ConfigReference[] {
  return wanted.map((config) => ({
    ...live.find((reference) => pinnedIn([reference]).map(configKeyOf).includes(configKeyOf(config))),
    group: config.group,
    resource: config.resource,
    desiredConfig: hashedOf(config),
    ...(formsOf(addonApi, 'installs').alpha && {
      name: config.name,
      namespace: config.namespace || undefined,
    }),
  }));
}

function allApplied(ignored: readonly string[] | undefined): Verdict {
  if (!ignored) return ALL_APPLIED;
  const note = `On a pushed cluster these fields of agentSpec have no effect: ${ignored.join(', ')}`;
  return { ...ALL_APPLIED, message: `${ALL_APPLIED.message}. ${note}` };
}

function fromDelivery(state: DeliveryState | undefined, install: Install): Verdict[] {
  // What was running is still there, so its availability stands.
  const unchanged = (message: string): Verdict[] =>
    isTrue(install, AVAILABLE) ? [] : [verdict(AVAILABLE, 'False', 'NotApplied', message)];
  switch (state?.is) {
    case 'applied':
      if (state.health === 'healthy') {
        return [allApplied(state.ignored), verdict(AVAILABLE, 'True', 'Healthy', state.message), COMPLETED];
      }
      return [
        allApplied(state.ignored),
        verdict(AVAILABLE, 'False', UNHEALTHY, state.message),
        (state.health === 'failed' ? failed : progressing)(state.message),
      ];
    case 'refused': {
      const reason = state.reason === 'Conflict' ? 'Conflict' : 'AddonManifestAppliedFailed';
      const availability = state.unverified
        ? [verdict(AVAILABLE, 'Unknown', UNVERIFIED, state.unverified)]
        : unchanged(state.message);
      return [verdict(APPLIED, 'False', reason, state.message), ...availability, failed(state.message)];
    }
    case 'held':
      return [
        verdict(APPLIED, 'False', HELD, state.message),
        ...unchanged(state.message),
        progressing(`Its revision waits for an approval, because ${state.message}`),
      ];
    case 'waiting':
      return [
        verdict(APPLIED, 'False', WAITING, state.message),
        ...unchanged(state.message),
        progressing(state.message),
      ];
    default:
      return [];
  }
}

function availabilityFrom(works: readonly WorkSummary[]): Verdict[] {
  if (
    works.some(({ available }) => available?.status === 'False') ||
    works.some(({ workloads }) => workloads === 'unready')
  ) {
    return [
      verdict(
        AVAILABLE,
        'False',
        'ProbeUnavailable',
        'The agent reports a workload or an object that is not available',
      ),
    ];
  }
  if (works.length === 0 || works.some(({ available }) => available?.status !== 'True')) return [];
  return works.every(({ workloads }) => workloads === 'ready')
    ? [verdict(AVAILABLE, 'True', 'ProbeAvailable', 'The agent reports every workload as available')]
    : [verdict(AVAILABLE, 'Unknown', 'NoProbeResult', 'The agent has not reported on every workload')];
}

function fromWorks({ works = [], state }: Evidence, install: Install, isRendered: boolean): Verdict[] {
  if (state?.is === 'refused') {
    return [verdict(APPLIED, 'False', 'ManifestWorkApplyFailed', state.message), failed(state.message)];
  }
  if (state?.is === 'held' || state?.is === 'waiting') return fromDelivery(state, install);
  const configs = pinnedIn(install.status?.configReferences);
  const areCurrent = works.length > 0 && works.every((work) => carries(work, configs));
  const refusal = works.find((work) => work.applied?.status === 'False' && carries(work, configs))?.applied;
  const areApplied = areCurrent && works.every(({ applied }) => applied?.status === 'True');

  const own = refusal
    ? [verdict(APPLIED, 'False', 'AddonManifestAppliedFailed', refusal.message)]
    : areApplied
      ? [ALL_APPLIED]
      : [];
  const observed = isRendered ? [...own, ...availabilityFrom(works)] : [];
  if (!conditionOf(install, APPLIED) && !observed.some(({ type }) => type === APPLIED)) {
    return [
      ...observed,
      verdict(PROGRESSING, 'False', 'WaitingForManifestApplied', 'No ManifestWork has been applied yet'),
    ];
  }
  const isDone = areApplied && works.every(({ available }) => available?.status === 'True');
  return [
    ...observed,
    isDone ? COMPLETED : progressing('Its ManifestWorks are not yet applied and available with these configs'),
  ];
}

/** Other sources are listed only where one is named, so that the installs of templates stay as OCM writes them. */
function supportedBy({ spec, status }: Install): Status['supportedConfigs'] {
  const named = [...(spec.configs ?? []), ...(status?.configReferences ?? [])].flatMap(
    (config) => sourceKindOf(config) ?? [],
  );
  return [...new Set([DeploymentConfigs, Templates, ...named])].map(({ group, plural }) => ({
    group,
    resource: plural,
  }));
}

function unsupported({ spec, status }: Install): Verdict[] {
  const config = spec.configs?.find(
    ({ group = '', resource }) =>
      !status?.supportedConfigs?.some((kind) => (kind.group ?? '') === group && kind.resource === resource),
  );
  return config
    ? [
        verdict(
          PROGRESSING,
          'False',
          UNSUPPORTED,
          `spec.configs: this add-on takes no ${config.resource}.${config.group ?? ''}`,
        ),
      ]
    : [];
}

function configured(install: Install, assignment: Assignment | undefined): Verdict[] {
  if (!assignment) return [];
  const { wait } = assignment;
  if (!wait) return [verdict(CONFIGURED, 'True', 'ConfigurationsConfigured', 'It has the configs that are wanted')];
  const reason = isUnrenderable(wait) ? UNRENDERABLE : 'ConfigurationsNotConfigured';
  return [
    verdict(CONFIGURED, 'False', reason, waitingMessage(wait, Boolean(install.status?.configReferences?.length))),
  ];
}

/** The install as it is once it has been given the configs of its assignment. */
export function withAssignment(
  install: Install,
  { assignment, addonApi }: Pick<InstallFacts, 'assignment' | 'addonApi'>,
): Install {
  if (!starts(install, assignment)) return install;
  return {
    ...install,
    status: {
      ...install.status,
      configReferences: referencesFor(assignment.wanted, install.status?.configReferences ?? [], addonApi),
    },
  };
}

/** The status fields that Troupe owns. Conditions that others wrote are kept. */
export function installStatusOf(live: Install, facts: InstallFacts): Status {
  const { assignment, isRendered, evidence, removing, now } = facts;
  const isStarting = starts(live, assignment);
  const owned = isRendered
    ? { supportedConfigs: supportedBy(withAssignment(live, facts)), healthCheck: { mode: 'Customized' } }
    : {};
  const install: Install = { ...live, status: { ...withAssignment(live, facts).status, ...owned } };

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
      ...(facts.offline && isRendered
        ? [verdict(AVAILABLE, 'Unknown', CLUSTER_OFFLINE, 'The cluster is offline')]
        : []),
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
  const references = install.status?.configReferences?.map((reference) =>
    completes ? { ...reference, lastAppliedConfig: reference.desiredConfig } : reference,
  );
  return {
    ...owned,
    ...(!isSame(references, live.status?.configReferences) && { configReferences: references }),
    conditions: withVerdicts(
      kept,
      [...verdicts.values()].filter((each) => !isRewording(each)),
      now,
    ),
  };
}
