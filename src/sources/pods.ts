import { z } from 'zod';
import { deliveryModeOf } from '../domain/delivery-mode.js';
import { matchesGlob } from '../domain/glob.js';
import { IMAGE_REGISTRIES } from '../domain/install/cluster-inputs.js';
import { describe, groupKindOf, identityOf, type Manifest, parsed, RenderError } from '../domain/manifest.js';
import { fits } from '../resources/fields.js';
import { annotationOf, readStored, type Stored } from '../resources/meta.js';
import { deploymentConfigSpec, type DeploymentConfigSpec } from '../resources/ocm/configs.js';
import { type Additions, proxyParts } from './additions.js';
import { counterUpTo } from './limits.js';
import type { Destination } from './source.js';

const WORKLOADS = new Map([
  ['Deployment.apps', 'deployments'],
  ['DaemonSet.apps', 'daemonsets'],
]);

/** Each container is compared with each mirror and pattern, so all of these are bounded. */
const LONGEST_NAME = 1024;
const CONTAINER_LIMIT = 2000;
const PATTERNS_LIMIT_KIB = 64;

const namedItem = z.looseObject({ name: z.string() });
const named = z.array(namedItem).nullish();
const shortText = z.string().max(LONGEST_NAME, `it is longer than the limit of ${LONGEST_NAME} characters`);
const container = z.looseObject({ name: shortText, image: shortText.optional(), env: named, volumeMounts: named });
const podSpec = z.looseObject({ containers: z.array(container), volumes: named });
const workloadMetadata = z.object({ name: shortText });
const workload = z.looseObject({ spec: z.looseObject({ template: z.looseObject({ spec: podSpec }) }) });

type Named = z.infer<typeof namedItem>;
type Container = z.infer<typeof container>;

/** What is done to the pods of one add-on on one cluster. */
interface PodChanges extends Additions {
  readonly config: DeploymentConfigSpec | undefined;
  readonly registries: DeploymentConfigSpec['registries'];
  /** Whether what is added takes the place of an item of the same name. OCM's manager adds it a second time. */
  readonly withoutRepeats: boolean;
}

/** `deployments` or `daemonsets`: the kinds whose pods are adjusted. */
export function workloadResourceOf(manifest: Manifest): string | undefined {
  return WORKLOADS.get(groupKindOf(manifest));
}

export function mirrored(image: string, registries: DeploymentConfigSpec['registries'] = []): string {
  const mirroredBy = (registry: (typeof registries)[number]): string => {
    const [source, mirror] = [registry.source ?? '', registry.mirror].map((prefix) => prefix.replace(/\/$/, ''));
    if (!source) return [mirror, image.slice(image.lastIndexOf('/') + 1)].filter(Boolean).join('/');
    return image.startsWith(source) ? `${mirror ?? ''}${image.slice(source.length)}` : image;
  };
  const registry = registries.findLast((each) => mirroredBy(each) !== image);
  return registry ? mirroredBy(registry) : image;
}

/** With `keyOf`, the last item of each key takes the place of the first. */
function appended<T>(list: T[] | null | undefined, more: T[], keyOf?: (item: T) => unknown): T[] | undefined {
  const all = [...(list ?? []), ...more];
  if (all.length === 0) return list ?? undefined;
  return keyOf ? [...new Map(all.map((item) => [keyOf(item), item])).values()] : all;
}

/** A variable may be given twice on purpose, to build on its first value, so only those that are added are made unique. */
function withVariables(list: Named[] | null | undefined, added: Named[]): Named[] | undefined {
  const names = new Set(added.map(byName));
  return appended(list, added, (item) => (names.has(item.name) ? item.name : item));
}

const byName = ({ name }: Named): string => name;
/** A volume may be mounted at several paths. */
const byPath = ({ mountPath }: Named): unknown => mountPath;

