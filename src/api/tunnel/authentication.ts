import { digestOfPassword, fitsDigest, isPassword, type TunnelRegistration } from '../../resources/tunnel.js';

export type Decision =
  | { readonly is: 'known'; readonly keyDigest: string }
  /** The token is spent by storing this key in its place. */
  | { readonly is: 'register'; readonly keyDigest: string }
  | { readonly is: 'refused'; readonly why: string };

/**
 * A registration token lets one tunnel agent in, once and before it expires. From then on that agent's own key does, so the token's
 * expiry never cuts a cluster off, and a copy of the manifest cannot make a second cluster pass for the first.
 */
export function authenticateAgent(
  { key, token }: Readonly<Record<'key' | 'token', string | undefined>>,
  registration: TunnelRegistration | undefined,
  now: Date,
): Decision {
  if (key === undefined || !isPassword(key)) return { is: 'refused', why: "an agent's key is needed" };
  const keyDigest = digestOfPassword(key);
  const expiresAt = fitsDigest(token, registration?.token?.digest) ? registration?.token?.expiresAt : undefined;
  if (expiresAt !== undefined && now < new Date(expiresAt)) return { is: 'register', keyDigest };
  if (fitsDigest(key, registration?.agentKey)) return { is: 'known', keyDigest };
  // Only the holder of the right token learns more. Anyone else cannot even tell whether the cluster exists.
  const problem = expiresAt ? `expired at ${expiresAt}` : "is missing, used, replaced, or not this cluster's";
  return { is: 'refused', why: `the registration token ${problem}; make a new one with troupe cluster add --tunnel` };
}
