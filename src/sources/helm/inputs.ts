import { RENDER_LIMITS } from '../../domain/addon/limits.js';
import { deliveryModeOf } from '../../domain/delivery-mode.js';
import { type Manifest, RenderError } from '../../domain/manifest.js';
import { asOrphan, isMarkedToKeep } from '../../domain/removal/data.js';
import type { Stored } from '../../resources/meta.js';
import { tooLarge } from '../../resources/size.js';
import type { Values } from '../../resources/values.js';
import { proxyParts } from '../additions.js';
import { assertSmallEnough } from '../limits.js';
import { adjustPods, registriesFor } from '../pods.js';
import type { Destination } from '../source.js';
import { substitute } from '../variables.js';
import { type ChartObject, isFromCrds, isHook } from './output.js';
import type { ChartInput } from './revision.js';
import { type Layer, merged } from './values.js';

// What Troupe does before Helm renders, and after.

/** Each layer of values with the variables filled in. Throws `RenderError`. */
function filledIn({ chart, layers, config }: ChartInput, cluster: Stored): Values[] {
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
  return layers.map(fill);
}

/** The chart's values on one cluster. Throws `RenderError`. */
export const valuesFor = (input: ChartInput, cluster: Stored): Values => merged(filledIn(input, cluster));

/** The values that came from Secrets, as they are written and as they are on the cluster. */
export function secretValuesOf(input: ChartInput, cluster: Stored | undefined): Values[] {
  const layers = input.layers.filter(({ secret }) => secret);
  const written = layers.map(({ values }) => values);
  try {
    return cluster ? [...written, ...filledIn({ ...input, layers }, cluster)] : written;
  } catch (error) {
    if (error instanceof RenderError) return written;
    throw error;
  }
}

/** What stays on the cluster: all but the hooks. Unless a config or the cluster asks for it, no pod is changed. */
export function objectsOf(
  pieces: readonly ChartObject[],
  { chart, config }: ChartInput,
  { addon, cluster }: Destination,
): Manifest[] {
  const { env, mounts, objects } = proxyParts(addon, config);
  const changes = {
    env,
    mounts,
    config,
    registries: registriesFor(config, cluster),
    withoutRepeats: deliveryModeOf(cluster).isDirect,
  };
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
