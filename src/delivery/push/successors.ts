import { type Identity, idOf } from '../../domain/manifest.js';
import { ignoring } from '../../kube/api.js';
import { metadataOf } from '../../resources/kind.js';
import { CLUSTER_LABEL, isCleared } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import type { AdopterOf } from '../adopters.js';
import { kindOf } from './live.js';
import type { Target } from './target.js';

/** Who takes over an object that leaves an install. An alias is the same add-on under another name for this API server. */
export type Successor =
  { readonly is: 'alias'; readonly cluster: string } | { readonly is: 'adopter'; readonly addon: string };

export type SuccessorOf = (object: Identity) => Successor | undefined;

export async function successorsFor(
  target: Target,
  objects: readonly Identity[],
  adopterOf: AdopterOf | undefined,
): Promise<SuccessorOf> {
  const unclaimed = new Set(objects.map(idOf));
  const aliases = new Map<string, string>();
  for (const { cluster, addon, inventory } of await target.inventory.others('any cluster name')) {
    if (addon !== target.addon || !inventory) continue;
    const shared = inventory.objects.filter((entry) => !entry.pruning && !entry.borrowed && unclaimed.has(idOf(entry)));
    const install = shared.length > 0 && (await target.context.readInstall(cluster));
    if (!install || (isDeleting(install) && isCleared(install))) continue;
    for (const id of shared.map(idOf)) if (unclaimed.delete(id)) aliases.set(id, cluster);
  }
  return (object) => {
    const [cluster, addon] = [aliases.get(idOf(object)), adopterOf?.(object)];
    if (cluster !== undefined) return { is: 'alias', cluster };
    return addon === undefined ? undefined : { is: 'adopter', addon };
  };
}

/** An alias watches, and later deletes, only what carries its own name. */
export async function passToAlias({ api, cluster }: Target, object: Identity, alias: string): Promise<void> {
  const kind = await kindOf(api, object);
  const live = kind && (await api.get(metadataOf(kind), object));
  if (!kind || live?.metadata.labels?.[CLUSTER_LABEL] !== cluster) return;
  await api.patch(metadataOf(kind), live, { metadata: { labels: { [CLUSTER_LABEL]: alias } } }).catch(ignoring(404));
}
