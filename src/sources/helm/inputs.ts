import { RENDER_LIMITS } from '../../domain/addon/limits.js';
import { annotated, type Manifest, RenderError } from '../../domain/manifest.js';
import { type Redact, redacting } from '../../domain/redact.js';
import { isMarkedToKeep } from '../../domain/removal/data.js';
import type { Stored } from '../../resources/meta.js';
import { DELETION_ORPHAN } from '../../resources/ocm/addon.js';
import { tooLarge } from '../../resources/size.js';
import type { Values } from '../../resources/values.js';
import { proxyParts } from '../additions.js';
import { assertSmallEnough } from '../limits.js';
import { adjustPods } from '../pods.js';
import type { RevisionHashes, Revisions } from '../revisions.js';
import { type Destination, registriesFor } from '../template/render.js';
import { substitute } from '../variables.js';
import { type ChartObject, isFromCrds, isHook } from './output.js';
import { chartInput, type ChartInput } from './revision.js';
import { type Layer, merged } from './values.js';

// What Troupe does before Helm renders, and after.

/** The chart's values on one cluster, and what keeps the secret ones out of messages. Throws `RenderError`. */
export function valuesFor(blueprint: ChartInput, cluster: Stored): { values: Values; redact: Redact } {
  const { chart, layers, config } = blueprint;
  const values = new Map([
    ...(config?.customizedVariables ?? []).map(({ name, value = '' }) => [name, value] as const),
    ['CLUSTER_NAME', cluster.metadata.name],
    ['INSTALL_NAMESPACE', chart.namespace],
  ]);
  let size = 0;
  const count = (length: number): void => {
    if ((size += length) > RENDER_LIMITS.bytes) {
      throw new RenderError(`with variables filled in, the values are ${tooLarge(RENDER_LIMITS)}`);
    }
  };
  const fill = (layer: Layer): Values => {
    try {
      return substitute(layer.values, { values, clusterLabels: cluster.metadata.labels, count }) as Values;
    } catch (error) {
      if (!(error instanceof RenderError) || size > RENDER_LIMITS.bytes) throw error;
      if (!layer.secret) throw new RenderError(error.message.replace('the template uses', 'the values use'));
      throw new RenderError('the values in a Secret use a variable or a cluster label that is not defined');
    }
  };
  const filled = layers.map(fill);
  return { values: merged(filled), redact: redacting(filled.filter((_, i) => layers[i]?.secret)) };
}

/** The same for any revision of an install, be it a chart's or not. */
export async function redactorFor(
  revisions: Revisions,
  addon: string,
  source: RevisionHashes | undefined,
): Promise<Redact> {
  const blueprint = source && (await chartInput(revisions, addon, source));
  return redacting(blueprint?.layers.flatMap(({ values, secret }) => (secret ? values : [])) ?? []);
}

export const asOrphan = (manifest: Manifest): Manifest => annotated(manifest, { [DELETION_ORPHAN]: '' });

/** What stays on the cluster: all but the hooks. Unless a config or the cluster asks for it, no pod is changed. */
export function objectsOf(
  pieces: readonly ChartObject[],
  { chart, config }: ChartInput,
  { addon, cluster, by }: Destination,
): Manifest[] {
  const { env, mounts, objects } = proxyParts(addon, config);
  const changes = { env, mounts, config, registries: registriesFor(config, cluster), withoutRepeats: by === 'push' };
  const own = pieces.filter((piece) => !isHook(piece));
  const adjusted = adjustPods(
    own.map(({ manifest }) => manifest),
    changes,
  ).map((manifest, i) => ((own[i] && isFromCrds(own[i])) || isMarkedToKeep(manifest) ? asOrphan(manifest) : manifest));
  const { namespace } = chart;
  const all = [...adjusted, ...objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }))];
  // The render itself was measured when it was made.
  if (config ?? changes.registries) assertSmallEnough(all);
  return all;
}
