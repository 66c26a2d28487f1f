/** What parsed JSON costs depends on its values, not on its bytes: each `{}` takes some sixty. */
export interface JsonLimits {
  readonly values: number;
  readonly depth?: number;
  /** Of one list or object. */
  readonly entries?: number;
}

const [QUOTE, BACKSLASH, COMMA, SPACE] = [0x22, 0x5c, 0x2c, 0x20];
const opens = (code: number): boolean => code === 0x5b || code === 0x7b;
const closes = (code: number): boolean => code === 0x5d || code === 0x7d;

export function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text.charCodeAt(at) !== QUOTE) at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
  return at;
}

/** The first limit that JSON text exceeds, found without building anything. Whether it is JSON is left to the parser. */
export function exceededLimit(text: string, limits: JsonLimits): keyof JsonLimits | undefined {
  const { depth = Infinity, entries = Infinity } = limits;
  /** The entries so far of each list or object around the current one. */
  const outer: number[] = [];
  let [values, current, previous] = [1, 0, 0];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code <= SPACE) continue;
    if (previous === COMMA || (opens(previous) && !closes(code))) {
      if (++values > limits.values) return 'values';
      if (++current > entries) return 'entries';
    }
    if (code === QUOTE) at = endOfString(text, at);
    else if (closes(code)) current = outer.pop() ?? 0;
    else if (opens(code)) {
      if (outer.push(current) > depth) return 'depth';
      current = 0;
    }
    previous = code;
  }
  return undefined;
}
