import { withTtlWithheld } from '../../domain/job-ttl.js';
import { CRD, groupKindOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { isOrphan } from '../../domain/removal/data.js';
import { toJson } from '../../resources/json.js';
import type { ManifestConfig, WorkSpec } from '../../resources/ocm/work.js';
import { workloadResourceOf } from '../../sources/pods.js';
import { identifierOf, keyOfIdentifier, withOrphans } from './retention.js';

const WORK_BYTES = 500 * 1024;

const deployWorkOf = (addon: string, index: number): string => `addon-${addon}-deploy-${index}`;

function feedbackFor(manifest: Manifest, forHooks: boolean): ManifestConfig['feedbackRules'] {
  if (!forHooks) return workloadResourceOf(manifest) ? [{ type: 'WellKnownStatus' }] : undefined;
  const failed = { name: 'JobFailed', path: '.status.conditions[?(@.type=="Failed")].status' };
  return [
    { type: 'WellKnownStatus' },
    ...(manifest.kind === 'Job' ? [{ type: 'JSONPaths', jsonPaths: [failed] }] : []),
  ];
}

/** A work's spec: its manifests, the template's settings, and the feedback by which health is judged. */
export function workSpecOf(manifests: readonly Manifest[], template: WorkSpec, forHooks = false): WorkSpec {
  const configs = new Map<string, ManifestConfig>();
  for (const config of template.manifestConfigs ?? []) {
    const key = keyOfIdentifier(config.resourceIdentifier);
    configs.set(key, { ...config, ...configs.get(key) });
  }
  for (const manifest of manifests) {
    const [resourceIdentifier, rules] = [identifierOf(manifest), feedbackFor(manifest, forHooks)];
    if (!rules) continue;
    const key = keyOfIdentifier(resourceIdentifier);
    const others = configs.get(key)?.feedbackRules?.filter(({ type }) => type !== 'WellKnownStatus') ?? [];
    configs.set(key, { ...configs.get(key), resourceIdentifier, feedbackRules: [...others, ...rules] });
  }
  return {
    // The work agent would make a Job again as soon as it had expired.
    workload: { manifests: manifests.map(withTtlWithheld) },
    manifestConfigs: configs.size > 0 ? [...configs.values()] : undefined,
    deleteOption: withOrphans(template.deleteOption, manifests.filter(isOrphan).map(identifierOf)),
    executor: template.executor,
  };
}

/**
 * Splits manifests into works of at most 500 KiB. An object stays in the work that has it, because the work agent
 * deletes what leaves a work.
 */
export function splitIntoWorks(
  addon: string,
  manifests: readonly Manifest[],
  currentWorks: ReadonlyMap<string, string>,
): Map<string, Manifest[]> {
  const [sizes, assigned] = [new Map<string, number>(), new Map<Manifest, string>()];
  const put = (name: string, manifest: Manifest, limit: number): boolean => {
    const bytes = (sizes.get(name) ?? 0) + Buffer.byteLength(toJson(manifest));
    if (bytes > limit && sizes.has(name)) return false;
    sizes.set(name, bytes);
    assigned.set(manifest, name);
    return true;
  };
  const unassigned = manifests.filter((manifest) => {
    const currentWork = currentWorks.get(idOfManifest(manifest));
    // A work may outgrow the limit to keep its objects, up to a size that etcd still accepts.
    return currentWork === undefined || !put(currentWork, manifest, 2 * WORK_BYTES);
  });
  for (const manifest of unassigned) {
    for (let index = 0; !put(deployWorkOf(addon, index), manifest, WORK_BYTES); index++);
  }
  return new Map([...sizes.keys()].map((name) => [name, manifests.filter((each) => assigned.get(each) === name)]));
}

export interface WorkManifest {
  readonly work: string;
  readonly manifest: Manifest;
}

/** The manifests with every CRD as the works have it. An older CRD could lose data, and a dropped one would. */
export function withLiveCrds(manifests: readonly Manifest[], current: readonly WorkManifest[]): Manifest[] {
  const crds = current.map(({ manifest }) => manifest).filter((manifest) => groupKindOf(manifest) === CRD);
  return [...new Map([...manifests, ...crds].map((manifest) => [idOfManifest(manifest), manifest])).values()];
}
