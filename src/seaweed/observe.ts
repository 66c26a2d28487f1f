import { ignoring, type KubeApi, type Ref } from '../index.js';
import {
  CHILD_KINDS,
  type ChildKind,
  Claims,
  DaemonSets,
  Pods,
  Seaweeds,
  ServiceMonitors,
  StatefulSets,
  StorageClasses,
} from './kinds.js';
import { COMPONENT, EVERY_CHILD, INSTANCE } from './marks.js';
import { type Found, labelsOn, ordinalIn, Scene } from './plan/scene.js';
import type { Child } from './render/child.js';

// Watches only trigger a reconcile. Every decision is based on these uncached reads.

const OUTPUT_LIMIT = 600;

async function childrenIn(api: KubeApi, kind: ChildKind, { name, namespace }: Ref): Promise<Found[]> {
  // The SeaweedFS operator does not label its StatefulSets and DaemonSets.
  const isUnlabelled = kind === StatefulSets || kind === DaemonSets;
  const labelSelector = isUnlabelled ? undefined : `${EVERY_CHILD},${INSTANCE}=${name}`;
  const listed = await api.list(kind, { namespace, labelSelector });
  return listed.filter((live) => labelsOn(live)[INSTANCE] === name).map((live) => ({ kind, live }));
}

/** Returns nothing for a Seaweed that is deleted or terminating. The garbage collector handles its children. */
export async function observe(api: KubeApi, ref: Ref): Promise<Scene | undefined> {
  const [found, monitors, claims, storageClasses] = await Promise.all([
    Promise.all(CHILD_KINDS.map((kind) => childrenIn(api, kind, ref))),
    childrenIn(api, ServiceMonitors, ref).catch(ignoring(403, 404)),
    api.list(Claims, { namespace: ref.namespace }),
    api.list(StorageClasses),
  ]);
  // Pods are read after StatefulSets, so that those of a just-deleted StatefulSet show whether they were orphaned.
  const labelSelector = `${EVERY_CHILD},${INSTANCE}=${ref.name},${COMPONENT}=filer`;
  const pods = await api.list(Pods, { namespace: ref.namespace, labelSelector });
  const filerPods = pods.filter(({ metadata }) => ordinalIn(metadata.name, `${ref.name}-filer-`).length > 0);
  // The Seaweed is read last. Otherwise a child orphaned by its deletion could be seen while the owner still looks
  // alive.
  const seaweed = await api.get(Seaweeds, ref);
  if (!seaweed || seaweed.metadata.deletionTimestamp) return undefined;
  return new Scene(seaweed, [...found.flat(), ...(monitors ?? [])], {
    claims,
    filerPods,
    storageClasses,
    hasMonitors: monitors !== undefined,
  });
}

/** Finds by name the children that have lost their labels, or never had them. */
export async function lookFor(api: KubeApi, children: readonly Child[], scene: Scene): Promise<void> {
  const { namespace } = scene.seaweed.metadata;
  const missing = children.filter(
    (child) => !scene.get(child) && (child.kind !== ServiceMonitors || scene.hasMonitors),
  );
  await Promise.all(
    missing.map(async ({ kind, name }) => {
      const live = await api.get(kind, { name, namespace });
      if (live) scene.learn(kind, live);
    }),
  );
}

/** The errors that a failed Job printed, or else its last line, if its pod is still there. */
export async function outputOf(api: KubeApi, { name, namespace }: Ref): Promise<string | undefined> {
  const pods = await api.list(Pods, { namespace, labelSelector: `job-name=${name}` }).catch(ignoring(403));
  const log = pods?.at(-1)?.status?.containerStatuses?.[0]?.state?.terminated?.message?.trim();
  return (log?.match(/error: .*/g)?.join('; ') ?? log?.split('\n').at(-1))?.slice(-OUTPUT_LIMIT) || undefined;
}
