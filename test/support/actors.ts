import { pino } from 'pino';
import { z } from 'zod';

export const silent = pino({ level: 'silent' });

/** A logger whose lines can be read back. */
export function recordingLog() {
  const lines = [];
  return { lines, log: pino({ level: 'info' }, { write: (line) => lines.push(JSON.parse(line)) }) };
}

export const envelope = (fields = {}) => ({
  ...{ format: 1, from: 'sender/a', to: 'probe/a', topic: 'topic', version: '1', epoch: 1, sequence: 1, hops: 0 },
  ...{ trace: {}, message: 'hello', ...fields },
});

export function isEntitled(context) {
  try {
    context.assertEntitled();
    return true;
  } catch {
    return false;
  }
}

/** A kind of actor that takes strings and records each of its lives. */
export function probeKind(kind, keys, { receive, start } = {}) {
  const lives = [];
  return {
    kind,
    schema: z.string(),
    keys: () => keys,
    lives,
    living: (key) => lives.filter(({ context }) => !context.signal.aborted && (key ?? context.key) === context.key),
    start(context) {
      const life = { context, startedAt: context.clock.now(), received: [], stopped: false };
      lives.push(life);
      start?.(context);
      return {
        receive(message) {
          receive?.(message);
          life.received.push(message);
        },
        stop: () => (life.stopped = true),
      };
    },
  };
}
