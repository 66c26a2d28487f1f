import type { AddonColumn, InstallCell, PlacementRollout, RolloutDetail } from '../../src/api/console/wire.js';
import { type AddonReason, isFailing, type StateName, STATES } from '../../src/domain/reasons.js';
import { type Appearance, APPEARANCE, appearanceOfReason, AWAITING, PAUSED } from './appearance.js';
import { countsOf, type Installs, type Tally } from './fleet.js';

export interface PlacementProgress extends Tally {
  /** When the last of the soaks that have begun ends. */
  readonly soakEnds: number | undefined;
}

function progressOf(installs: Installs): PlacementProgress {
  const last = [...installs.values()].reduce((latest, { soakEnds = 0 }) => Math.max(latest, soakEnds), 0);
  return { counts: countsOf(installs), total: installs.size, soakEnds: last || undefined };
}

export const NO_PROGRESS = progressOf(new Map());

/** A cluster counts for the Placement that governs it. */
export function progressByPlacement(installs: Installs): ReadonlyMap<string | undefined, PlacementProgress> {
  const groups = new Map<string | undefined, Map<string, InstallCell>>();
  for (const [cluster, cell] of installs) {
    groups.set(cell.placement, (groups.get(cell.placement) ?? new Map<string, InstallCell>()).set(cluster, cell));
  }
  return new Map([...groups].map(([placement, group]) => [placement, progressOf(group)]));
}

export const hasStages = ({ placements }: AddonColumn): boolean => placements.some(({ stage }) => stage);

/** A revision lists the versions of all Placements, so several of them do not say what one Placement gets. */
export function versionOf({ revisions }: RolloutDetail, number: number, placement?: string): string | undefined {
  const { versions = [] } = revisions.find(({ revision }) => revision === number) ?? {};
  return placement !== undefined && versions.length > 1 ? undefined : versions.join(', ');
}

const worstIn = ({ counts }: Tally): StateName | undefined => STATES.find((state) => counts[state] > 0);

/** It is green only if each of its clusters is ready. */
export function appearanceOfPlacement({ stalled, paused, stage }: PlacementRollout, progress: Tally): Appearance {
  const worst = worstIn(progress);
  if (stalled) return appearanceOfReason(stalled.reason);
  if (worst && isFailing(worst)) return APPEARANCE[worst];
  if (stage?.awaited) return AWAITING;
  if (paused) return PAUSED;
  if (stage?.halt) return { ...APPEARANCE.Held, label: 'Halted' };
  if (stage?.wait && (worst ?? 'Ready') === 'Ready') return APPEARANCE.Waiting;
  return worst ? APPEARANCE[worst] : appearanceOfReason('NoClusters');
}

/**
 * The Placement that an undo is for unless the viewer says otherwise: the first that has failed, while another has not. The
 * surest sign counts. A bad image with no deadline is only ever progressing, and an unavailable install may be old news.
 */
export function failedPlacementOf({ placements }: AddonColumn, installs: Installs): string | undefined {
  const progress = progressByPlacement(installs);
  const stalledBy = (...reasons: AddonReason[]): PlacementRollout[] =>
    placements.filter(({ stalled }) => reasons.some((reason) => reason === stalled?.reason));
  const having = (...states: StateName[]): PlacementRollout[] =>
    placements.filter(({ key }) => states.some((state) => progress.get(key)?.counts[state]));
  const failed = [
    stalledBy('TooManyFailures'),
    having('Failed', 'TimedOut'),
    stalledBy('ClusterOffline'),
    having('Progressing'),
    stalledBy('RolledBack', 'Undone'),
    having('Unavailable'),
  ].find(({ length }) => length > 0);
  return failed?.length === placements.length ? undefined : failed?.[0]?.key;
}
