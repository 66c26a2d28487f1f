import type { Common } from './schema.js';

/** The value that `extraArgs` gives to a flag, as `-name=value` or `-name value`. The last one wins, as in weed. */
export function extraFlagOf({ extraArgs = [] }: Common, name: string): string | undefined {
  const pattern = new RegExp(`(?:^|\\s)--?${name}(?:=|\\s+)(\\S*)`, 'g');
  return [...extraArgs.join(' ').matchAll(pattern)].at(-1)?.[1]?.replace(/['"]/g, '');
}
