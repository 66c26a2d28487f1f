import { InvalidField } from './selectors.js';

const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};
/** As in Go, whose durations are 64 bits of nanoseconds. It keeps every time that follows from one a valid date. */
const LONGEST_HOURS = 2_562_047;
const TERM = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;

/** Reads a duration as Go writes it, such as `90s` or `1h30m`, in milliseconds. */
export function parseDuration(text: string, field: string): number {
  if (text === '0') return 0;
  if (text === '' || text.length > 64 || text.replace(TERM, '') !== '') {
    throw new InvalidField(field, `${JSON.stringify(text.slice(0, 64))} is not a duration such as 30s, 5m or 1h30m`);
  }
  const ms = [...text.matchAll(TERM)].reduce(
    (sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0),
    0,
  );
  if (ms > LONGEST_HOURS * 3_600_000) {
    throw new InvalidField(field, `${text} is longer than the limit of ${LONGEST_HOURS}h`);
  }
  return ms;
}

/** A number of clusters, given how many are in question. */
export type Share = (total: number) => number;

/** Reads `3` or `25%`. A percentage is rounded up. */
export function parseShare(value: number | string, field: string): Share {
  const [, digits, percent] = /^(\d{1,15})(%?)$/.exec(String(value)) ?? [];
  const amount = Number(digits);
  if (digits === undefined || (percent && amount > 100)) {
    throw new InvalidField(
      field,
      `${JSON.stringify(value).slice(0, 64)} is neither a count nor a percentage up to 100%`,
    );
  }
  return (total) => (percent ? Math.ceil((amount * total) / 100) : amount);
}
