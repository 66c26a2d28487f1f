export type Figures = Readonly<Record<string, number | string>>;

export const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);
export const median = (values: readonly number[]): number =>
  values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** One JSON object a line, to three significant digits. */
export function print(name: string, figures: Figures): void {
  const rounded = (_: string, value: unknown): unknown =>
    typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(3)) : value;
  console.log(JSON.stringify({ name, ...figures }, rounded));
}

/** The sum of the samples in a Prometheus page whose name and labels match. */
export function samples(page: string, pattern: RegExp): number {
  const lines = page.split('\n').filter((line) => !line.startsWith('#') && pattern.test(line));
  return sum(lines.map((line) => Number(line.slice(line.lastIndexOf(' ')))));
}
