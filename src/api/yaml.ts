import { parseJson, toJson } from '../resources/json.js';
import type { SizeLimits } from '../resources/size.js';
import { NotYaml, toYaml, YamlReader } from '../resources/yaml.js';

/** Text on both sides, so that it crosses to a worker cheaply. */
export type Conversion =
  | { readonly to: 'yaml'; readonly text: string }
  | { readonly to: 'json'; readonly text: string; readonly limits: SizeLimits };

export type Result =
  { readonly is: 'done'; readonly text: string } | { readonly is: 'refused'; readonly problem: string };

export function convert(job: Conversion): Result {
  if (job.to === 'yaml') return { is: 'done', text: toYaml(parseJson(job.text)) };
  try {
    const documents = new YamlReader(job.limits, { uniqueKeys: true }).documentsIn(job.text);
    if (documents.length === 1) return { is: 'done', text: toJson(documents[0]) };
    return { is: 'refused', problem: `it has ${documents.length} documents, and must have one` };
  } catch (error) {
    if (error instanceof NotYaml) return { is: 'refused', problem: error.message };
    throw error;
  }
}
