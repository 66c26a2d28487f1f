import type { Clock } from './clock.js';
import { currentSpan, untraced, within } from './tracing.js';

/** A turn of the event loop that takes longer than this has had too much to do. */
const LONG_TURN_MS = 100;
export const CALLBACKS_PER_TURN = { least: 4, most: 32 };

/**
 * A clock whose callbacks run in order, and only as fast as the event loop gets through the work that they start.
 *
 * Hundreds of actors that start together would otherwise make a turn longer than a session lasts. Their replica would
 * lose them all, and so would each one that took them over.
 */
export function yielding(clock: Clock): Clock {
  const due = new Set<() => void>();
  let allowed = CALLBACKS_PER_TURN.most;
  let used = 0;

  const beginTurn = (): void => {
    const began = clock.now();
    clock.after(0, () => {
      const { least, most } = CALLBACKS_PER_TURN;
      allowed = clock.now() - began > LONG_TURN_MS ? Math.max(least, allowed / 2) : Math.min(most, allowed + 1);
      used = 0;
      drain();
    });
  };
  const drain = (): void => {
    for (const callback of due) {
      if (used >= allowed) return;
      if (used++ === 0) untraced(beginTurn);
      due.delete(callback);
      callback();
    }
  };

  return {
    now: () => clock.now(),
    after(ms, callback) {
      const span = currentSpan();
      const run = (): void => within(span, callback);
      const cancel = clock.after(ms, () => {
        due.add(run);
        drain();
      });
      return () => {
        cancel();
        due.delete(run);
      };
    },
  };
}
