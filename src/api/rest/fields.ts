import { z } from 'zod';
import { crdOf } from '../../resources/crd.js';
import { memoized } from '../../resources/memoized.js';
import { storedObject } from '../../resources/meta.js';
import { isMap, memberOf } from '../../resources/values.js';
import type { ResourceType } from './catalog.js';

export type JsonSchema = z.core.JSONSchema.BaseSchema;
export type Scalar = string | number | boolean;

/** Something that a collection can be filtered or sorted by. */
export interface Field {
  /** With any short form spelt out. */
  readonly name: string;
  readonly type: 'string' | 'number' | 'boolean' | 'any';
  /** Several values where the path leads through a list, and none where it is missing. */
  read(item: unknown): Scalar[];
}

/** The API adds these to every object. A kind's own field of such a name is shown with an underscore before it. */
export const ENVELOPE: readonly string[] = ['id', 'type', 'links', 'actions'];
const SHORT_FORMS = /^(name$|namespace$|creationTimestamp$|labels\.|annotations\.)/;

const isScalar = (value: unknown): value is Scalar => ['string', 'number', 'boolean'].includes(typeof value);
const node = (value: unknown): JsonSchema | undefined => (isMap(value) ? value : undefined);

export function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  return z.toJSONSchema(schema, { target: 'openapi-3.0', io: 'input', unrepresentable: 'any' });
}

const crdVersions = z.object({
  versions: z.array(z.object({ schema: z.object({ openAPIV3Schema: z.custom<JsonSchema>() }) })),
});

/** The JSON Schema of one item of a type. */
export const shapeOf = memoized((type: ResourceType): JsonSchema => {
  if (type.is === 'computed') return { ...jsonSchemaOf(type.item), description: type.description };
  const { required, ...whole } = crdVersions.parse(crdOf(type.kind).spec).versions[0]?.schema.openAPIV3Schema ?? {};
  const shown = (name: string): string => (ENVELOPE.includes(name) ? `_${name}` : name);
  const own = Object.entries(whole.properties ?? {}).map(([name, field]) => [shown(name), field] as const);
  // The hub fills in most of the metadata, so a client need not.
  const metadata = { ...jsonSchemaOf(storedObject.shape.metadata), required: undefined };
  const properties = { id: { type: 'string', readOnly: true }, ...Object.fromEntries(own), metadata } as const;
  return { ...whole, required: required?.map(shown), properties };
});

const elementOf = (schema: JsonSchema): JsonSchema =>
  schema.type === 'array' ? elementOf(node(schema.items) ?? {}) : schema;
const isFreeForm = (schema: JsonSchema): boolean => schema['x-kubernetes-preserve-unknown-fields'] === true;

/** The keys that a dotted name leads through, and what it leads to. The key of a map of text may itself hold dots. */
export function locate(root: JsonSchema, name: string): { keys: string[]; schema: JsonSchema } | undefined {
  const rest = (
    SHORT_FORMS.test(name) && !root.properties?.[name.split('.', 1)[0] ?? ''] ? `metadata.${name}` : name
  ).split('.');
  const keys: string[] = [];
  let schema = root;
  for (let key = rest.shift(); key !== undefined; key = rest.shift()) {
    const declared = node(memberOf(schema.properties, key));
    const entry = declared ? undefined : node(schema.additionalProperties);
    if (!declared && isFreeForm(schema)) return { keys: [...keys, key, ...rest], schema: {} };
    const next = declared ?? entry;
    if (!next || key === '') return undefined;
    schema = elementOf(next);
    keys.push(entry && schema.type !== 'object' ? [key, ...rest.splice(0)].join('.') : key);
  }
  return { keys, schema };
}

function valuesAt(item: unknown, keys: readonly string[]): unknown[] {
  return keys.reduce<unknown[]>((values, key) => values.flatMap((value) => memberOf(value, key)), [item]);
}

/** `conditions.Available` is the status of that condition. */
function conditionField(root: JsonSchema, name: string): Field | undefined {
  const wanted = /^conditions\.(.+)$/.exec(name)?.[1];
  const keys = wanted === undefined ? undefined : locate(root, 'status.conditions')?.keys;
  if (!keys) return undefined;
  const read = (item: unknown): Scalar[] =>
    valuesAt(item, keys)
      .filter((condition) => memberOf(condition, 'type') === wanted)
      .map((condition) => memberOf(condition, 'status'))
      .filter(isScalar);
  return { name, type: 'string', read };
}

export function fieldOf(root: JsonSchema, name: string): Field | undefined {
  const found = locate(root, name);
  if (!found) return conditionField(root, name);
  const { keys, schema } = found;
  if (schema.type === 'object') return undefined;
  const declared = schema.type === 'integer' ? 'number' : schema.type;
  const type = declared === 'string' || declared === 'number' || declared === 'boolean' ? declared : 'any';
  return { name: keys.join('.'), type, read: (item) => valuesAt(item, keys).filter(isScalar) };
}

/** The names that `fieldOf` accepts, with `*` for the key of a map. */
export function fieldNames(schema: JsonSchema, prefix = ''): string[] {
  const entry = node(schema.additionalProperties);
  const members = Object.entries({ ...schema.properties, ...(entry && { '*': entry }) });
  return members.flatMap(([key, value]) => {
    const inner = elementOf(node(value) ?? {});
    return inner.type === 'object' ? fieldNames(inner, `${prefix}${key}.`) : [prefix + key];
  });
}

/** Only the parts of a value that the paths lead to. */
export function pick(value: unknown, paths: readonly (readonly string[])[]): unknown {
  if (Array.isArray(value)) return value.map((each) => pick(each, paths));
  if (!isMap(value) || paths.some((keys) => keys.length === 0)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, inner]) => {
      const below = paths.filter(([first]) => first === key).map((keys) => keys.slice(1));
      return below.length > 0 ? [[key, pick(inner, below)]] : [];
    }),
  );
}
