import { CronExpressionParser } from 'cron-parser';
import { parseDuration } from '../../resources/amounts.js';
import { WINDOW } from '../../resources/marks.js';
import { InvalidField } from '../../resources/selectors.js';
import { messageOf } from '../../system/errors.js';

const FIELD = `annotation ${WINDOW}`;
const EXAMPLE = '0 2 * * 6 4h Europe/Berlin';
const LONGEST = 256;
const FORM = /^((?:[^\s;|]+\s+){4}[^\s;|]+?)[\s,;|]+(\d[\w.]*)(?:[\s,;|]+([A-Za-z][\w/+-]*))?$/;

export interface WindowState {
  readonly open: boolean;
  readonly changesAt: number;
}

export const ALWAYS_OPEN: WindowState = { open: true, changesAt: Infinity };

/** Reads `CRON DURATION [ZONE]`, and says where `now` falls. */
export function windowAt(text: string, now: number): WindowState {
  if (text.length > LONGEST) throw new InvalidField(FIELD, `it is longer than ${LONGEST} characters`);
  const [, cron, duration = '', tz = 'UTC'] = FORM.exec(text.trim()) ?? [];
  if (!cron) throw new InvalidField(FIELD, `write five cron fields, a duration and a time zone, such as "${EXAMPLE}"`);
  const lengthMs = parseDuration(duration, FIELD);
  if (lengthMs === 0) throw new InvalidField(FIELD, 'the duration must be above zero');
  try {
    new Intl.DateTimeFormat('en', { timeZone: tz });
    // Without a seed, `H` in a field would be another time on every call.
    const opensAt = CronExpressionParser.parse(cron, { tz, hashSeed: cron, currentDate: new Date(now - lengthMs) })
      .next()
      .getTime();
    return opensAt <= now ? { open: true, changesAt: opensAt + lengthMs } : { open: false, changesAt: opensAt };
  } catch (error) {
    throw new InvalidField(FIELD, messageOf(error));
  }
}