function adjustContainer(original: Container, id: string, changes: PodChanges): Container {
  const { config, registries, withoutRepeats } = changes;
  const env = changes.env.map(([name, value]) => ({ name, value }));
  const mounts = changes.mounts.map(({ name, mountPath }) => ({ name, mountPath }));
  const { resources } = config?.resourceRequirements?.findLast(({ containerID }) => matchesGlob(containerID, id)) ?? {};
  return {
    ...original,
    image: original.image && mirrored(original.image, registries),
    env: withoutRepeats ? withVariables(original.env, env) : appended(original.env, env),
    volumeMounts: appended(original.volumeMounts, mounts, withoutRepeats ? byPath : undefined),
    ...(resources && { resources }),
  };
}

function adjustWorkload(manifest: Manifest, changes: PodChanges, count: (containers: number) => void): Manifest {
  const resource = workloadResourceOf(manifest);
  if (!resource) return manifest;
  const { mounts, config, withoutRepeats } = changes;
  const { spec } = parsed(workload, manifest, describe(identityOf(manifest)));
  const pod = spec.template.spec;
  count(pod.containers.length);
  const { name } = parsed(workloadMetadata, manifest.metadata, `a ${manifest.kind}'s metadata`);

  const containers = pod.containers.map((each) => adjustContainer(each, `${resource}:${name}:${each.name}`, changes));
  const added = mounts.map(({ name, source }) => ({ name, ...source }));
  const volumes = appended(pod.volumes, added, withoutRepeats ? byName : undefined);
  const { nodeSelector, tolerations } = config?.nodePlacement ?? {};
  const placement = { ...(nodeSelector && { nodeSelector }), ...((nodeSelector ?? tolerations) && { tolerations }) };
  return {
    ...manifest,
    spec: { ...spec, template: { ...spec.template, spec: { ...pod, ...placement, containers, volumes } } },
  };
}

/** The workload with only the last value of each variable, if it has any twice. */
export function withoutRepeatedVariables(manifest: Manifest): Manifest | undefined {
  const spec = workloadResourceOf(manifest) && fits(workload, manifest) ? manifest.spec : undefined;
  if (!spec) return undefined;
  const pod = spec.template.spec;
  const containers = pod.containers.map((each) => ({ ...each, env: appended(each.env, [], byName) }));
  if (containers.every(({ env }, i) => env?.length === pod.containers[i]?.env?.length)) return undefined;
  return { ...manifest, spec: { ...spec, template: { ...spec.template, spec: { ...pod, containers } } } };
}

/** Gives the pods of each Deployment and DaemonSet their variables, mounts, images, resources and placement. */
export function adjustPods(manifests: readonly Manifest[], changes: PodChanges): Manifest[] {
  const patterns = [changes.registries, changes.config?.resourceRequirements?.map(({ containerID }) => containerID)];
  if (JSON.stringify(patterns).length > PATTERNS_LIMIT_KIB * 1024) {
    throw new RenderError(`the registries and container IDs are longer than the limit of ${PATTERNS_LIMIT_KIB} KiB`);
  }
  const count = counterUpTo(CONTAINER_LIMIT, `the workloads have more than the limit of ${CONTAINER_LIMIT} containers`);
  return manifests.map((manifest) => adjustWorkload(manifest, changes, count));
}

function registriesFor(config: DeploymentConfigSpec | undefined, cluster: Stored): PodChanges['registries'] {
  const annotation = annotationOf(cluster, IMAGE_REGISTRIES);
  if (config?.registries?.length || !annotation) return config?.registries;
  const read = readStored(deploymentConfigSpec.pick({ registries: true }), annotation);
  if (!read) {
    throw new RenderError(`the cluster's annotation ${IMAGE_REGISTRIES} is not JSON with a list of registries`);
  }
  return read.registries;
}

/** `env` and `mounts` come before those of the config's proxy. */
export function podChangesFor(
  { addon, cluster }: Destination,
  config: DeploymentConfigSpec | undefined,
  { env = [], mounts = [] }: Partial<Additions> = {},
): PodChanges {
  const proxy = proxyParts(addon, config);
  const additions = { env: [...env, ...proxy.env], mounts: [...mounts, ...proxy.mounts], objects: proxy.objects };
  const withoutRepeats = deliveryModeOf(cluster).isDirect;
  return { config, registries: registriesFor(config, cluster), withoutRepeats, ...additions };
}
