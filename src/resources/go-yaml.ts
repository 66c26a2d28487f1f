import { randomInt } from 'node:crypto';
import { isMap } from './values.js';
import { NotYaml, tagOf } from './yaml-scalars.js';

/** What the parser knows of a node that it has just read. It goes on with whatever `result` is then. */
export interface ParsedNode {
  readonly input: string;
  readonly position: number;
  readonly line: number;
  readonly tag?: string | null;
  readonly anchor?: string | null;
  readonly anchorMap?: Record<string, unknown>;
  result: unknown;
}

interface Child {
  readonly is: 'key' | 'merge' | 'value';
  readonly value: unknown;
}

/** What follows a key. After a quoted one, JSON has no space. */
const COLON = /[ \t]*:[\s,\]}]|(?<=["'])[ \t]*:/y;

const refusal = ({ line }: ParsedNode, cause: string): NotYaml =>
  new NotYaml(`it is not valid YAML (line ${line + 1}): ${cause}`);

/** A float as a key: the shortest text for its 32 bits, in Go's `%g`. */
function floatKey(float: number): string {
  const single = Math.fround(float);
  const shortest = [1, 2, 3, 4, 5, 6, 7, 8, 9]
    .map((digits) => Number(single.toPrecision(digits)))
    .find((each) => Math.fround(each) === single);
  const [mantissa, exponent = ''] = (shortest ?? single).toExponential().split('e');
  if (!exponent) return single > 0 ? '.inf' : '-.inf';
  const isPlain = Number(exponent) >= -4 && Number(exponent) < 6;
  return isPlain ? String(shortest) : `${mantissa}e${exponent.replace(/\b\d$/, '0$&')}`;
}

/** `<<` overrides the keys before it, and not only gives way to those after it. */
function mergeInOrder(map: object, children: readonly Child[]): void {
  for (const [at, { is, value: key }] of children.entries()) {
    const value = children[at + 1]?.value;
    if (is === 'key') Reflect.set(map, String(key), value);
    if (is !== 'merge') continue;
    for (const source of [value].flat().reverse()) {
      for (const [name, member] of Object.entries(source ?? {})) Reflect.set(map, name, member);
    }
  }
}

/** Follows the parser through one text, and corrects it where Go's, which Helm and kubectl use, reads otherwise. */
export class GoYaml {
  /** What to give the parser. */
  readonly text: string;
  /** Stands for the backslash of `\'`, an escape that only Go has, until it is known what kind of scalar that is in. */
  readonly #backslash: string | undefined;
  /** What has been read of each open node, if the text may have a merge. */
  readonly #open: Child[][] | undefined;

  constructor(text: string) {
    const mark = String.fromCharCode(...[0, 1, 2, 3].map(() => randomInt(0xe000, 0xf900)));
    this.#backslash = text.includes("\\'") ? mark : undefined;
    this.text = this.#backslash ? text.replace(/\\[\\']/g, (pair) => (pair === "\\'" ? `${mark}'` : pair)) : text;
    this.#open = text.includes('<<') ? [] : undefined;
  }

  open(): void {
    this.#open?.push([]);
  }

  /** Throws `NotYaml`. */
  close(node: ParsedNode): void {
    const { input, position, tag, anchor, anchorMap, result } = node;
    if (this.#backslash && typeof result === 'string') {
      node.result = result.replaceAll(this.#backslash, tag !== '?' && input[position - 1] === '"' ? '' : '\\');
      if (anchor && anchorMap) anchorMap[anchor] = node.result;
    }
    COLON.lastIndex = position;
    const isKey = COLON.test(input);
    // The parser makes this text of a map that is a key, as in `a: {{ b }}`.
    const hasMapAsKey = isMap(result) && Object.hasOwn(result, '[object Object]');
    if (hasMapAsKey || (isKey && (tag === tagOf('null') || Array.isArray(result)))) {
      throw refusal(node, 'a key is null, a list or a map. Quote it');
    }
    // Go reads nothing here, but it is likely a password that begins with `!`.
    if (result === null && /^!./.test(tag ?? '')) throw refusal(node, 'unknown tag');
    if (isKey && tag === tagOf('float')) node.result = floatKey(Number(result));
    this.#merge(node, !isKey ? 'value' : tag === tagOf('merge') ? 'merge' : 'key');
  }

  #merge({ result }: ParsedNode, is: Child['is']): void {
    const children = this.#open?.pop();
    if (isMap(result) && children?.some((child) => child.is === 'merge')) mergeInOrder(result, children);
    this.#open?.at(-1)?.push({ is, value: result });
  }
}
