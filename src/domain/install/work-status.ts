import { conditionOf, type Verdict } from '../../resources/conditions.js';
import type { Install } from '../../resources/ocm/addon.js';
import { pinnedIn } from '../../resources/ocm/references.js';
import type { DeliveryState } from './delivery-state.js';
import { fromDelivery } from './delivery-status.js';
import { APPLIED, AVAILABLE, AWAITS_WORKS, PROGRESSING } from './progress.js';
import { ALL_APPLIED, COMPLETED, failed, progressing, verdict } from './verdicts.js';
import { carries, type WorkSummary } from './works.js';

/** What is known of the configs that the install has been given, on its cluster. */
export interface DeliveryObservation {
  /** What its delivery last reported for them. */
  readonly state: DeliveryState | undefined;
  /** Present if it is judged by ManifestWorks, whether Troupe's or those of the add-on's own manager. */
  readonly works?: readonly WorkSummary[] | undefined;
  /** What its render could not take into account, or null if there is nothing. Absent if that is not known. */
  readonly renderNote?: string | null | undefined;
}

const NO_WORK_APPLIED = verdict(PROGRESSING, 'False', AWAITS_WORKS, 'No ManifestWork has been applied yet');
const WORKS_PENDING = progressing('Its ManifestWorks are not yet applied and available with these configs');

function isUnavailable({ feedback, available, workloads }: WorkSummary): boolean {
  return feedback?.is === 'read'
    ? feedback.problems.length > 0
    : available?.status === 'False' || workloads === 'unready';
}

/** A work that asks for no feedback is done when its objects exist, as in OCM. */
function isDone({ feedback, available }: WorkSummary): boolean {
  return feedback ? feedback.is === 'read' && feedback.problems.length === 0 : available?.status === 'True';
}

function availabilityFrom(works: readonly WorkSummary[]): Verdict[] {
  if (works.some(isUnavailable)) {
    const message = 'The agent reports a workload or an object that is not available';
    return [verdict(AVAILABLE, 'False', 'ProbeUnavailable', message)];
  }
  if (works.length === 0 || !works.every(isDone)) return [];
  return works.every(({ feedback, workloads }) => feedback !== undefined || workloads === 'ready')
    ? [verdict(AVAILABLE, 'True', 'ProbeAvailable', 'The agent reports every workload as available')]
    : [verdict(AVAILABLE, 'Unknown', 'NoProbeResult', 'The agent has not reported on every workload')];
}

/** An install's conditions, from the status of its ManifestWorks. */
export function fromWorks(
  { works = [], state }: DeliveryObservation,
  install: Install,
  isRendered: boolean,
): Verdict[] {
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
  return [...observed, areApplied && works.every(isDone) ? COMPLETED : WORKS_PENDING];
}
