import { toJson } from './json.js';

export const MIB = 1024 * 1024;
/** Code that walks a value may recurse this far. The deepest CRDs have less than half as many levels. */
export const DEPTH_LIMIT = 100;
export const TOO_DEEP = `nested deeper than the limit of ${DEPTH_LIMIT} levels`;

export interface SizeLimits {
  /** Of its JSON. */
  readonly bytes: number;
  /** Each map, list and scalar is one. They cost far more memory than their text does. */
  readonly values: number;
}

/** The message completes "it is …". */
export class OverLimit extends Error {}

export const sizeOf = (bytes: number): string => (bytes % MIB === 0 ? `${bytes / MIB} MiB` : `${bytes / 1024} KiB`);
export const tooLarge = ({ bytes }: SizeLimits): string => `larger than the limit of ${sizeOf(bytes)}`;

/**
 * Adds up the size that values would have once written out. Parts that are shared count each time that they are used, as
 * YAML aliases are. It stops at the limit, so measuring a value of any size is quick. Its count is a lower bound.
 */
export class SizeMeter {
  #bytes = 0;
  #values = 0;

  /** With `slack`, it stops only at so many times the limits. */
  constructor(
    private readonly limits: SizeLimits,
    private readonly slack = 1,
  ) {}

  /** Throws `OverLimit`. */
  add(value: unknown, depth = 0): void {
    const { limits, slack } = this;
    this.#bytes += typeof value === 'string' ? value.length + 2 : 1;
    if (this.#bytes > limits.bytes * slack) throw new OverLimit(tooLarge(limits));
    if (++this.#values > limits.values * slack) {
      throw new OverLimit(`larger than the limit of ${limits.values.toLocaleString('en')} maps, lists and scalars`);
    }
    if (typeof value !== 'object' || value === null) return;
    if (depth >= DEPTH_LIMIT) throw new OverLimit(TOO_DEEP);
    if (Array.isArray(value)) {
      for (const item of value) this.add(item, depth + 1);
      return;
    }
    for (const key in value) {
      const member: unknown = Reflect.get(value, key);
      if (member === undefined) continue;
      this.#bytes += key.length + 3;
      this.add(member, depth + 1);
    }
  }
}

/** Completes "it is …" if the value is past a limit. */
export function excessOf(value: unknown, limits: SizeLimits): string | undefined {
  try {
    new SizeMeter(limits).add(value);
  } catch (error) {
    if (error instanceof OverLimit) return error.message;
    throw error;
  }
  // Escapes and punctuation are still to be counted, and now it is safe to write the value out.
  return Buffer.byteLength(toJson(value ?? null)) > limits.bytes ? tooLarge(limits) : undefined;
}
