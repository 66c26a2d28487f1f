/** What the console and a replica send each other to sign someone in with OIDC. */

export interface SignInOptions {
  readonly oidc?: {
    /** The issuer's host. */
    readonly provider: string;
    /** Where the provider sends the browser back to. */
    readonly consoleUrl: string;
  };
}

export interface IssuedTokens {
  readonly idToken: string;
  /** A duration, since the browser's clock may be wrong. */
  readonly expiresInMs: number;
  readonly refreshToken?: string | undefined;
}

/** Each is a POST to `/console/api/sign-in/STEP`. */
export interface SignInSteps {
  readonly begin: {
    /** With `reauthenticate`, the provider asks who it is even if it knows. */
    readonly input: { readonly reauthenticate: boolean };
    readonly output: { readonly url: string; readonly verifier: string };
  };
  readonly finish: {
    /** `query` is what the provider added to the console's address. */
    readonly input: { readonly query: string; readonly verifier: string };
    readonly output: IssuedTokens & { readonly user: string };
  };
  /** A 401 means that the refresh token will never work. */
  readonly renew: { readonly input: { readonly refreshToken: string }; readonly output: IssuedTokens };
  readonly revoke: { readonly input: { readonly refreshToken: string }; readonly output: object };
}
