/** As with `diff` and `grep`, a script can tell a negative result from a failure to get one. */
export const EXIT = {
  ok: 0,
  /** The command worked, and the answer is no: a rollout has halted, a check has failed, a file differs. */
  no: 1,
  /** There is no answer: wrong usage, no such object, no right, no connection. */
  error: 2,
  timedOut: 3,
  /** The status that a shell reports for a program killed by SIGPIPE. */
  brokenPipe: 141,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Exits with a failure when stdout cannot be written. A closed pipe, as with `head`, gets no message. */
export function exitForLostOutput({ code, message }: NodeJS.ErrnoException): never {
  if (code === 'EPIPE') process.exit(EXIT.brokenPipe);
  console.error(`troupe: cannot write the output: ${message}`);
  process.exit(EXIT.error);
}

/** Exits after stdout has been flushed. */
export async function exit(code: number): Promise<never> {
  const failure = await new Promise<Error | null | undefined>((resolve) => process.stdout.write('', resolve));
  if (failure) exitForLostOutput(failure);
  process.exit(code);
}
