import { selectionNoteOf } from '../../domain/addon/selection-note.js';
import { isPaused, placementsOf } from '../../domain/addon/spec.js';
import { APPLIED, AVAILABLE, CONFIGURED, isOffline, PROGRESSING, progressOf } from '../../domain/install/progress.js';
import { REMOVING } from '../../domain/install/status.js';
import { HELD } from '../../domain/removal/held-revision.js';
import { rolloutRecordsOf } from '../../domain/rollout/record.js';
import { compileStrategy } from '../../domain/rollout/strategy.js';
import { conditionOf } from '../../resources/conditions.js';
import { hashOf } from '../../resources/hash.js';
import { DEPENDS_ON, HELD_REMOVAL, KEEP_ON_REMOVAL, ROLLBACK, WINDOW } from '../../resources/marks.js';
import { annotationOf, isDeleting, keyOf, type Stored } from '../../resources/meta.js';
import type { Addon, Install, Progression } from '../../resources/ocm/addon.js';
import { CLUSTER_AVAILABLE, type ManagedCluster } from '../../resources/ocm/cluster.js';
import {
  fingerprintOf,
  isClusterValues,
  isDeploymentConfig,
  type Pinned,
  pinnedIn,
} from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import type { AddonColumn, ClusterRow, PlacementCourse, Standing } from './wire.js';

const CONTROLS = [ROLLBACK, WINDOW, DEPENDS_ON, KEEP_ON_REMOVAL];

/** All that is kept of an install, of which there are as many as clusters times add-ons. */
export interface Sighting extends Stored {
  readonly standing: Standing;
  /** Present while a deadline may be running. */
  readonly attempt?: { readonly startedAt: number; readonly placement: string | undefined } | undefined;
}

/** A name for people, and a hash that tells two edits apart. A lone config has the hash that the CLI shows. */
export function versionOf(given: readonly Pinned[]): string {
  // Clusters at one revision of a chart have one version, though each may have values of its own.
  const configs = given.filter((config) => !isClusterValues(config));
  const main = configs.find((config) => !isDeploymentConfig(config)) ?? configs[0];
  if (!main) return '';
  const hash = configs.length === 1 ? main.hash : hashOf(fingerprintOf(configs));
  return `${main.name}@${hash.slice(0, 8) || 'missing'}`;
}

/** The most pressing thing that the install's conditions say. */
function verdictOn(install: Install): Omit<Standing, 'version'> {
  const [removing, configured, applied, progress, available] = [
    REMOVING,
    CONFIGURED,
    APPLIED,
    PROGRESSING,
    AVAILABLE,
  ].map((type) => conditionOf(install, type));
  if (removing?.reason === 'Held') {
    return { state: 'held', why: 'It is to be removed, and stays until that is approved' };
  }
  if (!removing && applied?.reason === HELD) {
    return { state: 'held', why: `Its revision waits for an approval, because ${applied.message}` };
  }
  if (removing || isDeleting(install)) return { state: 'removing', why: removing?.message ?? 'It is being deleted' };

  const isUnderWay = progress?.status === 'True' || progress?.reason === 'WaitingForManifestApplied';
  if (progress?.reason === 'Failed' || progress?.reason === 'ConfigurationUnsupported') {
    return { state: 'failing', why: progress.message };
  }
  // Behind OCM's agent, a refusal leaves the install progressing.
  if (applied?.status === 'False' && applied.reason !== 'Waiting') return { state: 'failing', why: applied.message };
  if (available?.status === 'False' && !isUnderWay) return { state: 'failing', why: available.message };
  if (configured?.status === 'False') return { state: 'waiting', why: configured.message };
  if (available?.reason === 'ClusterOffline') {
    return { state: isUnderWay ? 'waiting' : 'offline', why: available.message };
  }
  if (isUnderWay) return { state: 'updating', why: progress.message };
  if (available?.status === 'True') return { state: 'current', why: available.message };
  return { state: 'unknown', why: available?.message ?? 'Nothing has reported on it yet' };
}

export function sightingOf(install: Install): Sighting {
  const { name, namespace, uid, resourceVersion } = install.metadata;
  const standing = { ...verdictOn(install), version: versionOf(pinnedIn(install.status?.configReferences)) };
  const stage = standing.state === 'updating' ? progressOf(install, Infinity) : undefined;
  return {
    metadata: { name, namespace, uid, resourceVersion },
    standing,
    attempt:
      stage?.is === 'progressing'
        ? { startedAt: stage.startedAt, placement: selectionNoteOf(install)?.placements.at(-1) }
        : undefined,
  };
}

/** An install that has timed out still calls itself progressing: only the rollout knows better. */
export function isOverdue({ attempt }: Sighting, addon: Addon | undefined, now: number): boolean {
  const entry = addon && placementsOf(addon).findLast((each) => keyOf(each) === attempt?.placement);
  if (!attempt || !entry) return false;
  const rollsBack = annotationOf(addon, ROLLBACK) === 'auto';
  const { value } = checked(() =>
    compileStrategy({ written: entry.rolloutStrategy, field: '', placement: undefined, rollsBack }),
  );
  return now > attempt.startedAt + (value?.deadlineMs ?? Infinity);
}

export function timedOut(standing: Standing): Standing {
  return { ...standing, state: 'failing', why: `Past its progress deadline. ${standing.why}` };
}

export function rowOf(cluster: ManagedCluster): ClusterRow {
  const { name, labels = {} } = cluster.metadata;
  const complaint = conditionOf(cluster, CLUSTER_AVAILABLE)?.message || 'It has not answered yet';
  return {
    name,
    labels,
    outage: isOffline(cluster) ? complaint : undefined,
    paused: isPaused(cluster),
    kubernetes: cluster.status?.version?.kubernetes,
  };
}

function courseOf(addon: Addon, progression: Progression): PlacementCourse {
  const name = keyOf(progression);
  return {
    name,
    strategy: placementsOf(addon).findLast((each) => keyOf(each) === name)?.rolloutStrategy?.type ?? 'All',
    wanted: versionOf(pinnedIn(progression.configReferences)),
    lastGood: versionOf(rolloutRecordsOf(addon).get(name)?.good ?? []),
    stalled: conditionOf({ status: progression }, 'Stalled')?.message,
  };
}

/** On someone else's CRDs an add-on has no `Ready` condition, so its Placements' conditions speak for it. */
function summaryOf(addon: Addon): Pick<AddonColumn, 'reason' | 'message'> {
  const all = addon.status?.installProgressions?.flatMap(({ conditions = [] }) => conditions) ?? [];
  const { reason = '', message = '' } =
    conditionOf(addon, 'Ready') ??
    all.find(({ type }) => type === 'Stalled') ??
    all.find(({ status }) => status === 'True') ??
    all[0] ??
    {};
  return { reason, message };
}

export function columnOf(addon: Addon): AddonColumn {
  const annotations = Object.entries(addon.metadata.annotations ?? {});
  return {
    name: addon.metadata.name,
    description: addon.spec.addOnMeta?.description,
    ...summaryOf(addon),
    paused: isPaused(addon),
    held: annotationOf(addon, HELD_REMOVAL) !== undefined,
    placements: addon.status?.installProgressions?.map((each) => courseOf(addon, each)) ?? [],
    controls: Object.fromEntries(annotations.filter(([key]) => CONTROLS.includes(key))),
  };
}
