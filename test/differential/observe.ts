import type { Write } from './audit.js';
import { type Cluster, Refusal, unlessMissing } from './cluster.js';
import { type Fields, fieldsOf } from './fields.js';
import { idOf, isCrd, isHook, type Manifest, manifestsAt, markerOf, runsAlone, type Series } from './series.js';

/** A cluster after a step. */
export interface Observation {
  readonly objects: ReadonlyMap<string, Manifest | undefined>;
  readonly resourceVersion: number;
  /** The hooks that the step has created, in order, and among them the moment at which it applied the manifests. */
  readonly hookRuns: readonly string[];
}

/** The series' own writes. The first of them made its namespace. */
function writesOf(series: Series, cluster: Cluster): Write[] {
  const [writes, pattern] = [cluster.audit.writes(), new RegExp(`\\b${series.name}\\b`)];
  const first = writes.findIndex(({ id }) => id === `Namespace ${series.name}`);
  return writes.slice(first).filter(({ id }) => runsAlone(series) || pattern.test(id));
}

/** Where to read each object that any tool has written for the series: in the API version that was last used. */
export function pathsOf(series: Series, clusters: readonly Cluster[]): Map<string, string> {
  const writes = clusters.flatMap((cluster) => writesOf(series, cluster));
  // The servers share an etcd, and with it their resource versions.
  return new Map(writes.sort((a, b) => a.resourceVersion - b.resourceVersion).map(({ id, path }) => [id, path]));
}

export async function observe(
  series: Series,
  cluster: Cluster,
  paths: ReadonlyMap<string, string>,
  before: Observation | undefined,
): Promise<Observation> {
  const read = async ([id, path]: [string, string]): Promise<[string, Manifest | undefined]> => [
    id,
    await cluster.send('GET', path).catch(unlessMissing),
  ];
  const objects = new Map(await Promise.all([...paths].map(read)));
  const writes = writesOf(series, cluster);
  const marker = idOf(markerOf(series, 0));
  const runs = writes
    .filter(({ resourceVersion }) => resourceVersion > (before?.resourceVersion ?? 0))
    .flatMap(({ id, isHook, isCreation }) => (id === marker ? ['the manifests'] : isHook && isCreation ? [id] : []));
  const hookRuns = runs.filter((each, index) => each !== 'the manifests' || each !== runs[index - 1]);
  return { objects, hookRuns, resourceVersion: writes.at(-1)?.resourceVersion ?? 0 };
}

async function freshObject(manifest: Manifest, blank: Cluster): Promise<Manifest | undefined> {
  if (isCrd(manifest)) return blank.get(manifest);
  return blank.send('POST', `${await blank.collectionOf(manifest)}?dryRun=All`, manifest);
}

const mayStay = (manifest: Manifest): boolean =>
  isHook(manifest) || manifest.metadata.annotations?.['helm.sh/resource-policy'] === 'keep';

/**
 * What a dry run of creating each manifest gives on a cluster that has only the CRDs. Hooks and manifests that it
 * refuses are left out. An object that has left the manifests has no fields.
 */
export async function freshFields(series: Series, index: number, blank: Cluster): Promise<Map<string, Fields>> {
  const earlier = series.steps.slice(0, index).flatMap((_, step) => manifestsAt(series, step));
  const staying = [...earlier, ...manifestsAt(series, index)].filter(mayStay).map(idOf);
  const fresh = new Map<string, Fields>(
    earlier.map(idOf).flatMap((id) => (staying.includes(id) ? [] : [[id, fieldsOf(undefined)]])),
  );
  for (const manifest of manifestsAt(series, index).filter((each) => !isHook(each))) {
    try {
      fresh.set(idOf(manifest), fieldsOf(await freshObject(manifest, blank)));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fresh.delete(idOf(manifest));
    }
  }
  return fresh;
}
