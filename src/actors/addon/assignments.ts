import type { Action, ObservedState } from '../../domain/install/action.js';
import type { Assignment } from '../../domain/rollout/assignments.js';
import type { Install } from '../../resources/ocm/addon.js';

/** What the guard has decided about an unwanted install. One that is `spared` goes with its CRD or namespace, and is orphaned. */
export type Clearance = 'pending' | 'held' | 'cleared' | 'spared';

/** The hub has answered, and does not let this cluster's install be created. */
export class InstallRefused extends Error {
  constructor(
    readonly cluster: string,
    cause: Error,
  ) {
    super(cause.message, { cause });
  }
}

/**
 * Where the two halves of an add-on meet. The rollout controller sees the whole fleet and decides what each cluster may do.
 * An install reconciler sees one cluster, and is enqueued whenever an answer here changes for it.
 */
export interface Assignments {
  /** The revision that the cluster should have, and whether it may take it yet. Without one, it keeps what it has. */
  assignmentOf(cluster: string): Assignment | undefined;
  /** What a person has approved for the cluster, and its install does not say yet. */
  approvalOn(cluster: string): string | undefined;
  clearanceOf(install: Install): Clearance;
  /**
   * A reconciler tells what it has found, which starts or ends the grace of a removal. The rest of its progress reaches the
   * controller through the install's status.
   */
  noteAction(observed: ObservedState, action: Action): void;
}
