import { stripVTControlCharacters } from 'node:util';
import { type Effect, isRemoval, type ObjectChange, shared, type SharedEffect } from '../../operations/effects.js';
import type { Order } from '../../operations/order.js';
import { counted, examples } from '../../resources/examples.js';
import { grouped } from '../../system/grouped.js';
import { plain } from '../output.js';
import { describeOrder, describeStagesEdit, notesOn, type Quoting, type Report, totals } from './effects.js';
import { changeLines } from './views.js';

// A preview as a comment on a pull request. Whatever Troupe did not write is in a code span, a fence or <code>, where
// GitHub reads no markup, mention or link.

/** GitHub takes 65,536 characters. No character is smaller than a byte, and a workflow may add a line of its own. */
const COMMENT_BYTES = 65_000;
/** What problems and notes may take. */
const ASIDE_BYTES = 6000;
/** Left for each later section, so that it can at least say what it lacks. */
const RESERVE_BYTES = 1500;
const LONGEST_TEXT = 1000;
const SOME_NAMES = 12;

/** Paragraphs and other blocks, which get an empty line between them. */
type Blocks = readonly string[];

const bytesOf = (blocks: Blocks): number => blocks.reduce((sum, block) => sum + Buffer.byteLength(block) + 2, 0);

/** One line of limited length. GitHub's parser takes no more than 80 backticks as the ends of a code span. */
function cut(text: string): string {
  const short = text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT).replace(/\p{Cs}$/u, '')}…` : text;
  return plain(short).replace(/(`{16})`+/g, '$1…');
}

/** More backticks than the text has in a row. */
function backticksFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));
}

function code(given: string): string {
  const text = cut(given).trim() || ' ';
  const [ticks, padding] = [backticksFor(text, 1), text.includes('`') ? ' ' : ''];
  return ticks + padding + text + padding + ticks;
}

const htmlCode = (text: string): string =>
  `<code>${cut(text).replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`)}</code>`;

function fenced(lines: readonly string[], language = 'diff'): string {
  const text = lines.map((line) => cut(stripVTControlCharacters(line))).join('\n');
  const ticks = backticksFor(text, 3);
  return `${ticks}${language}\n${text}\n${ticks}`;
}

const namesOf = (names: readonly string[], most = SOME_NAMES): string => examples(names.map(code), most);
/** Plain words read better outside a code span, and can mean nothing to Markdown. */
const words = (text: string): string => (/^[A-Za-z][A-Za-z ,'-]{0,200}$/.test(text) ? text : code(text));

/** The first form that fits. If none does, as much of the last as does. */
function section(title: string, forms: readonly (() => Blocks)[], room: number): Blocks {
  let blocks: Blocks = [];
  for (const form of forms) {
    blocks = form();
    if (blocks.length === 0) return [];
    if (bytesOf([title, ...blocks]) <= room) return [title, ...blocks];
  }
  const more = (count: number): string =>
    `… and ${count} more, for which a comment has no room. \`-o wide\` shows all.`;
  let left = room - bytesOf([title, more(blocks.length)]);
  const fitting = blocks.filter((block) => bytesOf([block]) <= left && (left -= bytesOf([block])) >= 0);
  return [title, ...fitting, more(blocks.length - fitting.length)];
}

function countsOf(objects: readonly ObjectChange[]): string[] {
  const byKind = grouped(objects, ({ is, object }) => `${is === 'kept' ? '=' : '-'} ${object.split(' ')[0] ?? ''}`);
  return [...byKind].map(([kind, alike]) => `${kind}: ${counted(alike.length, 'object')}`);
}

const exampleNote = ({ isExample, cluster }: SharedEffect): string =>
  isExample ? `This is for ${code(cluster)}, and the others have their own names in its place.` : '';

function removalBlock(
  effect: SharedEffect,
  mostNames: number,
  linesOf: (objects: readonly ObjectChange[]) => string[],
): string {
  const { addon, is, clusters, held, wait, objects = [] } = effect;
  const subject = `${code(addon)} would ${is === 'lose' ? 'be removed from' : 'change on'} ${namesOf(clusters, mostNames)}`;
  const asides = [
    held && `**Held:** ${words(held)}.`,
    is === 'lose' && wait && `It would wait, because ${words(wait)}.`,
  ];
  const lead = [`${subject}.`, exampleNote(effect), ...asides].filter(Boolean).join(' ');
  return objects.length > 0 ? `${lead}\n\n${fenced(linesOf(objects))}` : lead;
}

