import { z } from 'zod';
import { MIB, type SizeLimits } from '../../resources/size.js';
import { isMap, type Values } from '../../resources/values.js';
import { NotYaml, YamlReader } from '../../resources/yaml.js';

/** Of a Chart's values, and again of a cluster's own. */
export const VALUES_LIMITS: SizeLimits = { bytes: 3 * MIB, values: 150_000 };

/** The values from one place. `secret` says that they may not be shown. */
export const layerSchema = z.object({ values: z.custom<Values>(isMap), secret: z.boolean() });
export type Layer = z.infer<typeof layerSchema>;

/** As Helm merges values files: maps deeply, anything else whole. A null stays, for Helm to unset the default. */
export function merged(layers: readonly Values[]): Values {
  // For each key, the values that still count: a run of maps, or one thing that is not a map.
  const runs = new Map<string, unknown[]>();
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer))) {
    const run = runs.get(key);
    if (run && isMap(run[0]) && isMap(value)) run.push(value);
    else runs.set(key, [value]);
  }
  return Object.fromEntries([...runs].map(([key, run]) => [key, run.length > 1 ? merged(run as Values[]) : run[0]]));
}

/** Reads a values file. Throws `NotYaml`. */
export function valuesIn(text: string): Values {
  const documents = new YamlReader(VALUES_LIMITS).documentsIn(text);
  if (!documents.every(isMap)) throw new NotYaml('it is not a map of values');
  return merged(documents);
}
