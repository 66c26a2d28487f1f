import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { hasCode, ignoring, type KubeApi } from '../../kube/api.js';
import { whoAmI } from '../../kube/reviews.js';
import { ServiceAccounts } from '../../resources/core.js';
import { isSameSecret, sha256 } from '../../resources/hash.js';
import { type Identity, serviceAccountOf } from '../../resources/identity.js';
import { isDnsLabel, OWN_LABELS, TOKEN_OWNER } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import { type ApiToken, ApiTokens, LONG_LIVED_TOKENS } from '../../resources/tokens.js';
import { compareVersions } from '../../system/versions.js';
import type { Call } from '../contract.js';
import { HttpError, parseInput } from '../errors.js';
import { type Creator, type TokenLimits, tokenLimitsFor } from './token-limits.js';

const TOKENS_PER_USER = 50;
const FORMAT_VERSION = 1;

export const TOKEN_PREFIX = 'trp_';
const ID = /^[0-9a-f]{16}$/;
const TOKEN = /^trp_([0-9a-f]{16})_[0-9a-f]{64}$/;

export const clusterName = z.string().refine(isDnsLabel, 'it is not the name of a cluster');

export const tokenRequest = z.strictObject({
  ttl: z
    .string()
    .optional()
    .describe(
      'Such as 12h or 7d. The default is 30d, and the most is 90d. The token expires no later than the one in use, ' +
        'unless that is a hub token whose user may create longlivedtokens.auth.troupe.dev.',
    ),
  cluster: clusterName.optional(),
  description: z
    .string()
    .max(200)
    .regex(/^\P{Cc}*$/u, 'it must be one line of text')
    .optional(),
});
export type TokenRequest = z.infer<typeof tokenRequest>;

export const tokenSummary = z.object({
  id: z.string(),
  user: z.string(),
  groups: z.array(z.string()),
  cluster: z.string().optional(),
  description: z.string().optional(),
  parent: z.string().optional(),
  createdAt: z.string().optional(),
  expiresAt: z.string(),
});
export type TokenSummary = z.infer<typeof tokenSummary>;

export interface NewToken extends TokenSummary, Pick<TokenLimits, 'notice'> {
  /** It is in this answer and nowhere else, ever. */
  readonly token: string;
}

/** A label's value cannot hold a user's name. */
const ownerLabel = (user: string): string => sha256(user).slice(0, 40);
const hasExpired = ({ spec }: ApiToken): boolean => !(Date.parse(spec.expiresAt) > Date.now());

function summaryOf({ metadata, spec }: ApiToken): TokenSummary {
  const { user, groups = [], cluster, description, expiresAt } = spec;
  const [parent, createdAt] = [spec.parents?.at(-1), metadata.creationTimestamp ?? undefined];
  return { id: metadata.name, user, groups, cluster, description, parent, createdAt, expiresAt };
}

function notInstalled(error: unknown): never {
  if (!hasCode(error, 404)) throw error;
  throw new HttpError('Unavailable', 'the hub has no CRD for API tokens yet: a running Troupe installs it');
}

async function recordsOf(api: KubeApi, user?: string): Promise<ApiToken[]> {
  const query = user === undefined ? {} : { labelSelector: `${TOKEN_OWNER}=${ownerLabel(user)}` };
  const records = await api.list(ApiTokens, query).catch(notInstalled);
  return records.filter(({ spec }) => user === undefined || spec.user === user);
}

/** Tells the records whose time is up, or whose parent is gone, from the rest. `records` has all of each owner's. */
function lapsedAmong(records: readonly ApiToken[]): (record: ApiToken) => boolean {
  const present = new Set(records.filter((each) => !isDeleting(each)).map(({ metadata }) => metadata.name));
  return (record) =>
    hasExpired(record) || [record.metadata.name, ...(record.spec.parents ?? [])].some((id) => !present.has(id));
}

/** A ServiceAccount that was made again under the same name is someone else. */
async function ownerIsGone(api: KubeApi, { user, uid }: Pick<Identity, 'user' | 'uid'>): Promise<boolean> {
  const ref = serviceAccountOf(user);
  if (!ref) return false;
  const account = await api.get(ServiceAccounts, ref);
  return !account || isDeleting(account) || (Boolean(uid) && account.metadata.uid !== uid);
}

