import type { ChildKind, Claim, Live, LiveVolume, Pod, Seaweed, StorageClass } from '../kinds.js';
import { COMPONENT, type Labels } from '../marks.js';
import type { Child } from '../render/child.js';
import { idOf } from '../render/children.js';

export interface Found {
  readonly kind: ChildKind;
  readonly live: Live;
}

/** What a plan depends on, other than the children. */
export interface Observed {
  readonly claims: readonly Claim[];
  readonly filerPods: readonly Pod[];
  readonly storageClasses: readonly StorageClass[];
  /** Whether the cluster has the CRD of ServiceMonitors. */
  readonly hasMonitors: boolean;
}

/** The live objects of one Seaweed, all just read from the API server. */
export class Scene implements Observed {
  readonly claims: readonly Claim[];
  readonly filerPods: readonly Pod[];
  readonly storageClasses: readonly StorageClass[];
  readonly hasMonitors: boolean;
  readonly #found = new Map<string, Found>();

  constructor(
    readonly seaweed: Seaweed,
    found: readonly Found[],
    observed: Observed,
  ) {
    this.claims = observed.claims;
    this.filerPods = observed.filerPods;
    this.storageClasses = observed.storageClasses;
    this.hasMonitors = observed.hasMonitors;
    for (const { kind, live } of found) this.learn(kind, live);
  }

  get(child: Pick<Child, 'kind' | 'name'>): Live | undefined {
    return this.#found.get(idOf(child))?.live;
  }

  learn(kind: ChildKind, live: Live): void {
    this.#found.set(idOf({ kind, name: live.metadata.name }), { kind, live });
  }

  forget(child: Pick<Child, 'kind' | 'name'>): void {
    this.#found.delete(idOf(child));
  }

  all(kind: ChildKind, component: string): Live[] {
    return [...this.#found.values()]
      .filter((each) => each.kind === kind && componentOf(each.live) === component)
      .map(({ live }) => live);
  }

  owns({ metadata }: Live): boolean {
    return (
      metadata.ownerReferences?.some(({ controller, uid }) => controller && uid === this.seaweed.metadata.uid) ?? false
    );
  }

  /** Whether the pods of some workload need this ConfigMap in order to start. */
  isMounted({ metadata: { name } }: Live): boolean {
    return [...this.#found.values()].some(({ live }) =>
      volumesOf(live).some(({ configMap }) => configMap?.name === name),
    );
  }

  owned(): Found[] {
    return [...this.#found.values()].filter(({ live }) => this.owns(live));
  }
}

/** The SeaweedFS operator's StatefulSets have no labels but those that select their pods. */
export const labelsOn = (live: Live): Labels => ({ ...live.metadata.labels, ...live.spec?.selector?.matchLabels });
export const componentOf = (live: Live): string | undefined => labelsOn(live)[COMPONENT];
export const volumesOf = (live: Live): readonly LiveVolume[] => live.spec?.template?.spec.volumes ?? [];
export const sizeOf = (set: Live): number => set.spec?.replicas ?? 1;

export function ordinalIn(name: string | undefined, prefix: string): number[] {
  const rest = name?.startsWith(prefix) ? name.slice(prefix.length) : '';
  return /^\d+$/.test(rest) ? [Number(rest)] : [];
}
