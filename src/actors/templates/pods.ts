import { z } from 'zod';
import type { DeploymentConfigSpec } from '../../resources/ocm/configs.js';
import { describe, groupKindOf, identityOf, type Manifest, parsed } from './manifest.js';

const WORKLOADS: Readonly<Record<string, string>> = {
  'Deployment.apps': 'deployments',
  'DaemonSet.apps': 'daemonsets',
};

const named = z.array(z.looseObject({ name: z.string() })).nullish();
const container = z.looseObject({ name: z.string(), image: z.string().optional(), env: named, volumeMounts: named });
const podSpec = z.looseObject({ containers: z.array(container), volumes: named });
const workload = z.looseObject({ spec: z.looseObject({ template: z.looseObject({ spec: podSpec }) }) });

export interface Mount {
  readonly name: string;
  readonly mountPath: string;
  readonly source: object;
}

export interface PodChanges {
  readonly env: readonly (readonly [name: string, value: string])[];
  readonly mounts: readonly Mount[];
  readonly config: DeploymentConfigSpec | undefined;
  readonly registries: DeploymentConfigSpec['registries'];
  /** Server-side apply refuses a list that has a name twice. */
  readonly withoutRepeats: boolean;
}

/** `deployments` or `daemonsets`: the kinds whose pods are adjusted. */
export function workloadResourceOf(manifest: Manifest): string | undefined {
  return WORKLOADS[groupKindOf(manifest)];
}

export function mirrored(image: string, registries: DeploymentConfigSpec['registries'] = []): string {
  const candidates = registries.map((registry) => {
    const [source, mirror] = [registry.source ?? '', registry.mirror].map((prefix) => prefix.replace(/\/$/, ''));
    if (!source) return [mirror, image.slice(image.lastIndexOf('/') + 1)].filter(Boolean).join('/');
    return image.startsWith(source) ? `${mirror ?? ''}${image.slice(source.length)}` : image;
  });
  return candidates.findLast((candidate) => candidate !== image) ?? image;
}

function matchesGlob(pattern: string, text: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined || !text.startsWith(first)) return pattern === text;
  let position = first.length;
  for (const part of rest) {
    position = text.indexOf(part, position);
    if (position < 0) return false;
    position += part.length;
  }
  return text.length - last.length >= position && text.endsWith(last);
}

function appended<T extends { name: string }>(
  list: T[] | null | undefined,
  more: T[],
  withoutRepeats: boolean,
): T[] | undefined {
  const all = [...(list ?? []), ...more];
  if (all.length === 0) return list ?? undefined;
  return withoutRepeats ? [...new Map(all.map((item) => [item.name, item])).values()] : all;
}

/** Gives the pods of a Deployment or DaemonSet their variables, mounts, images, resources and placement. */
export function adjustPods(manifest: Manifest, changes: PodChanges): Manifest {
  const resource = workloadResourceOf(manifest);
  if (!resource) return manifest;
  const { env, mounts, config, registries, withoutRepeats } = changes;
  const { spec } = parsed(workload, manifest, describe(identityOf(manifest)));
  const pod = spec.template.spec;

  const containers = pod.containers.map((each) => {
    const id = `${resource}:${manifest.metadata.name}:${each.name}`;
    const resources = config?.resourceRequirements?.findLast(({ containerID }) =>
      matchesGlob(containerID, id),
    )?.resources;
    const volumeMounts = appended(
      each.volumeMounts,
      mounts.map(({ name, mountPath }) => ({ name, mountPath })),
      false,
    );
    return {
      ...each,
      image: each.image && mirrored(each.image, registries),
      env: appended(
        each.env,
        env.map(([name, value]) => ({ name, value })),
        withoutRepeats,
      ),
      // A volume may be mounted at several paths, so mounts are told apart by path.
      volumeMounts:
        withoutRepeats && volumeMounts
          ? [...new Map(volumeMounts.map((mount) => [mount.mountPath, mount])).values()]
          : volumeMounts,
      ...(resources && { resources }),
    };
  });
  const volumes = appended(
    pod.volumes,
    mounts.map(({ name, source }) => ({ name, ...source })),
    withoutRepeats,
  );
  const { nodeSelector, tolerations } = config?.nodePlacement ?? {};
  const placement = { ...(nodeSelector && { nodeSelector }), ...((nodeSelector ?? tolerations) && { tolerations }) };
  return {
    ...manifest,
    spec: { ...spec, template: { ...spec.template, spec: { ...pod, ...placement, containers, volumes } } },
  };
}
