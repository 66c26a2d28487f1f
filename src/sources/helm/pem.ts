import { sha256 } from '../../resources/hash.js';
import { isMap } from '../../resources/values.js';

// PEM blocks, wherever a chart may put them: plain, indented, in a JSON string, or in base64 up to twice over.

const BLOCK = /-----BEGIN ([A-Z ]{1,30})-----((?:\\n|\s){0,100})([^-]{1,20000})-----END \1-----/g;
const SHORTEST = 100;
const BASE64 = new RegExp(`(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{${SHORTEST},}={0,2}`, 'g');
const DEEPEST = 2;

export const CERTIFICATE = 'CERTIFICATE';

export interface Block {
  readonly label: string;
  /** In base64, on one line. */
  readonly body: string;
}

export const fingerprintOf = ({ body }: Block): string => sha256(body).slice(0, 32);

export const pemOf = ({ label, body }: Block, separator = '\n'): string =>
  [`-----BEGIN ${label}-----`, ...(body.match(/.{1,64}/g) ?? []), `-----END ${label}-----`].join(separator);

/** Gives the blocks that take one block's place, or nothing to leave it. `path` leads to its text. */
type Replace = (block: Block, path: readonly string[]) => readonly Block[] | undefined;

function inText(text: string, replace: (block: Block) => ReturnType<Replace>, depth = 0): string {
  if (text.length < SHORTEST) return text;
  const plain = text.replace(BLOCK, (whole, label: string, separator: string, lines: string) => {
    const blocks = replace({ label, body: lines.replace(/\\n|\s/g, '') });
    return blocks?.map((block) => pemOf(block, separator)).join(separator) ?? whole;
  });
  if (depth === DEEPEST) return plain;
  return plain.replace(BASE64, (word) => {
    const inner = Buffer.from(word, 'base64').toString('latin1');
    const replaced = inText(inner, replace, depth + 1);
    return replaced === inner ? word : Buffer.from(replaced, 'latin1').toString('base64');
  });
}

/** The value with blocks replaced. Whatever has no replaced block in it is the very same value as before. */
export function withBlocks<T>(value: T, replace: Replace, path: readonly string[] = []): T {
  if (typeof value === 'string') return inText(value, (block) => replace(block, path)) as T;
  if (!isMap(value) && !Array.isArray(value)) return value;
  const before: [string, unknown][] = Object.entries(value);
  const after = before.map(([key, member]) => [key, withBlocks(member, replace, [...path, key])] as const);
  if (after.every(([, member], i) => member === before[i]?.[1])) return value;
  return (Array.isArray(value) ? after.map(([, item]) => item) : Object.fromEntries(after)) as T;
}

export function blocksIn(value: unknown): (Block & { readonly path: readonly string[] })[] {
  const blocks: ReturnType<typeof blocksIn> = [];
  withBlocks(value, (block, path) => void blocks.push({ ...block, path }));
  return blocks;
}

export const fingerprintsIn = (value: unknown): string[] =>
  blocksIn(value)
    .filter(({ label }) => label === CERTIFICATE)
    .map(fingerprintOf);
