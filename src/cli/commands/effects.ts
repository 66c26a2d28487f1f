import type { Unchecked } from '../../operations/dry-runs.js';
import type { Effect, ObjectChange } from '../../operations/effects.js';
import type { Gate, Order, Step } from '../../operations/order.js';
import type { StagesEdit } from '../../operations/stage-preview.js';
import { counted } from '../../resources/examples.js';
import { grouped } from '../../system/grouped.js';

// What every form of a preview says, whether for a terminal or for a pull request.

export interface Report {
  readonly effects: readonly Effect[];
  readonly order: readonly Order[];
  readonly stageEdits: readonly StagesEdit[];
  readonly problems: readonly string[];
  readonly warnings: readonly string[];
  readonly ignored: readonly string[];
  readonly unchecked: readonly Unchecked[];
  /** The Sources whose commit a working copy has taken the place of. */
  readonly sources: readonly string[];
}

/** How a form shows names and other text that Troupe did not write. */
export interface Quoting {
  readonly names: (names: readonly string[]) => string;
  readonly text: (text: string) => string;
}

/** The last lines of a preview, and the first of its Markdown. */
export function totals(effects: readonly Effect[]): string[] {
  const installs = (wanted: Effect['is']): number => effects.filter(({ is }) => is === wanted).length;
  const objects = (wanted: ObjectChange['is']): number =>
    effects.reduce((sum, effect) => sum + (effect.objects?.filter(({ is }) => is === wanted).length ?? 0), 0);
  const [pruned, kept, held] = [objects('deleted'), objects('kept'), effects.filter((each) => each.held).length];
  const unknown = effects.filter(({ is, objects }) => is !== 'gain' && !objects).length;
  return [
    `Installs: ${installs('gain')} to add, ${installs('change')} to change, ${installs('lose')} to remove.`,
    pruned + kept > 0 && `Objects that are no longer wanted: ${pruned} to prune, ${kept} to keep.`,
    held > 0 && `Held for approval: ${counted(held, 'install')}.`,
    unknown > 0 &&
      `The objects of ${counted(unknown, 'install')} cannot be compared, so what would be pruned there is unknown.`,
  ].flatMap((line) => line || []);
}

function paceOf({ groups, mandatory, slots, clusters }: Step, quoting: Quoting): string {
  const group = groups.length > 0 ? `group ${quoting.names(groups)}` : mandatory && 'group';
  const pace = slots === undefined ? clusters.length > 1 && 'all at once' : `${slots} at a time`;
  return [group && `${mandatory ? 'mandatory ' : ''}${group}`, pace].filter(Boolean).join(', ');
}

const durationOf = (seconds: number): string =>
  seconds % 3600 === 0 ? `${seconds / 3600}h` : seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;

function conditionOf({ after, needsApproval }: Gate, { names }: Quoting): string {
  const conditions = [after && `the stage ${names([after])} is complete`, needsApproval && 'someone has approved'];
  return after || needsApproval ? `, once ${conditions.filter(Boolean).join(' and ')}` : '';
}

function placeOf({ placement, gate }: Order, quoting: Quoting): string {
  if (gate) return ` in the stage ${quoting.names([gate.stage])}${conditionOf(gate, quoting)}`;
  return placement ? ` in the Placement ${quoting.names([placement])}` : '';
}

export function describeStagesEdit({ addon, from, to }: StagesEdit, names: Quoting['names']): string {
  const subject = names([addon]);
  if (from === undefined) return `${subject} would have the stages ${names([to ?? ''])}.`;
  return to === undefined
    ? `${subject} would lose the stages ${names([from])}, so every revision would go to all its Placements at once.`
    : `The stages of ${subject} would change from ${names([from])} to ${names([to])}.`;
}

export function describeOrder(order: Order, quoting: Quoting): { title: string; steps: string[]; notes: string[] } {
  const { addon, gate, steps, soakSeconds, waiting } = order;
  const { names, text } = quoting;
  const hasNext = steps.length > 1 || steps.some(({ slots }) => slots !== undefined);
  const soak = `A cluster must stay available for ${durationOf(soakSeconds)} before ${hasNext ? 'the next one starts' : 'the stage is complete'}.`;
  return {
    title: `Order for ${names([addon])}${placeOf(order, quoting)}:`,
    steps: steps.map(
      (step, at) => `${at + 1}. ${[paceOf(step, quoting), names(step.clusters)].filter(Boolean).join(': ')}`,
    ),
    notes: [
      ...(soakSeconds > 0 && (hasNext || gate) ? [soak] : []),
      ...waiting.map(({ why, skipped, clusters }) => {
        const rest =
          skipped && hasNext ? ` The others would go on without ${clusters.length > 1 ? 'them' : 'it'}.` : '';
        return `${names(clusters)} would wait, because ${text(why)}.${rest}`;
      }),
    ],
  };
}

/** What the reader should know of how far the preview goes. */
export function notesOn({ sources, ignored, unchecked }: Report, names: Quoting['names']): string[] {
  return [
    ...(sources.length > 0 ? [`Built from the working copy: ${names(sources.map((name) => `Source ${name}`))}`] : []),
    ...(ignored.length > 0 ? [`Left out, because no add-on is made from them: ${names(ignored)}`] : []),
    ...[...grouped(unchecked, ({ why }) => why)].map(
      ([why, objects]) => `Not checked by the hub, because ${why}: ${names(objects.map(({ object }) => object))}`,
    ),
  ];
}
