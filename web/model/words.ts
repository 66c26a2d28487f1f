export const figure = (count: number): string => count.toLocaleString('en');

export const counted = (count: number, noun: string): string => `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  if (ms < 10) return `${Number(ms.toFixed(1))} ms`;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 100_000 ? `${Number((ms / 1000).toPrecision(3))} s` : `${Math.round(ms / 60_000)} min`;
}

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
] as const;

export function ago(time: number, now: number): string {
  const seconds = (now - time) / 1000;
  const unit = UNITS.find(([, length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[1])} ${unit[0]} ago` : 'just now';
}

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** A length of time as someone has set it: `1 h 30 min`. */
export function period(ms: number): string {
  let rest = Math.ceil(ms / 1000);
  const parts = UNITS.map(([unit, length]) => {
    const count = Math.floor(rest / length);
    rest %= length;
    return count > 0 && `${count} ${unit}`;
  });
  return parts.filter(Boolean).join(' ');
}
