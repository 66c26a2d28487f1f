import { type Verdict, withVerdicts } from '../../resources/conditions.js';
import { HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf, keyOf, refOf } from '../../resources/meta.js';
import type { Addon, Progression } from '../../resources/ocm/addon.js';
import { configKeyOf, hashedOf, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import type { Dialect } from '../shared/hub.js';
import { examples } from '../shared/status.js';
import { MANUAL, type Plan, type Rollout } from './plan.js';
import { PROGRESSING } from './progress.js';
import type { Standing } from './rollout.js';
import type { Selection } from './selection.js';
import { isPaused } from './spec.js';

const STALLED = 'Stalled';

/** Something that keeps the add-on from being ready, and that waiting will not mend. */
export interface Trouble {
  readonly reason: string;
  readonly message: string;
}

export interface Overview {
  readonly plan: Plan;
  readonly selection: Selection;
  /** The selected clusters on which the add-on is not available. */
  readonly unavailable: readonly string[];
  /** What went wrong outside the rollouts, such as a refused write. */
  readonly trouble: Trouble | undefined;
  readonly failureOn: (cluster: string) => string | undefined;
}

function clustersWith({ step }: Rollout, ...standings: Standing[]): string[] {
  return [...step.standings].filter(([, standing]) => standings.includes(standing)).map(([cluster]) => cluster);
}

/** Zero of zero is not complete. */
function isComplete(rollout: Rollout): boolean {
  const { size } = rollout.step.standings;
  return size > 0 && !rollout.rejected && clustersWith(rollout, 'done').length === size;
}

export function troubleOf(rollout: Rollout, { selection, failureOn }: Overview): Trouble | undefined {
  const { placement, problem, rejected, step } = rollout;
  if (problem) return { reason: 'Invalid', message: problem };
  if (rejected)
    return {
      reason: 'RolledBack',
      message: `Rolled back to the last good revision, because ${rejected}. It is not tried again until the spec changes`,
    };
  if (selection.missing.includes(placement))
    return { reason: 'PlacementMissing', message: `The Placement ${placement} does not exist` };
  if (!step.halt) return undefined;
  const [first] = clustersWith(rollout, 'failed', 'timed-out').sort();
  const cause = first !== undefined && failureOn(first);
  return {
    reason: step.halt.reason,
    message: `Halted, because ${step.halt.message}${cause ? `. On ${first}: ${cause}` : ''}`,
  };
}

function progressOf(rollout: Rollout): Verdict {
  const count = (...standings: Standing[]): number => clustersWith(rollout, ...standings).length;
  if (rollout.rejected) {
    const message = `${count('done')} of ${rollout.step.standings.size} clusters are on the last good revision`;
    return { type: PROGRESSING, status: 'False', reason: 'RolledBack', message };
  }
  // Other programs parse this message, so it has OCM's form.
  const tally = `selected clusters ${rollout.selected}. configured addons ${count('starting', 'progressing', 'soaking', 'done')}/${rollout.step.standings.size}`;
  const failures = `${count('failed')} failed ${count('timed-out')} timeout.`;
  return isComplete(rollout)
    ? {
        type: PROGRESSING,
        status: 'False',
        reason: 'Completed',
        message: `${tally} completed with no errors, ${failures}`,
      }
    : { type: PROGRESSING, status: 'True', reason: 'Progressing', message: `${tally} progressing..., ${failures}` };
}

const referenceTo = (
  config: Pinned,
): { group: string; resource: string; desiredConfig: ReturnType<typeof hashedOf> } => ({
  group: config.group,
  resource: config.resource,
  desiredConfig: hashedOf(config),
});

function progressionOf(rollout: Rollout, live: Progression | undefined, overview: Overview, now: Date): Progression {
  const { namespace = '', name } = refOf(rollout.placement);
  const configReferences = rollout.configs.map((config) => {
    const before = live?.configReferences?.find((reference) =>
      pinnedIn([reference]).map(configKeyOf).includes(configKeyOf(config)),
    );
    const reached = isComplete(rollout) && {
      lastAppliedConfig: hashedOf(config),
      lastKnownGoodConfig: hashedOf(config),
    };
    return { ...before, ...referenceTo(config), ...reached };
  });
  const offline = rollout.offline.length > 0 && {
    reason: 'Offline',
    message: `${rollout.offline.length} offline: ${examples(rollout.offline)}`,
  };
  const trouble = troubleOf(rollout, overview) ?? (!isComplete(rollout) && offline);
  const verdicts: Verdict[] = overview.selection.missing.includes(rollout.placement) ? [] : [progressOf(rollout)];
  if (trouble) verdicts.push({ type: STALLED, status: 'True', ...trouble });
  const kept = live?.conditions?.filter(({ type }) => type !== STALLED || trouble);
  return { name, namespace, configReferences, conditions: withVerdicts(kept, verdicts, now) };
}

function whyNotReady(addon: Addon, overview: Overview): Trouble | undefined {
  const { plan, selection, unavailable } = overview;
  const held = annotationOf(addon, HELD_REMOVAL);
  const trouble = overview.trouble ?? plan.rollouts.map((rollout) => troubleOf(rollout, overview)).find(Boolean);
  if (held)
    return {
      reason: 'RemovalHeld',
      message: `A removal is held until troupe.dev/approve-removal is "${held}"${trouble ? `. ${trouble.message}` : ''}`,
    };
  if (trouble) return trouble;
  if (selection.unsettled.length > 0) {
    return {
      reason: 'WaitingForDecisions',
      message: `Nothing is removed while these Placements' decisions are incomplete: ${examples(selection.unsettled)}`,
    };
  }
  const behind = plan.rollouts
    .flatMap((rollout) => clustersWith(rollout, 'waiting', 'starting', 'progressing', 'soaking', 'failed', 'timed-out'))
    .sort();
  if (behind.length > 0) {
    const offline = plan.rollouts.flatMap((rollout) => rollout.offline);
    const reason = isPaused(addon) ? 'Paused' : plan.windowIsClosed ? 'WindowClosed' : 'Progressing';
    return {
      reason,
      message: `${behind.length} of ${plan.turns.size} clusters are not done: ${examples(behind)}${offline.length > 0 ? `. Offline: ${examples(offline)}` : ''}`,
    };
  }
  if (unavailable.length > 0)
    return {
      reason: 'Unavailable',
      message: `Not available on ${unavailable.length} of ${plan.turns.size} clusters: ${examples(unavailable)}`,
    };
  const isManual = plan.rollouts.some(({ placement }) => placement === MANUAL);
  return plan.turns.size === 0 && !isManual ? { reason: 'NoClusters', message: 'No cluster is selected' } : undefined;
}

/** The add-on's status: counts and a few names, whatever the size of the fleet. */
export function addonStatusOf(
  addon: Addon,
  overview: Overview,
  { ownCrds, addons }: Dialect,
  now: Date,
): NonNullable<Addon['status']> {
  const { plan } = overview;
  const defaults = plan.defaults.map(referenceTo);
  const observedGeneration = addon.metadata.generation;
  const unready = whyNotReady(addon, overview);
  const ready: Verdict = unready
    ? { type: 'Ready', status: 'False', ...unready, observedGeneration }
    : {
        type: 'Ready',
        status: 'True',
        reason: 'Completed',
        message: `Up to date on ${plan.turns.size} clusters`,
        observedGeneration,
      };
  return {
    installProgressions: plan.rollouts
      .filter(({ placement }) => placement !== MANUAL)
      .map((rollout) =>
        progressionOf(
          rollout,
          addon.status?.installProgressions?.find((each) => keyOf(each) === rollout.placement),
          overview,
          now,
        ),
      ),
    ...((ownCrds || addons.version !== 'v1alpha1') && { defaultConfigReferences: defaults }),
    ...((ownCrds || addons.version === 'v1alpha1') && { defaultconfigReferences: defaults }),
    ...(ownCrds && { observedGeneration, conditions: withVerdicts(addon.status?.conditions, [ready], now) }),
  };
}
