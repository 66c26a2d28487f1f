import type { ChildKind, Claim, Live, LiveVolume, Pod, Seaweed, StorageClass } from '../kinds.js';
import { COMPONENT, type Labels } from '../labels.js';
import { type ChildRef, idOf } from '../render/child.js';

export interface LiveChild {
  readonly kind: ChildKind;
  readonly live: Live;
}

/** What a plan depends on, other than the children. */
interface RelatedObjects {
  readonly claims: readonly Claim[];
  readonly pods: readonly Pod[];
  readonly filerPods: readonly Pod[];
  readonly storageClasses: readonly StorageClass[];
  /** Whether the cluster has the CRD of ServiceMonitors. */
  readonly hasMonitors: boolean;
}

/** The live objects of one Seaweed, all just read from the API server. */
export class ObservedState {
  readonly #children = new Map<string, LiveChild>();

  constructor(
    readonly owner: Seaweed,
    children: readonly LiveChild[],
    readonly related: RelatedObjects,
  ) {
    for (const { kind, live } of children) this.set(kind, live);
  }

  get(child: ChildRef): Live | undefined {
    return this.#children.get(idOf(child))?.live;
  }

  set(kind: ChildKind, live: Live): void {
    this.#children.set(idOf({ kind, name: live.metadata.name }), { kind, live });
  }

  delete(child: ChildRef): void {
    this.#children.delete(idOf(child));
  }

  claim(name: string): Claim | undefined {
    return this.related.claims.find(({ metadata }) => metadata.name === name);
  }

  all(kind: ChildKind, component: string): Live[] {
    return [...this.#children.values()]
      .filter((each) => each.kind === kind && componentOf(each.live) === component)
      .map(({ live }) => live);
  }

  owns(live: Live): boolean {
    const { uid } = this.owner.metadata;
    return live.metadata.ownerReferences?.some((owner) => owner.controller && owner.uid === uid) ?? false;
  }

  /** Whether the pods of some workload need this ConfigMap in order to start. */
  isMounted({ metadata: { name } }: Live): boolean {
    return [...this.#children.values()].some(({ live }) =>
      volumesOf(live).some(({ configMap }) => configMap?.name === name),
    );
  }

  owned(): LiveChild[] {
    return [...this.#children.values()].filter(({ live }) => this.owns(live));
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
