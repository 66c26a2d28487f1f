/** As with `diff` and `grep`, a script can tell bad news from no news. */
export const EXIT = {
  ok: 0,
  /** The command worked, and the answer is no: a rollout has halted, a check has failed, a file differs. */
  no: 1,
  /** There is no answer: wrong usage, no such object, no right, no connection. */
  error: 2,
  timedOut: 3,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Ends the process once a slow reader has taken all of the output. */
export async function exit(code: number): Promise<never> {
  await new Promise((resolve) => process.stdout.write('', resolve));
  process.exit(code);
}
