import { type Identity, idOf } from '../../domain/manifest.js';
import { ignoring } from '../../kube/api.js';
import { metadataOf } from '../../resources/kind.js';
import { CLUSTER_LABEL } from '../../resources/marks.js';
import type { AdopterOf } from '../adopters.js';
import { kindOf } from './live.js';
import type { Target } from './target.js';

/** Who wants an object that an install lets go of. A twin is the same add-on under another name for this API server. */
export type Successor =
  { readonly is: 'twin'; readonly cluster: string } | { readonly is: 'adopter'; readonly addon: string };

export type SuccessorOf = (object: Identity) => Successor | undefined;

export async function successorsFor(
  target: Target,
  objects: readonly Identity[],
  adopterOf: AdopterOf | undefined,
): Promise<SuccessorOf> {
  const unclaimed = new Set(objects.map(idOf));
  const twins = new Map<string, string>();
  for (const { cluster, addon, inventory } of await target.inventory.neighbours('any cluster name')) {
    if (addon !== target.addon || !inventory) continue;
    const shared = inventory.objects.filter((entry) => !entry.pruning && !entry.borrowed && unclaimed.has(idOf(entry)));
    if (shared.length === 0 || !(await target.hub.staysOn(cluster))) continue;
    for (const id of shared.map(idOf)) if (unclaimed.delete(id)) twins.set(id, cluster);
  }
  return (object) => {
    const [cluster, addon] = [twins.get(idOf(object)), adopterOf?.(object)];
    if (cluster !== undefined) return { is: 'twin', cluster };
    return addon === undefined ? undefined : { is: 'adopter', addon };
  };
}

/** A twin watches, and later deletes, only what carries its own name. */
export async function passToTwin({ api, cluster }: Target, object: Identity, twin: string): Promise<void> {
  const kind = await kindOf(api, object);
  const live = kind && (await api.get(metadataOf(kind), object));
  if (!kind || live?.metadata.labels?.[CLUSTER_LABEL] !== cluster) return;
  await api.patch(metadataOf(kind), live, { metadata: { labels: { [CLUSTER_LABEL]: twin } } }).catch(ignoring(404));
}