/** Makes a token that stands for its creator. */
export async function createToken(api: KubeApi, creator: Creator, request: TokenRequest = {}): Promise<NewToken> {
  const { description } = parseInput(tokenRequest, request);
  const { notice, ...limits } = tokenLimitsFor(creator, request, Date.now());
  const { user, groups, extra } = creator;
  const tooMany = new HttpError('MaxLimitExceeded', `${user} has ${TOKENS_PER_USER} tokens already: revoke one first`);
  if ((await purgeTokens(api, user)).kept >= TOKENS_PER_USER) throw tooMany;

  const account = serviceAccountOf(user);
  const uid = creator.uid ?? (account && (await api.get(ServiceAccounts, account))?.metadata.uid);
  const id = randomBytes(8).toString('hex');
  const token = `${TOKEN_PREFIX}${id}_${randomBytes(32).toString('hex')}`;
  const record = await api.create(ApiTokens, {
    metadata: { name: id, labels: { ...OWN_LABELS, [TOKEN_OWNER]: ownerLabel(user) } },
    spec: { version: FORMAT_VERSION, sha256: sha256(token), user, uid, groups, extra, description, ...limits },
  });

  // Requests can race, on any replicas. The hub's order of writes says which of them came too late.
  const earlier = (await recordsOf(api, user)).filter(
    ({ metadata }) => compareVersions(metadata.resourceVersion, record.metadata.resourceVersion) < 0,
  );
  if (earlier.length < TOKENS_PER_USER) return { ...summaryOf(record), token, notice };
  await api.remove(ApiTokens, record);
  throw tooMany;
}

/** For a caller of the API, written with Troupe's own rights. */
export async function createTokenFor(api: KubeApi, call: Call, request: TokenRequest): Promise<NewToken> {
  return createToken(api, { ...call.caller, mayOutlive: await call.may(LONG_LIVED_TOKENS) }, request);
}

/** For whoever `api` acts as. They must be able to write any APIToken, so no shorter life could be held against them. */
export async function createOwnToken(api: KubeApi, request?: TokenRequest): Promise<NewToken> {
  return createToken(api, { ...(await whoAmI(api)), mayOutlive: true }, request);
}

/** The tokens of one user, or of all, that have not lapsed. */
export async function listTokens(api: KubeApi, user?: string): Promise<TokenSummary[]> {
  const records = await recordsOf(api, user);
  const hasLapsed = lapsedAmong(records);
  return records.filter((record) => !hasLapsed(record)).map(summaryOf);
}

/** Ends a token, and so those made with it. Answers whether there was one; with `user`, whether it was theirs. */
export async function revokeToken(api: KubeApi, id: string, user?: string): Promise<boolean> {
  const record = ID.test(id) ? await api.get(ApiTokens, { name: id }) : undefined;
  if (!record || (user !== undefined && record.spec.user !== user)) return false;
  await api.remove(ApiTokens, record);
  return true;
}

/** Deletes the records of tokens that can never work again. This only tidies: `checkToken` refuses them already. */
export async function purgeTokens(api: KubeApi, user?: string): Promise<{ purged: string[]; kept: number }> {
  const records = await recordsOf(api, user);
  const hasLapsed = lapsedAmong(records);
  const owners = new Map<string, boolean>();
  const purged: string[] = [];
  for (const record of records) {
    if (record.spec.version !== FORMAT_VERSION || !record.metadata.labels?.[TOKEN_OWNER]) continue;
    const owner = `${record.spec.user} ${record.spec.uid ?? ''}`;
    if (!owners.has(owner)) owners.set(owner, await ownerIsGone(api, record.spec));
    if (!hasLapsed(record) && !owners.get(owner)) continue;
    await api.remove(ApiTokens, record).catch(ignoring(409));
    purged.push(record.metadata.name);
  }
  return { purged, kept: records.length - purged.length };
}

/** Whom a token stands for, if it is good at this moment. */
export async function checkToken(api: KubeApi, token: string): Promise<Creator | undefined> {
  const id = TOKEN.exec(token)?.[1];
  const record = id === undefined ? undefined : await api.get(ApiTokens, { name: id });
  if (record?.spec.version !== FORMAT_VERSION || !isSameSecret(sha256(token), record.spec.sha256)) return undefined;

  const { user, uid, groups = [], extra = {}, cluster, parents = [], expiresAt } = record.spec;
  const chain = await Promise.all(parents.map((name) => api.get(ApiTokens, { name })));
  const hasLapsed = lapsedAmong([record, ...chain.flatMap((parent) => parent ?? [])]);
  if (hasLapsed(record) || (await ownerIsGone(api, record.spec))) return undefined;
  const facts = { id: record.metadata.name, parents };
  return { user, uid, groups, extra, cluster, token: facts, expiresAt: Date.parse(expiresAt) };
}
