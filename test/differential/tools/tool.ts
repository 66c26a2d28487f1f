import type { Cluster } from '../cluster.js';
import { idOf, manifestsAt, type Packaged, type Series } from '../series.js';

/** One step of a series, as each tool is given it. */
export interface Change {
  readonly series: Series;
  readonly index: number;
  readonly chart: Packaged | undefined;
}

/** Makes the change on a cluster. It rejects, with the tool's own words, if the tool refuses. */
export type Tool = (change: Change, cluster: Cluster) => Promise<void>;

/** What the user of another tool does where Troupe's sets `troupe.dev/replace`. */
export async function deleteReplaced({ series, index }: Change, cluster: Cluster): Promise<void> {
  const step = series.steps[series.steps[index]?.is === 'rollback' ? index - 1 : index];
  const replaced = (step?.is === 'apply' && step.replaced) || [];
  for (const each of manifestsAt(series, index - 1)) if (replaced.includes(idOf(each))) await cluster.delete(each);
}
