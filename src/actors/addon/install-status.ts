import { Charts } from '../../resources/chart.js';
import { conditionOf, isTrue, type Verdict, withVerdicts } from '../../resources/conditions.js';
import { ADDON_GROUP, type ConfigReference, type Install } from '../../resources/ocm/addon.js';
import { DeploymentConfigs, Templates } from '../../resources/ocm/configs.js';
import { configKeyOf, hashedOf, isChart, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { type Dialect, formsOf } from '../common/hub.js';
import { isSame } from '../common/status.js';
import { HELD, isRevisionHeld } from '../removal/held-revision.js';
import type { DeliveryState } from './messages.js';
import type { Turn } from './plan.js';
import {
  APPLIED,
  AVAILABLE,
  CONFIGURED,
  givenTo,
  hasSucceeded,
  PROGRESSING,
  UNHEALTHY,
  UNVERIFIED,
} from './progress.js';
import { carries, type WorkOutline } from './work-outline.js';

export const REMOVING = 'Removing';
export const HOSTED = 'Unmanaged';
const SUPPORTED = [DeploymentConfigs, Templates].map(({ plural }) => ({ group: ADDON_GROUP, resource: plural }));

/** What is known of the configs that the install has been given, on its cluster. */
export type Evidence =
  | { readonly from: 'member'; readonly state: DeliveryState | undefined }
  | {
      readonly from: 'works';
      readonly works: readonly WorkOutline[];
      readonly problem: string | undefined;
      readonly pending?: string | undefined;
      readonly held?: string | undefined;
    };

export interface InstallFacts {
  readonly turn: Turn | undefined;
  /** Whether Troupe renders it, as opposed to a manager of the add-on's own. */
  readonly templated: boolean;
  readonly offline: boolean;
  readonly evidence: Evidence;
  readonly removing: Pick<Verdict, 'reason' | 'message'> | undefined;
  readonly dialect: Dialect;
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
const ALL_APPLIED = verdict(APPLIED, 'True', 'AddonManifestApplied', 'Every manifest is applied');

export function starts(install: Install, turn: Turn | undefined): turn is Turn {
  return turn !== undefined && turn.wait === undefined && turn.fingerprint !== givenTo(install);
}

function referencesFor(
  wanted: readonly Pinned[],
  live: readonly ConfigReference[],
  dialect: Dialect,
): ConfigReference[] {
  return wanted.map((config) => ({
    ...live.find((reference) => pinnedIn([reference]).map(configKeyOf).includes(configKeyOf(config))),
    group: config.group,
    resource: config.resource,
    desiredConfig: hashedOf(config),
    ...(formsOf(dialect, 'installs').alpha && {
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

function fromMember(state: DeliveryState | undefined, install: Install): Verdict[] {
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
        verdict(APPLIED, 'False', 'Waiting', state.message),
        ...unchanged(state.message),
        progressing(state.message),
      ];
    default:
      return [];
  }
}

function availabilityOf(works: readonly WorkOutline[]): Verdict[] {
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

function fromWorks(
  { works, problem, pending, held }: Extract<Evidence, { from: 'works' }>,
  install: Install,
  templated: boolean,
): Verdict[] {
  if (problem) return [verdict(APPLIED, 'False', 'ManifestWorkApplyFailed', problem), failed(problem)];
  if (held) return fromMember({ is: 'held', message: held }, install);
  if (pending) return fromMember({ is: 'waiting', message: pending }, install);
  const configs = pinnedIn(install.status?.configReferences);
  const areCurrent = works.length > 0 && works.every((work) => carries(work, configs));
  const refusal = works.find(({ applied }) => applied?.status === 'False')?.applied;
  const areApplied = areCurrent && works.every(({ applied }) => applied?.status === 'True');

  const own = refusal
    ? [verdict(APPLIED, 'False', 'AddonManifestAppliedFailed', refusal.message)]
    : areApplied
      ? [ALL_APPLIED]
      : [];
  const observed = templated ? [...own, ...availabilityOf(works)] : [];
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

/** Charts are listed only where one is named, so that the installs of templates stay as they have been. */
function supportedBy({ spec, status }: Install): typeof SUPPORTED {
  const namesChart = [...(spec.configs ?? []), ...(status?.configReferences ?? [])].some(isChart);
  return namesChart ? [...SUPPORTED, { group: Charts.group, resource: Charts.plural }] : SUPPORTED;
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
          'ConfigurationUnsupported',
          `spec.configs: this add-on takes no ${config.resource}.${config.group ?? ''}`,
        ),
      ]
    : [];
}

function configured(install: Install, turn: Turn | undefined): Verdict[] {
  if (!turn) return [];
  return turn.wait === undefined
    ? [verdict(CONFIGURED, 'True', 'ConfigurationsConfigured', 'It has the configs that are wanted')]
    : [
        verdict(
          CONFIGURED,
          'False',
          'ConfigurationsNotConfigured',
          `It ${install.status?.configReferences?.length ? 'keeps its configs' : 'has no configs yet'}, because ${turn.wait}`,
        ),
      ];
}

/** The install as it is once it has been given the configs of its turn. */
export function withTurn(install: Install, { turn, dialect }: Pick<InstallFacts, 'turn' | 'dialect'>): Install {
  if (!starts(install, turn)) return install;
  return {
    ...install,
    status: {
      ...install.status,
      configReferences: referencesFor(turn.wanted, install.status?.configReferences ?? [], dialect),
    },
  };
}

/** The status fields that Troupe owns. Conditions that others wrote are kept. */
export function installStatusOf(live: Install, facts: InstallFacts): Status {
  const { turn, templated, evidence, removing, now } = facts;
  const isStarting = starts(live, turn);
  const owned = templated
    ? { supportedConfigs: supportedBy(withTurn(live, facts)), healthCheck: { mode: 'Customized' } }
    : {};
  const install: Install = { ...live, status: { ...withTurn(live, facts).status, ...owned } };

  const observed =
    evidence.from === 'member'
      ? fromMember(facts.offline ? undefined : evidence.state, install)
      : fromWorks(evidence, install, templated);
  // Once applied, a revision stays completed. Later trouble shows in `Available`.
  const isPast = !isStarting && hasSucceeded(live) && conditionOf(live, PROGRESSING)?.reason === COMPLETED.reason;
  const verdicts = new Map(
    [
      ...configured(install, turn),
      ...(isStarting ? [progressing('Its configs are on their way')] : []),
      ...observed.filter(({ type }) => !(isPast && type === PROGRESSING)),
      ...unsupported(install),
      ...(facts.offline && templated
        ? [verdict(AVAILABLE, 'Unknown', 'ClusterOffline', 'The cluster is offline')]
        : []),
      ...(removing ? [{ type: REMOVING, status: 'True' as const, ...removing }] : []),
    ].map((each) => [each.type, each]),
  );

  // Deadlines count from `Configured` and soaks from `Progressing`, so both get a new time when they begin anew.
  const completes = verdicts.get(PROGRESSING) === COMPLETED && !isPast;
  const restarted = [
    ...(isStarting ? [CONFIGURED] : []),
    ...(completes ? [PROGRESSING] : []),
    ...(removing ? [] : [REMOVING]),
    ...(isRevisionHeld(live) && (isStarting || (evidence.from === 'works' && !evidence.held)) ? [APPLIED] : []),
    HOSTED,
  ];
  const kept = live.status?.conditions?.filter(({ type }) => !restarted.includes(type));
  // OCM's controllers word these differently, and rewriting their words would change nothing.
  const isRewording = ({ type, status }: Verdict): boolean =>
    evidence.from === 'works' &&
    !evidence.pending &&
    !evidence.held &&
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
