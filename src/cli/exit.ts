/** As with `diff` and `grep`, a script can tell bad news from no news. */
export const EXIT = {
  ok: 0,
  /** The command worked, and the answer is no: a rollout has halted, a check has failed, a file differs. */
  no: 1,
  /** There is no answer: wrong usage, no such object, no right, no connection. */
  error: 2,
  timedOut: 3,
  /** What a shell reports of any program whose reader has gone. */
  brokenPipe: 141,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** A reader that has seen enough, such as `head`, needs no message. Yet neither that nor a full disk is a success. */
export function exitForLostOutput({ code, message }: NodeJS.ErrnoException): never {
  if (code === 'EPIPE') process.exit(EXIT.brokenPipe);
  console.error(`troupe: cannot write the output: ${message}`);
  process.exit(EXIT.error);
}

/** Ends the process once a slow reader has taken all of the output. */
export async function exit(code: number): Promise<never> {
  const failure = await new Promise<Error | null | undefined>((resolve) => process.stdout.write('', resolve));
  if (failure) exitForLostOutput(failure);
  process.exit(code);
}
