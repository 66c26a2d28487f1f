import { conditionOf } from '../../resources/conditions.js';
import { APPROVED_REVISION } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { revisionOf } from '../../resources/ocm/references.js';
import { APPLIED } from '../addon/progress.js';
import { digestOf, examples } from '../common/status.js';
import { STAGE, stageOf } from '../delivery/stages.js';
import { describe, groupKindOf, type Identity, identityOf, idOf, type Manifest } from '../templates/manifest.js';
import { clusterInputsOf } from '../templates/render.js';
import { isOrphan, isSecret, isVolume, mayBringData } from './data.js';

// Which revisions wait for a person, and what an approval covers.

/** The reason of `ManifestApplied` on an install whose revision waits. */
export const HELD = 'Held';
const MOST_PRUNED = 10;

/** From what one install has, to what a revision renders for it. */
export interface Transition {
  readonly running: readonly (Identity & { readonly orphan?: boolean | undefined })[];
  readonly wanted: readonly Identity[];
  /** `NAMESPACE/NAME`, if both are charts and their releases differ. */
  readonly newRelease?: string | undefined;
}

function without<T extends Identity>(objects: readonly T[], others: readonly Identity[]): T[] {
  const ids = new Set(others.map(idOf));
  return objects.filter((object) => !ids.has(idOf(object)));
}

/** For each namespace that loses a workload or a volume while another gains one of its kind: that other namespace. */
function movesIn({ running, wanted }: Transition): Map<string | undefined, string | undefined> {
  const arriving = without(wanted, running);
  const isMovable = (object: Identity): boolean =>
    isVolume(object) || stageOf(object) === STAGE.workload || stageOf(object) === STAGE.custom;
  const moves = without(running, wanted)
    .filter(isMovable)
    .flatMap((old) => {
      const moved = arriving.find((each) => each.namespace !== old.namespace && groupKindOf(each) === groupKindOf(old));
      return moved ? [[old.namespace, moved.namespace] as const] : [];
    });
  return new Map(moves);
}

/** Unless it does, `whyHeld` has no use for the install's data. */
export const isMove = (transition: Transition): boolean =>
  transition.newRelease !== undefined || movesIn(transition).size > 0;

/** Why the revision needs an approval, if it does. `data` is those of the running objects that hold or make data. */
export function whyHeld(transition: Transition, data: readonly Identity[]): string | undefined {
  const { running, wanted, newRelease } = transition;
  const moves = movesIn(transition);
  const left = newRelease === undefined ? data.filter(({ namespace }) => moves.has(namespace)) : data;
  if (left[0]) {
    const place = newRelease ? `release ${newRelease}` : `namespace ${moves.get(left[0].namespace) ?? ''}`;
    return `it would move the install to the ${place}, away from its data in ${examples(left.map(describe), 3)}`;
  }
  const pruned = without(running, wanted).filter(({ orphan }) => !orphan).length;
  return pruned > MOST_PRUNED && pruned > running.length / 2
    ? `it would prune ${pruned} of the install's ${running.length} objects`
    : undefined;
}

/** The same from manifests alone, where the cluster cannot be asked. */
export function whyHeldByManifests(
  running: readonly Manifest[],
  wanted: readonly Manifest[],
  newRelease: string | undefined,
): string | undefined {
  const listed = running.map((manifest) => ({ ...identityOf(manifest), orphan: isOrphan(manifest) }));
  const data = running.filter((manifest) => mayBringData(manifest) && !isSecret(manifest)).map(identityOf);
  return whyHeld({ running: listed, wanted: wanted.map(identityOf), newRelease }, data);
}

/**
 * What an install is annotated with once its revision is approved. The first word is the same on every cluster with
 * that revision. The second covers this install and its cluster's labels, which can move an install too.
 */
export function approvalFor(install: Install, cluster: ManagedCluster): string {
  const { revision = '', template = '', config = '' } = revisionOf(install) ?? {};
  return `${digestOf([template, config])} ${digestOf([install.metadata.uid, revision, clusterInputsOf(cluster)])}`;
}

export const revisionIn = (approval: string): string => approval.split(' ')[0] ?? '';

export function isApproved(install: Install, cluster: ManagedCluster): boolean {
  const approval = annotationOf(install, APPROVED_REVISION);
  return approval !== undefined && approval === approvalFor(install, cluster);
}

export const isRevisionHeld = (install: Install | undefined): boolean => conditionOf(install, APPLIED)?.reason === HELD;
