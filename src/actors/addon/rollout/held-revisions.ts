import { actionFor, type ObservedState } from '../../../domain/install/action.js';
import { heldRevisionOf } from '../../../domain/removal/candidates.js';
import type { HeldRevision } from '../../../domain/removal/guard.js';
import { isRevisionHeld, upgradeIn } from '../../../domain/removal/held-revision.js';
import { APPROVED_REVISION } from '../../../resources/marks.js';
import { annotationOf, isDeleting } from '../../../resources/meta.js';

const awaited = (observed: ObservedState): HeldRevision | undefined =>
  isRevisionHeld(observed.install) && !isDeleting(observed.addon) && actionFor(observed) === 'sync'
    ? heldRevisionOf(observed)
    : undefined;

/** One add-on's revisions that wait for an approval, and the approvals that are on their way to the installs. */
export class HeldRevisions {
  /** By cluster, as of the last review. */
  #subjects = new Map<string, string>();
  readonly #approved = new Set<string>();

  constructor(private readonly onApproved: (cluster: string) => void) {}

  /** Whether the last review is out of date for this cluster. */
  hasChanged(observed: ObservedState): boolean {
    return this.#subjects.get(observed.name) !== awaited(observed)?.subject;
  }

  /** What its install is to be annotated with, if anything. */
  approvalOn(cluster: string): string | undefined {
    const subject = this.#subjects.get(cluster);
    return subject !== undefined && this.#approved.has(subject) ? subject : undefined;
  }

  /** Those that a person has to approve. An approval of an upgrade also counts for the clusters that get it later. */
  review(observations: readonly ObservedState[]): HeldRevision[] {
    const held = observations.flatMap((observed) => awaited(observed) ?? []);
    this.#subjects = new Map(held.map(({ cluster, subject }) => [cluster, subject]));
    const subjects = new Set(this.#subjects.values());
    for (const subject of this.#approved) if (!subjects.has(subject)) this.#approved.delete(subject);
    const approvals = observations.flatMap(({ install }) => annotationOf(install, APPROVED_REVISION) ?? []);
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
