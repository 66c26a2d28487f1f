import { parseDuration } from '../../resources/amounts.js';
import { timestampOf } from '../../resources/meta.js';
import { type ApiToken, LONG_LIVED_TOKENS } from '../../resources/tokens.js';
import type { Caller } from '../contract.js';
import { HttpError, invalid } from '../errors.js';

const DAY_MS = 86_400_000;
const DEFAULT_LIFE_MS = 30 * DAY_MS;
const LONGEST_LIFE_MS = 90 * DAY_MS;
/** Each use of a token reads all those that it was made with. */
const MOST_PARENTS = 3;

const { verb, resource, group } = LONG_LIVED_TOKENS;
const THE_RIGHT = `the right to ${verb} ${resource}.${group} on the hub`;

/** Who asks for a token: a plain identity, or the bearer of another token. */
export interface Creator extends Omit<Caller, 'signal'> {
  /** Whether they may make a token that outlives their hub credential. */
  readonly mayOutlive?: boolean;
}

export interface TokenLimits extends Pick<ApiToken['spec'], 'expiresAt' | 'cluster' | 'parents'> {
  /** Why the life is shorter than the default, if it is. */
  readonly notice?: string;
}

function lifeOf(ttl: string): number {
  const days = /^(\d{1,6})d$/.exec(ttl)?.[1];
  const ms = days === undefined ? parseDuration(ttl, 'ttl') : Number(days) * DAY_MS;
  if (ms < 1000) throw invalid('MinLimitExceeded', 'ttl', 'a token lasts a second at least');
  if (ms > LONGEST_LIFE_MS) throw invalid('MaxLimitExceeded', 'ttl', 'a token lasts 90 days at most');
  return ms;
}

/** No right lets a token outlive an API token, or a stolen one could renew itself, and its groups, for ever. */
function latestExpiry({ token, mayOutlive, expiresAt, isBound }: Creator): number {
  if (mayOutlive && !token) return Infinity;
  if (expiresAt !== undefined && !isBound) return expiresAt;
  const why = isBound ? 'ends with the pod, Secret or node that it is bound to' : 'does not say when it expires';
  const problem = `the token in use ${why}, so an API token could outlive it, which takes ${THE_RIGHT}`;
  throw new HttpError('PermissionDenied', `${problem}; the token in use works wherever an API token does`);
}

function expiryOf(creator: Creator, ttl: string | undefined, now: number): Pick<TokenLimits, 'expiresAt' | 'notice'> {
  const wanted = now + (ttl === undefined ? DEFAULT_LIFE_MS : lifeOf(ttl));
  const latest = latestExpiry(creator);
  const expiresAt = timestampOf(new Date(Math.min(wanted, latest)));
  if (wanted <= latest) return { expiresAt };
  const remedy = `a longer life takes ${creator.token ? 'a hub token, and ' : ''}${THE_RIGHT}`;
  if (ttl === undefined) return { expiresAt, notice: `it expires with the token that made it; ${remedy}` };
  const code = creator.token ? 'MaxLimitExceeded' : 'PermissionDenied';
  throw invalid(code, 'ttl', `the token in use expires sooner, at ${expiresAt}; ${remedy}`);
}

/** The expiry and scope of a new token. One that is made with another API token is never good for more than that one. */
export function tokenLimitsFor(
  creator: Creator,
  { ttl, cluster = creator.cluster }: { readonly ttl?: string | undefined; readonly cluster?: string | undefined },
  now: number,
): TokenLimits {
  const { token } = creator;
  if (creator.cluster !== undefined && cluster !== creator.cluster) {
    throw invalid('PermissionDenied', 'cluster', `the token in use is good only for ${creator.cluster}`);
  }
  if (token && token.parents.length >= MOST_PARENTS) {
    throw new HttpError('PermissionDenied', `a chain of tokens that make tokens ends after ${MOST_PARENTS} steps`);
  }
  return { ...expiryOf(creator, ttl, now), cluster, ...(token && { parents: [...token.parents, token.id] }) };
}
