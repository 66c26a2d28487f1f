/** A failure that healthy operation produces, such as losing a race. It is retried without a warning. */
export class TryAgain extends Error {
  readonly routine = true;
}

export function isRoutine(error: unknown): boolean {
  return error instanceof Error && 'routine' in error && error.routine === true;
}

export const isCertificateError = (error: unknown): boolean =>
  error instanceof Error && 'code' in error && /CERT|SIGNATURE/.test(String(error.code));

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}
