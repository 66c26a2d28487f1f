import { ignoring, type KubeApi, type ObjectEvent, ObjectEvents, type Ref, type Stored } from '../index.js';
import {
  CHILD_KINDS,
  type ChildKind,
  Claims,
  ConfigMaps,
  Pods,
  Seaweeds,
  Secrets,
  ServiceMonitors,
  StorageClasses,
  WORKLOADS,
} from './kinds.js';
import { CHILD_SELECTOR, COMPONENT, INSTANCE } from './labels.js';
import { labelsOn, type LiveChild, ObservedState, ordinalIn } from './plan/observed-state.js';
import type { Child } from './render/child.js';
import { secretsReadBy } from './spec/inputs.js';
import type { Inputs, ValidSeaweed } from './spec/schema.js';

// Watches only trigger a reconcile. Every decision is based on these uncached reads.

const OUTPUT_LIMIT = 600;

async function childrenIn(api: KubeApi, kind: ChildKind, { name, namespace }: Ref): Promise<LiveChild[]> {
  // The SeaweedFS operator does not label its workloads, except the gateways.
  const labelSelector = WORKLOADS.includes(kind) ? undefined : `${CHILD_SELECTOR},${INSTANCE}=${name}`;
  const listed = await api.list(kind, { namespace, labelSelector });
  return listed.filter((live) => labelsOn(live)[INSTANCE] === name).map((live) => ({ kind, live }));
}

/** Returns nothing for a Seaweed that is deleted or terminating. The garbage collector handles its children. */
export async function observe(api: KubeApi, ref: Ref): Promise<ObservedState | undefined> {
  const [byKind, monitors, claims, storageClasses] = await Promise.all([
    Promise.all(CHILD_KINDS.map((kind) => childrenIn(api, kind, ref))),
    childrenIn(api, ServiceMonitors, ref).catch(ignoring(403, 404)),
    api.list(Claims, { namespace: ref.namespace }),
    api.list(StorageClasses),
  ]);
  // Pods are read after StatefulSets, so that those of a just-deleted StatefulSet show whether they were orphaned.
  const labelSelector = `${CHILD_SELECTOR},${INSTANCE}=${ref.name}`;
  const pods = await api.list(Pods, { namespace: ref.namespace, labelSelector });
  const filerPods = pods.filter(
    ({ metadata }) =>
      metadata.labels?.[COMPONENT] === 'filer' && ordinalIn(metadata.name, `${ref.name}-filer-`).length > 0,
  );
  // The Seaweed is read last. Otherwise a child orphaned by its deletion could be seen while the owner still looks
  // alive.
  const seaweed = await api.get(Seaweeds, ref);
  if (!seaweed || seaweed.metadata.deletionTimestamp) return undefined;
  const children = [...byKind.flat(), ...(monitors ?? [])];
  return new ObservedState(seaweed, children, { claims, pods, filerPods, storageClasses, hasMonitors: !!monitors });
}

export async function inputsOf(
  api: KubeApi,
  { name: seaweed, namespace, spec }: ValidSeaweed,
  observed: ObservedState,
): Promise<Inputs> {
  const secrets = new Map<string, Record<string, string>>();
  const uids = new Map<string, string>();
  const forbidden: string[] = [];
  for (const name of secretsReadBy(spec)) {
    const read = await api.get(Secrets, { name, namespace }).then((secret) => ({ secret }), ignoring(403));
    if (!read) forbidden.push(name);
    if (!read?.secret) continue;
    secrets.set(name, read.secret.data ?? {});
    uids.set(name, read.secret.metadata.uid);
  }
  const configOf = (component: string): string | undefined =>
    observed.get({ kind: ConfigMaps, name: `${seaweed}-${component}` })?.data?.[`${component}.toml`];
  return { secrets, uids, forbidden, configs: { master: configOf('master'), filer: configOf('filer') } };
}

/** Events only add detail, so Troupe does without them if it may not list them. */
export async function eventsAbout(api: KubeApi, object: Stored | undefined): Promise<ObjectEvent[]> {
  if (!object) return [];
  const { namespace, uid } = object.metadata;
  const query = { namespace, fieldSelector: `involvedObject.uid=${uid}` };
  return (await api.list(ObjectEvents, query).catch(ignoring(403))) ?? [];
}

/** Finds by name the children that have lost their labels, or never had them. */
export async function findUnlabelled(api: KubeApi, children: readonly Child[], observed: ObservedState): Promise<void> {
  const { namespace } = observed.owner.metadata;
  const missing = children.filter((child) => !observed.get(child));
  await Promise.all(
    missing.map(async ({ kind, name }) => {
      const live = await api.get(kind, { name, namespace });
      if (live) observed.set(kind, live);
    }),
  );
}

/** The errors that a failed Job printed, or else its last line, if its pod is still there. */
export async function outputOf(api: KubeApi, name: string, { owner }: ObservedState): Promise<string | undefined> {
  const { namespace } = owner.metadata;
  const pods = await api.list(Pods, { namespace, labelSelector: `job-name=${name}` }).catch(ignoring(403));
  const log = pods?.at(-1)?.status?.containerStatuses?.[0]?.state?.terminated?.message?.trim();
  return (log?.match(/error: .*/g)?.join('; ') ?? log?.split('\n').at(-1))?.slice(-OUTPUT_LIMIT) || undefined;
}
