import { z } from 'zod';
import { MIB, type SizeLimits } from '../../resources/size.js';
import { NotYaml, YamlReader } from './yaml.js';

/** Of a Chart's values, and again of a cluster's own. */
export const VALUES_LIMITS: SizeLimits = { bytes: 3 * MIB, values: 150_000 };

export type Values = Readonly<Record<string, unknown>>;

export function isMap(value: unknown): value is Values {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const memberOf = (value: unknown, key: string): unknown =>
  isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined;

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

function leavesOf(value: unknown): string[] {
  if (typeof value === 'string' || typeof value === 'number') return [String(value)];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(leavesOf) : [];
}

/** How Helm, a template or an API server might write the text. */
function spellingsOf(text: string): string[] {
  const quoted = JSON.stringify(text).slice(1, -1);
  const inSingleQuotes = quoted.replaceAll('\\"', '"').replaceAll("'", "\\'");
  const lines = text.split('\n').map((line) => line.trim());
  return [quoted, inSingleQuotes, Buffer.from(text).toString('base64'), ...lines];
}

export type Conceal = (message: string) => string;

const ELIDED = '…';
/** Anything shorter would match ordinary words, and is hidden only where it stands in quotes. */
const SHORTEST = 4;
/** Characters of a message, times the spellings that are looked for in it. */
const SEARCH_LIMIT = 100_000_000;

/** Takes these values out of messages. */
export function concealing(secrets: readonly unknown[]): Conceal {
  if (secrets.length === 0) return (message) => message;
  return (message) => {
    const spellings = [...new Set(leavesOf(secrets))]
      .filter(Boolean)
      .flatMap((leaf) => (leaf.length < SHORTEST ? [`"${leaf}"`, `'${leaf}'`] : spellingsOf(leaf)))
      .filter((spelling) => spelling.length >= SHORTEST - 1 && spelling.length <= message.length)
      .sort((a, b) => b.length - a.length);
    // To cut it short could leave half of a value in it.
    if (spellings.length * message.length > SEARCH_LIMIT) {
      return 'the reason is too long to be searched for secret values';
    }
    return (
      spellings
        .reduce((text, spelling) => text.replaceAll(spelling, ELIDED), message)
        // Go's YAML reader quotes the start of a value that it cannot use.
        .replace(/`[^`]*\.\.\.`/g, ELIDED)
    );
  };
}
