import { z } from 'zod';
import { SELECTED_BY } from '../../resources/marks.js';
import { memoized } from '../../resources/memoized.js';
import { annotationOf, readStored, type Stored } from '../../resources/meta.js';

const noteSchema = z.object({
  version: z.literal(1),
  placements: z.array(z.string()),
  /** The uids that the ManagedCluster and the add-on had then. */
  cluster: z.string(),
  addon: z.string(),
});

/** Kept on an install: what selected it, the last time that anything did. */
export type SelectionNote = z.infer<typeof noteSchema>;

const noteOn = memoized((install: Stored) => readStored(noteSchema, annotationOf(install, SELECTED_BY)));

export function selectionNoteOf(install: Stored | undefined): SelectionNote | undefined {
  return install && noteOn(install);
}

/**
 * Whether the add-on or the ManagedCluster has been restored from a backup, or deleted and made again, since the note
 * was written. Whatever selected the install may then be lost, or not be back yet.
 */
export function predates(note: SelectionNote, addon: Stored, cluster: Stored | undefined): boolean {
  return note.addon !== addon.metadata.uid || (cluster !== undefined && note.cluster !== cluster.metadata.uid);
}
