import type { AddonColumn } from '../../src/api/console/wire.js';
import type { StateName } from '../../src/domain/reasons.js';
import { examples } from '../../src/resources/examples.js';

export type Tone = 'bad' | 'warn' | 'busy' | 'quiet' | 'good';

/** Every state has a word and a shape, so none depends on colour. */
export interface Appearance {
  readonly label: string;
  readonly tone: Tone;
  readonly icon:
    'failed' | 'rising' | 'clock' | 'minus' | 'offline' | 'unknown' | 'check' | 'alert' | 'undo' | 'pause' | 'person';
}

/** Each label is the state's name, as the CLI prints it. */
export const APPEARANCE: Readonly<Record<StateName, Appearance>> = {
  Failed: { label: 'Failed', tone: 'bad', icon: 'failed' },
  TimedOut: { label: 'TimedOut', tone: 'bad', icon: 'clock' },
  Unavailable: { label: 'Unavailable', tone: 'bad', icon: 'alert' },
  Offline: { label: 'Offline', tone: 'warn', icon: 'offline' },
  Held: { label: 'Held', tone: 'warn', icon: 'alert' },
  Removing: { label: 'Removing', tone: 'warn', icon: 'minus' },
  Progressing: { label: 'Progressing', tone: 'busy', icon: 'rising' },
  Soaking: { label: 'Soaking', tone: 'busy', icon: 'clock' },
  Waiting: { label: 'Waiting', tone: 'quiet', icon: 'clock' },
  Unmanaged: { label: 'Unmanaged', tone: 'quiet', icon: 'unknown' },
  Ready: { label: 'Ready', tone: 'good', icon: 'check' },
};

const NO_REPORT: Appearance = { label: 'No report', tone: 'quiet', icon: 'unknown' };
const TONES: readonly Tone[] = ['bad', 'warn', 'busy', 'quiet', 'good'];

export const PAUSED: Appearance = { label: 'Paused', tone: 'warn', icon: 'pause' };
export const AWAITING: Appearance = { label: 'Awaiting approval', tone: 'warn', icon: 'person' };
const HELD: Appearance = { ...APPEARANCE.Held, label: 'Removal held' };

const REASONS = new Map<string, Appearance>([
  ['', NO_REPORT],
  ['Completed', { ...APPEARANCE.Ready, label: 'Completed' }],
  ['Progressing', { ...APPEARANCE.Progressing, label: 'Rolling out' }],
  ['WindowClosed', { ...APPEARANCE.Waiting, label: 'Window closed' }],
  ['WaitingForDecisions', APPEARANCE.Waiting],
  ['NoClusters', { ...NO_REPORT, label: 'No clusters' }],
  ['Deleting', APPEARANCE.Removing],
  ['Offline', APPEARANCE.Offline],
  ['Paused', PAUSED],
  ['RemovalHeld', HELD],
  ['AwaitingApproval', AWAITING],
  ['Undone', { label: 'Undone', tone: 'warn', icon: 'undo' }],
  ['RolledBack', { label: 'Rolled back', tone: 'warn', icon: 'undo' }],
]);

/** `PlacementMissing` becomes `Placement missing`. */
const spelledOut = (reason: string): string => reason.replace(/(?<=[a-z])[A-Z]/g, (first) => ` ${first.toLowerCase()}`);

/** A reason that is not known here counts as a failure, so a new one cannot go unnoticed. */
export const appearanceOfReason = (reason: string): Appearance =>
  REASONS.get(reason) ?? { ...APPEARANCE.Failed, label: spelledOut(reason) };

export function appearanceOf({ reason, paused, held, awaitsApproval }: AddonColumn): Appearance {
  if (held) return HELD;
  const appearance = appearanceOfReason(reason);
  if (appearance.tone === 'bad') return appearance;
  if (paused) return PAUSED;
  return awaitsApproval ? AWAITING : appearance;
}

/** The add-on's appearance, and then whatever else waits for a person. */
export function appearancesOf(addon: AddonColumn): Appearance[] {
  const first = appearanceOf(addon);
  const paused = addon.placements.filter((each) => each.paused).map(({ name }) => name);
  const partly = paused.length > 0 && { ...PAUSED, label: `Paused on ${examples(paused)}` };
  const others = [addon.awaitsApproval && AWAITING, addon.paused ? PAUSED : partly].flatMap((each) => each || []);
  return [...new Set([first, ...others])].filter((each) => each !== PAUSED || addon.paused || !partly);
}

export function byUrgency(addons: Iterable<AddonColumn>): AddonColumn[] {
  return [...addons].sort((a, b) => TONES.indexOf(appearanceOf(a).tone) - TONES.indexOf(appearanceOf(b).tone));
}

export function needingAttention(addons: Iterable<AddonColumn>): AddonColumn[] {
  return byUrgency(addons).filter((addon) => ['bad', 'warn'].includes(appearanceOf(addon).tone));
}
