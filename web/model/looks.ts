import type { AddonColumn, State } from '../../src/api/console/wire.js';

export type Tone = 'bad' | 'warn' | 'busy' | 'quiet' | 'good';

/** Every state has a word and a shape, so none depends on colour. */
export interface Look {
  readonly label: string;
  readonly tone: Tone;
  readonly icon: 'failed' | 'rising' | 'clock' | 'minus' | 'offline' | 'unknown' | 'check' | 'alert' | 'undo' | 'pause';
}

export const LOOKS: Readonly<Record<State, Look>> = {
  failing: { label: 'Failing', tone: 'bad', icon: 'failed' },
  held: { label: 'Held', tone: 'warn', icon: 'alert' },
  removing: { label: 'Removing', tone: 'warn', icon: 'minus' },
  updating: { label: 'Progressing', tone: 'busy', icon: 'rising' },
  offline: { label: 'Offline', tone: 'warn', icon: 'offline' },
  waiting: { label: 'Waiting', tone: 'quiet', icon: 'clock' },
  unknown: { label: 'No report', tone: 'quiet', icon: 'unknown' },
  current: { label: 'Up to date', tone: 'good', icon: 'check' },
};

/** The most pressing first. */
export const STATES = Object.keys(LOOKS) as readonly State[];
const TONES: readonly Tone[] = ['bad', 'warn', 'busy', 'quiet', 'good'];

export const PAUSED: Look = { label: 'Paused', tone: 'warn', icon: 'pause' };
const HELD: Look = { ...LOOKS.held, label: 'Removal held' };

const REASONS = new Map<string, Look>([
  ['', LOOKS.unknown],
  ['Completed', LOOKS.current],
  ['Progressing', { ...LOOKS.updating, label: 'Rolling out' }],
  ['WindowClosed', { ...LOOKS.waiting, label: 'Window closed' }],
  ['WaitingForDecisions', LOOKS.waiting],
  ['NoClusters', { ...LOOKS.unknown, label: 'No clusters' }],
  ['Deleting', LOOKS.removing],
  ['Offline', LOOKS.offline],
  ['Paused', PAUSED],
  ['RemovalHeld', HELD],
  ['Undone', { label: 'Undone', tone: 'warn', icon: 'undo' }],
  ['RolledBack', { label: 'Rolled back', tone: 'warn', icon: 'undo' }],
]);

/** `PlacementMissing` becomes `Placement missing`. */
const spelledOut = (reason: string): string => reason.replace(/(?<=[a-z])[A-Z]/g, (first) => ` ${first.toLowerCase()}`);

/** A reason that is not known here counts as trouble, so a new one cannot pass unseen. */
export function lookOf({ reason, message, paused, held }: AddonColumn): Look {
  if (held) return HELD;
  const label = message.startsWith('Halted') ? 'Halted' : spelledOut(reason);
  const look = REASONS.get(reason) ?? { ...LOOKS.failing, label };
  return paused && look.tone !== 'bad' ? PAUSED : look;
}

/** The condition tells users of kubectl which annotation to set. Here there is a button. */
export function messageOf({ message }: AddonColumn): string {
  return message.replace(/^A removal is held until \S+ is "[^"]*"/, 'Nothing is removed until someone approves it');
}

export function byUrgency(addons: Iterable<AddonColumn>): AddonColumn[] {
  return [...addons].sort((a, b) => TONES.indexOf(lookOf(a).tone) - TONES.indexOf(lookOf(b).tone));
}

export function needingAttention(addons: Iterable<AddonColumn>): AddonColumn[] {
  return byUrgency(addons).filter((addon) => ['bad', 'warn'].includes(lookOf(addon).tone));
}
