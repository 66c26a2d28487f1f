// JSON that keeps every digit of a 64-bit integer, independently of how Troupe does so.

export type Json = string | number | bigint | boolean | null | readonly Json[] | JsonObject;
export interface JsonObject {
  readonly [key: string]: Json | undefined;
}

const MARK = 'bigint:';

export const isList = (value: unknown): value is readonly Json[] => Array.isArray(value);
export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !isList(value);

export function toJson(value: unknown, indent?: number): string {
  const marked = (_: string, each: unknown): unknown => (typeof each === 'bigint' ? `${MARK}${String(each)}` : each);
  return JSON.stringify(value ?? null, marked, indent).replace(/"bigint:(-?\d+)"/g, '$1');
}

export function fromJson(text: string): unknown {
  const marked = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\d.])-?\d{16,}(?![\d.e])/g, (token) =>
    token.startsWith('"') ? token : `"${MARK}${token}"`,
  );
  return JSON.parse(marked, (_, each: unknown) =>
    typeof each === 'string' && each.startsWith(MARK) ? BigInt(each.slice(MARK.length)) : each,
  );
}

export function at(value: Json | undefined, ...keys: readonly string[]): Json | undefined {
  return keys.reduce((parent, key) => (isObject(parent) ? parent[key] : undefined), value);
}

export function listAt(value: Json | undefined, ...keys: readonly string[]): readonly Json[] {
  const found = at(value, ...keys);
  return isList(found) ? found : [];
}
