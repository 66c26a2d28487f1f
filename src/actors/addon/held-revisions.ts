import { conditionOf } from '../../resources/conditions.js';
import { APPROVED_REVISION } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import { approvalFor, isApproved, isRevisionHeld, upgradeIn } from '../removal/held-revision.js';
import { fateOf, type Situation } from './fate.js';
import type { HeldRevision } from './guard.js';
import { APPLIED } from './progress.js';

/** The install's revision, if its delivery has found that it needs an approval, and it has none. */
export function heldRevisionOf({
  name,
  install,
  cluster,
}: Pick<Situation, 'name' | 'install' | 'cluster'>): HeldRevision | undefined {
  if (!install || !cluster || !isRevisionHeld(install) || isApproved(install, cluster)) return undefined;
  return { cluster: name, subject: approvalFor(install, cluster), why: conditionOf(install, APPLIED)?.message ?? '' };
}

const awaited = (situation: Situation): HeldRevision | undefined =>
  isRevisionHeld(situation.install) && !isDeleting(situation.addon) && fateOf(situation) === 'keep'
    ? heldRevisionOf(situation)
    : undefined;

/** One add-on's revisions that wait for an approval, and the approvals that are on their way to the installs. */
export class HeldRevisions {
  /** By cluster, as of the last review. */
  #subjects = new Map<string, string>();
  readonly #approved = new Set<string>();

  constructor(private readonly onApproved: (cluster: string) => void) {}

  /** Whether the last review is out of date for this cluster. */
  hasChanged(situation: Situation): boolean {
    return this.#subjects.get(situation.name) !== awaited(situation)?.subject;
  }

  /** What its install is to be annotated with, if anything. */
  approvalOn(cluster: string): string | undefined {
    const subject = this.#subjects.get(cluster);
    return subject !== undefined && this.#approved.has(subject) ? subject : undefined;
  }

  /** Those that a person has to approve. An approval of an upgrade also counts for the clusters that get it later. */
  review(situations: readonly Situation[]): HeldRevision[] {
    const held = situations.flatMap((situation) => awaited(situation) ?? []);
    this.#subjects = new Map(held.map(({ cluster, subject }) => [cluster, subject]));
    const subjects = new Set(this.#subjects.values());
    for (const subject of this.#approved) if (!subjects.has(subject)) this.#approved.delete(subject);
    const approvals = situations.flatMap(({ install }) => annotationOf(install, APPROVED_REVISION) ?? []);
    const upgrades = new Set<string | undefined>(approvals.flatMap((approval) => upgradeIn(approval) ?? []));
    this.approve(held.filter(({ subject }) => upgrades.has(upgradeIn(subject))));
    return held.filter(({ subject }) => !this.#approved.has(subject));
  }

  approve(revisions: readonly HeldRevision[]): void {
    for (const { cluster, subject } of revisions) {
      this.#approved.add(subject);
      this.onApproved(cluster);
    }
  }
}
