import type { SignInSteps } from '../../src/api/identity/sign-in-wire.js';

/** Longer than a replica waits for the provider, or a refresh token could be spent and its successor lost. */
const STEP_MS = 45_000;

export class Failure extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const failureOf = (error: unknown): Failure =>
  error instanceof Failure ? error : new Failure(0, 'the replica does not answer');

export async function failureIn(response: Response): Promise<Failure> {
  const said = (await response.json().catch(() => null)) as { message?: string } | null;
  return new Failure(response.status, said?.message ?? `the answer was HTTP ${response.status}`);
}

export async function signInStep<S extends keyof SignInSteps>(
  step: S,
  input: SignInSteps[S]['input'],
): Promise<SignInSteps[S]['output']> {
  const response = await fetch(`api/sign-in/${step}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(input),
    signal: AbortSignal.timeout(STEP_MS),
    // A tab is often closed right after signing out.
    keepalive: step === 'revoke',
  });
  if (!response.ok) throw await failureIn(response);
  return (await response.json()) as SignInSteps[S]['output'];
}
