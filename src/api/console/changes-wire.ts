// As in wire.ts, there is nothing but types here.

import type { ChangeReport } from '../../operations/effects.js';

export type ChangesQuery =
  /** `id` is that of the approval which the stage waits for. */
  | { readonly of: 'promotion'; readonly stage: string; readonly id: string }
  | { readonly of: 'undo'; readonly toRevision?: number | undefined; readonly placement?: string | undefined }
  | { readonly of: 'revisions'; readonly from: number; readonly to: number }
  /** What the cluster has been given since the last good revision. */
  | { readonly of: 'cluster'; readonly cluster: string };

export interface RevisionChanges extends ChangeReport {
  /** For a cluster: the last good revision, if there is one. */
  readonly since?: number | undefined;
  /** Why the viewer is not shown all of it, with the right that they lack. */
  readonly withheld?: string | undefined;
}
