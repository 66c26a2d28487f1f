import { hasHostPaths, isDaemonSet, type Pool, poolsOf } from './pools.js';
import { MAX_REPLICAS, type Spec } from './schema.js';

const KIB = 1024;
const SPEC = { values: 10_000, depth: 32, characters: 256 * KIB };
/** Each volume server has its own Service. */
const MAX_SERVERS = 2000;
const MAX_RENDERED_SIZE = 16 * KIB * KIB;

const lengthOf = (value: unknown): number =>
  JSON.stringify([value], (_, each: unknown) => (typeof each === 'bigint' ? Number(each) : each)).length;

/** Says why a spec is too large, if it is. It runs first, because other readers recurse or do work per value. */
export function sizeProblemIn(raw: unknown): string | undefined {
  let [level, values] = [[raw], 1];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > SPEC.depth) return `spec: must be nested at most ${SPEC.depth} deep`;
    level = level.flatMap((value): unknown[] => (typeof value === 'object' && value ? Object.values(value) : []));
    if ((values += level.length) > SPEC.values) return `spec: must have at most ${SPEC.values} values`;
  }
  return lengthOf(raw) > SPEC.characters ? `spec: must be at most ${SPEC.characters / KIB} KiB` : undefined;
}

const serversIn = (pool: Pool): number => (isDaemonSet(pool) ? 0 : pool.settings.replicas);

/** Estimates how many characters of the spec are copied into a pool's workload, claim templates and Services. */
function renderedSizeOf(pool: Pool, spec: Spec): number {
  const { settings } = pool;
  const { service, storageAnnotations, storageLabels, storageSelector, storageClassName } = settings;
  const disks = hasHostPaths(settings) ? 0 : spec.volumeServerDiskCount || 1;
  const common = { ...spec, master: null, volume: null, volumeTopology: null, filer: null, s3: null };
  return (
    lengthOf([common, settings]) +
    disks * lengthOf([storageAnnotations, storageLabels, storageSelector, storageClassName]) +
    serversIn(pool) * lengthOf(service)
  );
}

/** Counts that are each within their limit can still multiply to too much. */
export function* totalSizeProblems(name: string, spec: Spec): Iterable<string> {
  const pools = poolsOf(name, spec);
  if (pools.reduce((sum, pool) => sum + serversIn(pool), 0) > MAX_SERVERS) {
    yield `spec.volumeTopology: must have at most ${MAX_SERVERS} volume servers in all`;
  }
  if (pools.reduce((sum, pool) => sum + renderedSizeOf(pool, spec), 0) > MAX_RENDERED_SIZE) {
    yield `spec.volume: its settings, repeated for each group, disk and Service, must come to at most ${MAX_RENDERED_SIZE / KIB / KIB} MiB`;
  }
}

/** A StatefulSet that someone else has made larger than a spec may ask for. */
export class TooManyReplicas extends Error {}

/** Planning loops over a StatefulSet's pods, so a live replica count is bounded first. */
export function checkedSize(set: string, size: number): number {
  if (size <= MAX_REPLICAS) return size;
  throw new TooManyReplicas(
    `the StatefulSet ${set} has ${size} replicas, and the limit is ${MAX_REPLICAS}. Scale it down`,
  );
}
