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

// Watches only say when to look. Every decision rests on these reads, none of which is cached.

const OUTPUT_LIMIT = 600;

async function childrenIn(api: KubeApi, kind: ChildKind, { name, namespace }: Ref): Promise<Found[]> {
  // The SeaweedFS operator leaves these two without labels.
  const isUnlabelled = kind === StatefulSets || kind === DaemonSets;
  const labelSelector = isUnlabelled ? undefined : `${EVERY_CHILD},${INSTANCE}=${name}`;
  const listed = await api.list(kind, { namespace, labelSelector });
  return listed.filter((live) => labelsOn(live)[INSTANCE] === name).map((live) => ({ kind, live }));
}

/** Nothing comes back for a Seaweed that is gone or going: its children are then the garbage collector's. */
export async function observe(api: KubeApi, ref: Ref): Promise<Scene | undefined> {
  const [found, monitors, claims, storageClasses] = await Promise.all([
    Promise.all(CHILD_KINDS.map((kind) => childrenIn(api, kind, ref))),
    childrenIn(api, ServiceMonitors, ref).catch(ignoring(403, 404)),
    api.list(Claims, { namespace: ref.namespace }),
    api.list(StorageClasses),
  ]);
  // After the StatefulSets, so that the pods of one that has just been deleted show whether they were orphaned.
  const labelSelector = `${EVERY_CHILD},${INSTANCE}=${ref.name},${COMPONENT}=filer`;
  const pods = await api.list(Pods, { namespace: ref.namespace, labelSelector });
  const filerPods = pods.filter(({ metadata }) => ordinalIn(metadata.name, `${ref.name}-filer-`).length > 0);
  // It is read last, so that a child which has just been orphaned is never seen beside an owner that seems alive.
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
