const EXAMPLES = 5;

function listed(shown: readonly string[], total: number): string {
  return shown.join(', ') + (total > shown.length ? ` and ${total - shown.length} more` : '');
}

/** "a, b, c and 7 more": a status stays small at any fleet size. */
export function examples(names: readonly string[], most = EXAMPLES): string {
  return listed(names.slice(0, most), names.length);
}

/** The `examples` that sort first. They are picked in one pass, because the names may be a whole fleet's. */
export function examplesByName(names: readonly string[]): string {
  let first: string[] = [];
  for (const name of names) {
    const last = first[EXAMPLES - 1];
    if (last === undefined || name < last) first = [...first, name].sort().slice(0, EXAMPLES);
  }
  return listed(first, names.length);
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
