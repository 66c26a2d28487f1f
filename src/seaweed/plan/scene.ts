import type { ChildKind, Claim, Live, LiveVolume, Seaweed } from '../kinds.js';
import { COMPONENT, type Labels } from '../marks.js';
import type { Child } from '../render/child.js';
import { idOf } from '../render/children.js';

export interface Found {
  readonly kind: ChildKind;
  readonly live: Live;
}

/** What exists of one Seaweed, all of it just read from the server. */
export class Scene {
  readonly #found = new Map<string, Found>();

  constructor(
    readonly seaweed: Seaweed,
    found: readonly Found[],
    readonly claims: readonly Claim[],
    /** Whether the cluster has the CRD of ServiceMonitors. */
    readonly hasMonitors: boolean,
  ) {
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

export type Run =
  | { readonly is: 'running' }
  | { readonly is: 'succeeded'; readonly at: string }
  | { readonly is: 'failed'; readonly at: string; readonly why: string };

export function runOf({ metadata, status }: Live): Run {
  const end = status?.conditions?.find((each) => each.status === 'True' && ['Complete', 'Failed'].includes(each.type));
  if (!end) return { is: 'running' };
  const at = status?.completionTime ?? end.lastTransitionTime ?? metadata.creationTimestamp ?? '';
  return end.type === 'Complete' ? { is: 'succeeded', at } : { is: 'failed', at, why: end.message ?? 'it failed' };
}
