import { type Admission, digestOfPassword, fitsDigest, isPassword } from '../../resources/tunnel.js';

/** What an agent shows when it dials. */
export interface Claim {
  readonly key: string | undefined;
  readonly token: string | undefined;
}

export type Ruling =
  | { readonly is: 'known'; readonly keyDigest: string }
  /** The token is spent by storing this key in its place. */
  | { readonly is: 'enrol'; readonly keyDigest: string }
  | { readonly is: 'refused'; readonly why: string };

/**
 * A registration token admits one agent, once and in time. From then on that agent's own key does, so the token's
 * expiry never cuts a cluster off, and a copy of the manifest cannot make a second cluster pass for the first.
 */
export function ruleOn({ key, token }: Claim, admission: Admission | undefined, now: Date): Ruling {
  if (key === undefined || !isPassword(key)) return { is: 'refused', why: "an agent's key is needed" };
  const keyDigest = digestOfPassword(key);
  const expiresAt = fitsDigest(token, admission?.token?.digest) ? admission?.token?.expiresAt : undefined;
  if (expiresAt !== undefined && now < new Date(expiresAt)) return { is: 'enrol', keyDigest };
  if (fitsDigest(key, admission?.agentKey)) return { is: 'known', keyDigest };
  // Only the holder of the right token learns more. A stranger cannot even tell whether the cluster exists.
  const problem = expiresAt ? `expired at ${expiresAt}` : "is missing, used, replaced, or not this cluster's";
  return { is: 'refused', why: `the registration token ${problem}; make a new one with troupe cluster add --tunnel` };
}
