import type { Stored } from '../../resources/meta.js';
import { DELETION_ORPHAN } from '../../resources/ocm/addon.js';
import type { Hashes, Revisions } from '../common/revisions.js';
import { isMarkedToKeep } from '../removal/data.js';
import { proxyParts } from '../templates/additions.js';
import { annotated, type Manifest, RenderError } from '../templates/manifest.js';
import { adjustPods } from '../templates/pods.js';
import { type Destination, registriesFor, SIZE_LIMIT } from '../templates/render.js';
import { substitute } from '../templates/variables.js';
import { isFromCrds, isHook, type Piece } from './pieces.js';
import { type ChartBlueprint, chartBlueprint } from './revision.js';
import { type Conceal, concealing, type Layer, merged, type Values } from './values.js';

// What Troupe does before Helm renders, and after.

/** The chart's values on one cluster, and what keeps the secret ones out of messages. Throws `RenderError`. */
export function valuesFor(blueprint: ChartBlueprint, cluster: Stored): { values: Values; conceal: Conceal } {
  const { chart, layers, config } = blueprint;
  const values = new Map([
    ...(config?.customizedVariables ?? []).map(({ name, value = '' }) => [name, value] as const),
    ['CLUSTER_NAME', cluster.metadata.name],
    ['INSTALL_NAMESPACE', chart.namespace],
  ]);
  let size = 0;
  const count = (length: number): void => {
    if ((size += length) > SIZE_LIMIT) throw new RenderError('the values are larger than the limit of 8 MiB');
  };
  const fill = (layer: Layer): Values => {
    try {
      return substitute(layer.values, { values, clusterLabels: cluster.metadata.labels, count }) as Values;
    } catch (error) {
      if (!(error instanceof RenderError)) throw error;
      if (!layer.secret) throw new RenderError(error.message.replace('the template uses', 'the values use'));
      throw new RenderError('the values in a Secret use a variable or a cluster label that is not defined');
    }
  };
  const filled = layers.map(fill);
  return { values: merged(filled), conceal: concealing(filled.filter((_, i) => layers[i]?.secret)) };
}

/** The same for any revision of an install, be it a chart's or not. */
export async function concealFor(revisions: Revisions, addon: string, source: Hashes | undefined): Promise<Conceal> {
  const blueprint = source && (await chartBlueprint(revisions, addon, source));
  return concealing(blueprint?.layers.flatMap(({ values, secret }) => (secret ? values : [])) ?? []);
}

export const asOrphan = (manifest: Manifest): Manifest => annotated(manifest, { [DELETION_ORPHAN]: '' });

/** What stays on the cluster: all but the hooks. Unless a config or the cluster asks for it, no pod is changed. */
export function objectsOf(
  pieces: readonly Piece[],
  { chart, config }: ChartBlueprint,
  { addon, cluster, by }: Destination,
): Manifest[] {
  const { env, mounts, objects } = proxyParts(addon, config);
  const changes = { env, mounts, config, registries: registriesFor(config, cluster), withoutRepeats: by === 'push' };
  const own = pieces
    .filter((piece) => !isHook(piece))
    .map((piece) => {
      const manifest = adjustPods(piece.manifest, changes);
      return isFromCrds(piece) || isMarkedToKeep(manifest) ? asOrphan(manifest) : manifest;
    });
  const { namespace } = chart;
  return [...own, ...objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }))];
}
