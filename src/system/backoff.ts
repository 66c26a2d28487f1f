export interface Backoff {
  readonly firstMs: number;
  readonly longestMs: number;
}

/** Doubles with each failure in a row. The jitter keeps many retriers from returning together. */
export function backoffMs({ firstMs, longestMs }: Backoff, failures: number): number {
  const ceiling = Math.min(longestMs, firstMs * 2 ** Math.max(0, failures - 1));
  return ceiling * (0.5 + Math.random() / 2);
}

/** The period, give or take a tenth, so that actors started together drift apart. */
export function jittered(ms: number): number {
  return ms * (0.9 + Math.random() / 5);
}
