import { endOfString } from './json-limits.js';

// Kubernetes has 64-bit integers. One whose digits a number would change is held as a bigint, and every other as a number,
// so that equal JSON is always equal values.

/** Every shorter integer fits a number. Written out, it lets V8 skip through the text, which `\d{16}` does not. */
const LONG_DIGITS = new RegExp(`${'\\d'.repeat(16)}\\d*`, 'g');
/** Such digits as a whole number, though maybe inside a string. */
const LONG_INTEGER = /(?<=^|[\s:,[])-?[1-9]\d{15,18}(?![\w.])/y;

/** Past 64 bits, Kubernetes rounds it too. */
export function exactInteger(integer: bigint): number | bigint {
  const number = Number(integer);
  return BigInt.asIntN(64, integer) === integer && String(number) !== String(integer) ? integer : number;
}

function longIntegersIn(text: string): { start: number; digits: string }[] {
  const found = [];
  for (let run; (run = LONG_DIGITS.exec(text));) {
    const start = text[run.index - 1] === '-' ? run.index - 1 : run.index;
    LONG_INTEGER.lastIndex = start;
    const digits = LONG_INTEGER.exec(text)?.[0];
    if (digits && typeof exactInteger(BigInt(digits)) === 'bigint') found.push({ start, digits });
  }
  return found;
}

/** `JSON.parse` with every digit. On the way, such integers are strings with a random mark, which no text can imitate. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  let [mark, marked, copied, stringEnd] = ['', '', 0, -1];
  let quote: number | undefined;
  for (const { start, digits } of longIntegersIn(text)) {
    quote ??= text.indexOf('"');
    for (; quote >= 0 && quote < start; quote = text.indexOf('"', stringEnd + 1)) stringEnd = endOfString(text, quote);
    if (start < stringEnd) continue;
    mark ||= crypto.randomUUID();
    marked += `${text.slice(copied, start)}"${mark}${digits}"`;
    copied = start + digits.length;
  }
  if (!mark) return value;
  return JSON.parse(marked + text.slice(copied), (_, each: unknown) =>
    typeof each === 'string' && each.startsWith(mark) ? BigInt(each.slice(mark.length)) : each,
  );
}

/** `JSON.stringify` for anything that may hold a manifest or values. */
export function toJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    // It throws at a bigint. A replacer is several times slower, so only these values get one.
    const mark = crypto.randomUUID();
    const marked = JSON.stringify(
      value,
      (_, each: unknown) => (typeof each === 'bigint' ? mark + String(each) : each),
      indent,
    );
    return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
  }
}
