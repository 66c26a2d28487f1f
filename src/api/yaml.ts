import { isScalar, parseAllDocuments, stringify, visit } from 'yaml';
import { messageOf } from '../system/errors.js';

/** Text on both sides, so that it crosses to a worker cheaply. */
export interface Job {
  readonly to: 'json' | 'yaml';
  readonly text: string;
}

export type Result =
  { readonly is: 'done'; readonly text: string } | { readonly is: 'refused'; readonly problem: string };

const LONGEST_EXPANSION = 4 * 1024 * 1024;

function toJson(text: string): string {
  // The library's own check for repeated keys takes quadratic time.
  const all = parseAllDocuments(text, { uniqueKeys: false, merge: true, logLevel: 'silent' });
  const documents = all.filter(({ contents }) => contents && !(isScalar(contents) && contents.value === null));
  const [fault] = all.flatMap(({ errors }) => errors);
  if (fault) throw new Error(fault.message.split(':\n', 1)[0]);
  const [document] = documents;
  if (!document || documents.length > 1) throw new Error(`it has ${documents.length} documents, and must have one`);
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<string>();
      for (const { key } of items) {
        if (!isScalar(key)) throw new Error('a key is not plain text');
        const name = String(key.value);
        if (seen.has(name)) throw new Error(`the key ${JSON.stringify(name)} is repeated`);
        seen.add(name);
      }
    },
  });
  let size = 0;
  return JSON.stringify(document.toJS(), (key, value: unknown) => {
    size += typeof value === 'string' ? key.length + value.length : key.length / 8;
    if (size > LONGEST_EXPANSION) throw new Error('its aliases make it too large');
    if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`${key} is not a finite number`);
    return value;
  });
}

export function convert({ to, text }: Job): Result {
  // Quoted as YAML 1.1 needs, or kubectl would read the text "no" as false.
  if (to === 'yaml') return { is: 'done', text: stringify(JSON.parse(text), { compat: 'yaml-1.1', lineWidth: 0 }) };
  try {
    return { is: 'done', text: toJson(text) };
  } catch (error) {
    return { is: 'refused', problem: messageOf(error) };
  }
}