/** Each object by name for as long as there is room, and then by its kind or its add-on. */
function removalForms(effects: readonly Effect[]): (() => Blocks)[] {
  const removals = effects
    .map((effect) => ({ ...effect, objects: effect.objects?.filter(isRemoval), note: undefined }))
    .filter(({ is, held, objects }) => is === 'lose' || held !== undefined || objects?.length);
  removals.sort((a, b) => Number(!a.held) - Number(!b.held));
  const groups = shared(removals);
  const byName = (objects: readonly ObjectChange[]): string[] => changeLines(objects, 'table');
  return [
    () => shared(removals, { exactly: true }).map((group) => removalBlock(group, Infinity, byName)),
    () => groups.map((group) => removalBlock(group, SOME_NAMES, byName)),
    () => groups.map((group) => removalBlock(group, SOME_NAMES, countsOf)),
    () =>
      [...grouped(removals, ({ addon }) => addon)].map(([addon, own]) => `${code(addon)}: ${totals(own).join(' ')}`),
  ];
}

function orderBlock(order: Order, mostNames: number, mostSteps: number): string {
  const quoting: Quoting = { names: (names) => namesOf(names, mostNames), text: words };
  const { title, steps, notes } = describeOrder(order, quoting);
  const more = steps.length > mostSteps ? [`… and ${counted(steps.length - mostSteps, 'more step')}.`] : [];
  return [title, steps.slice(0, mostSteps).join('\n'), ...more, ...notes.slice(0, mostSteps)].join('\n\n');
}

function detailsBlock(effect: SharedEffect, most: number): string {
  const { addon, is, clusters, objects = [], note, commands = [] } = effect;
  const lines = changeLines(objects, 'table', Infinity);
  const shown =
    lines.length > most ? [...lines.slice(0, most), `… and ${counted(lines.length - most, 'more line')}`] : lines;
  return [
    `<details><summary>${counted(clusters.length, 'cluster')} would ${is} ${htmlCode(addon)}</summary>`,
    `On ${namesOf(clusters, most)}. ${exampleNote(effect)}`.trim(),
    note && `Note: ${words(note)}.`,
    shown.length > 0 && fenced(shown),
    commands.length > 0 && `To delete the kept data afterwards, run on ${namesOf(clusters, 1)}:`,
    commands.length > 0 && fenced(commands.slice(0, most), 'sh'),
    '</details>',
  ]
    .filter(Boolean)
    .join('\n\n');
}

function headlineOf({ effects, problems }: Report): string {
  if (problems.length > 0) return counted(problems.length, 'problem');
  const { size } = new Set(effects.map(({ cluster }) => cluster));
  return `${size > 0 ? counted(size, 'cluster') : 'no cluster'} would change`;
}

/** At most `COMMENT_BYTES`. Room goes first to what is pruned or held, then to the order, and last to the fields. */
export function markdownOf(report: Report): string {
  const { effects, order, stageEdits, problems, warnings } = report;
  const head = [
    `### Troupe: ${headlineOf(report)}`,
    ...(effects.length > 0
      ? [
          totals(effects)
            .map((line) => `- ${line}`)
            .join('\n'),
        ]
      : []),
    ...section('#### Problems', [() => problems.map((problem) => fenced([problem], 'text'))], ASIDE_BYTES),
    ...section('#### Warnings', [() => warnings.map((warning) => fenced([warning], 'text'))], ASIDE_BYTES),
    ...section('#### Stages', [() => stageEdits.map((edit) => describeStagesEdit(edit, namesOf))], ASIDE_BYTES),
  ];
  const notes = section('#### Notes', [() => notesOn(report, (names) => namesOf(names, 5))], ASIDE_BYTES);
  let room = COMMENT_BYTES - bytesOf([...head, ...notes]);
  const take = (title: string, forms: readonly (() => Blocks)[], most: number): Blocks => {
    const blocks = section(title, forms, most);
    room -= bytesOf(blocks);
    return blocks;
  };
  const groups = shared(effects);
  const orderForms = [200, SOME_NAMES].map((most) => () => order.map((each) => orderBlock(each, most, most)));
  const detailForms = [1000, 200, 40, 8].map((most) => () => groups.map((each) => detailsBlock(each, most)));
  const removals = take('#### Pruned, kept or held', removalForms(effects), room - 2 * RESERVE_BYTES);
  const turns = take('#### Order', orderForms, Math.max(RESERVE_BYTES, room / 2));
  const details = take('#### Changes', detailForms, room);
  return [...head, ...removals, ...turns, ...details, ...notes].join('\n\n');
}
