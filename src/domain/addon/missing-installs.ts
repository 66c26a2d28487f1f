import { z } from 'zod';
import { shortened } from '../../resources/conditions.js';
import { MISSING_INSTALLS } from '../../resources/marks.js';
import { annotationReader, readStored } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Wait } from '../reasons.js';

// A selected cluster whose install cannot be created has no object to say so. The add-on says it instead, so that the
// planner, the CLI and the console all know.

/** All of an object's annotations share 256 KiB. */
const SIZE_LIMIT = 32 * 1024;
/** The hub's answer may quote the whole install. */
const REFUSAL_LIMIT = 500;

const groupSchema = z.object({
  /** The hub's answer, split at the cluster's name so that clusters share it. Absent if there is no ManagedCluster. */
  refusal: z.array(z.string()).optional(),
  clusters: z.array(z.string()),
});

const storedSchema = z.object({
  version: z.literal(1),
  groups: z.array(groupSchema),
  /** How many more there are than fit. */
  unlisted: z.number().optional(),
});

type Group = z.infer<typeof groupSchema>;

export interface MissingInstalls {
  readonly listed: ReadonlyMap<string, Pick<Group, 'refusal'>>;
  readonly unlisted: number;
}

const UNLISTED: Wait = { is: 'refused', problem: 'too many installs are refused to record each cause' };

export const missingInstallsOf = annotationReader(MISSING_INSTALLS, (text): MissingInstalls => {
  const { groups = [], unlisted = 0 } = readStored(storedSchema, text) ?? {};
  return { listed: new Map(groups.flatMap((group) => group.clusters.map((name) => [name, group]))), unlisted };
});

/** Why the add-on says that this cluster has no install, if it names the cluster. */
export function listedWaitOf(addon: Addon, cluster: string): Wait | undefined {
  const group = missingInstallsOf(addon).listed.get(cluster);
  if (!group?.refusal) return group && 'cluster-missing';
  return { is: 'refused', problem: shortened(group.refusal.join(cluster), REFUSAL_LIMIT) };
}

/** For a selected cluster that has a ManagedCluster and no install: the hub's refusal, if there was one. */
export function refusalOn(addon: Addon, cluster: string): Wait | undefined {
  const wait = listedWaitOf(addon, cluster) ?? (missingInstallsOf(addon).unlisted > 0 ? UNLISTED : undefined);
  return wait === 'cluster-missing' ? undefined : wait;
}

/** A selected cluster that has no install. */
export interface Uninstalled {
  readonly cluster: string;
  readonly hasManagedCluster: boolean;
  /** The hub's last answer, if this replica has been refused. Until it has tried, what is recorded stands. */
  readonly refusal: string | undefined;
}

/** The annotation's new value. */
export function missingInstallsTextOf(addon: Addon, clusters: readonly Uninstalled[]): string | null {
  const recorded = missingInstallsOf(addon);
  const groups = new Map<string, Group>();
  let [size, unlisted] = [0, 0];
  for (const each of clusters.toSorted((a, b) => (a.cluster < b.cluster ? -1 : 1))) {
    const { cluster, hasManagedCluster } = each;
    const answer = each.refusal && shortened(each.refusal, REFUSAL_LIMIT).split(cluster);
    const refusal = hasManagedCluster ? answer || recorded.listed.get(cluster)?.refusal : undefined;
    if (hasManagedCluster && !refusal) {
      if (recorded.unlisted > 0) unlisted++;
      continue;
    }
    const key = JSON.stringify({ refusal, clusters: [] });
    size += cluster.length + 3 + (groups.has(key) ? 0 : Buffer.byteLength(key) + 1);
    if (size > SIZE_LIMIT) unlisted++;
    else if (groups.has(key)) groups.get(key)?.clusters.push(cluster);
    else groups.set(key, { refusal, clusters: [cluster] });
  }
  if (groups.size === 0 && unlisted === 0) return null;
  return JSON.stringify({ version: 1, groups: [...groups.values()], unlisted: unlisted || undefined });
}
