import { stripVTControlCharacters } from 'node:util';
import { toJson } from '../resources/json.js';
import { type Flags, oneOf } from './flags.js';

const TONES = { good: 32, warn: 33, bad: 31, note: 36, strong: 1, faint: 2 } as const;
const GAP = '   ';

export type Tone = keyof typeof TONES;
export type Format = 'table' | 'wide' | 'json' | 'yaml';
export type Cell = string | number | undefined | { readonly text: string; readonly tone: Tone | undefined };

export interface Column<T> {
  readonly title: string;
  readonly cell: (row: T) => Cell;
  /** Shown only with `-o wide`. */
  readonly wide?: boolean;
}

export const OUTPUT_FLAGS = {
  output: {
    short: 'o',
    value: '<FORMAT>',
    help: 'table, wide, json or yaml',
    fallback: 'table',
    parse: oneOf<Format>(['table', 'wide', 'json', 'yaml']),
  },
} satisfies Flags;

export const isForPrograms = (format: Format): boolean => format === 'json' || format === 'yaml';

/** Whether the output may be redrawn and coloured. */
export const isTerminal = (): boolean => process.stdout.isTTY && process.env.TERM !== 'dumb';

/** Text from a cluster must not move the cursor, recolour the terminal or pass for a line of its own. */
export function plain(text: string): string {
  return text.replace(/[\t\r\n]+/g, ' ').replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, '\ufffd');
}

/** Makes the text plain, and colours it on a terminal. */
export function paint(tone: Tone | undefined, text: string): string {
  return tone && isTerminal() && !process.env.NO_COLOR ? `\x1b[${TONES[tone]}m${plain(text)}\x1b[0m` : plain(text);
}

function textOf(cell: Cell): string {
  if (typeof cell === 'object') return paint(cell.tone, cell.text);
  return cell === undefined || cell === '' ? '-' : plain(String(cell));
}

/** Lines whose cells start one below the other. */
export function aligned(rows: readonly (readonly Cell[])[]): string[] {
  const texts = rows.map((row) => row.map(textOf));
  const widthOf = (text = ''): number => stripVTControlCharacters(text).length;
  const widths = (texts[0] ?? []).map((_, at) => texts.reduce((most, row) => Math.max(most, widthOf(row[at])), 0));
  const padded = (text: string, at: number): string => text + ' '.repeat((widths[at] ?? widthOf(text)) - widthOf(text));
  return texts.map((row) => row.map(padded).join(GAP).trimEnd());
}

export function table<T>(rows: readonly T[], columns: readonly Column<T>[], format: Format = 'table'): string[] {
  const shown = columns.filter(({ wide }) => !wide || format === 'wide');
  return aligned([shown.map(({ title }) => title), ...rows.map((row) => shown.map(({ cell }) => cell(row)))]);
}

/** A length of time as kubectl writes an age: `45s`, `12m`, `5h`, `3d`. */
export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export const ageOf = (time: string | undefined): Cell => time && age(Date.now() - Date.parse(time));

export function print(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join('\n')}\n`);
}

/** A remark for the person, which stays out of what a pipe reads. */
export function remark(text: string): void {
  process.stderr.write(`${plain(text)}\n`);
}

/** Prints the data for `-o json|yaml`, and otherwise the lines. */
export async function show(format: Format, data: unknown, lines: () => readonly string[]): Promise<void> {
  if (format === 'json') print([toJson(data, 2)]);
  else if (format === 'yaml') print([await yamlOf(data)]);
  else print(lines());
}

/** Prints the rows as `show` does, in a table. A person is told `whenEmpty` if there are none. */
export async function showTable<T>(
  format: Format,
  rows: readonly T[],
  columns: readonly Column<T>[],
  whenEmpty: string,
): Promise<void> {
  if (rows.length === 0 && !isForPrograms(format)) remark(whenEmpty);
  else await show(format, rows, () => table(rows, columns, format));
}

export async function yamlOf(data: unknown): Promise<string> {
  const { toYaml } = await import('../resources/yaml.js');
  return toYaml(data).replace(/\n$/, '');
}
