import { accessTo } from '../../resources/identity.js';
import { timestampOf } from '../../resources/meta.js';
import { ApiTokens } from '../../resources/tokens.js';
import { SMALL_BODY } from '../bodies.js';
import { type Call, type Input, Reply } from '../contract.js';
import { HttpError, parseInput } from '../errors.js';
import type { ApiRouter } from '../router.js';
import { createTokenFor, listTokens, revokeToken, tokenRequest, tokenSummary } from './tokens.js';

function whoami({ caller }: Call): object {
  const { user, uid, groups, extra, cluster, token, expiresAt } = caller;
  const expiry = expiresAt === undefined ? undefined : timestampOf(new Date(expiresAt));
  return { type: 'identity', user, uid, groups, extra, cluster, tokenId: token?.id, expiresAt: expiry };
}

/** A user's own tokens are theirs to see and revoke. Anyone else's take the right to do so with kubectl. */
export function serveIdentity(router: ApiRouter): void {
  const hub = router.hub.own;
  const ownerFor = async (call: Call, verb: string, name?: string): Promise<string | undefined> =>
    (await call.may(accessTo(ApiTokens, verb, { name }))) ? undefined : call.caller.user;

  async function create(call: Call & Input): Promise<Reply> {
    const made = await createTokenFor(hub, call, parseInput(tokenRequest, call.body ?? {}));
    call.note({ createdTokenId: made.id, cluster: made.cluster });
    const self = `${call.base}/v1/tokens/${made.id}`;
    return new Reply(201, { ...made, type: 'token', links: { self, remove: self } }, { location: self });
  }

  async function revoke(call: Call & Input): Promise<void> {
    const { id = '' } = call.params;
    const { cluster, token } = call.caller;
    if (cluster !== undefined && id !== token?.id) {
      throw new HttpError('PermissionDenied', 'a token for one cluster can revoke only itself');
    }
    const isRevoked = await revokeToken(hub, id, await ownerFor(call, 'delete', id));
    if (!isRevoked) throw new HttpError('NotFound', `you have no token with the id ${JSON.stringify(id)}`);
  }

  router.route({
    method: 'GET',
    path: '/v1/whoami',
    description: 'Who the caller is',
    admitsScoped: true,
    handle: whoami,
  });
  router.view({
    id: 'token',
    plural: 'tokens',
    description: "The caller's API tokens, or everyone's for those who may list APITokens on the hub.",
    item: tokenSummary,
    list: async (call) => listTokens(hub, await ownerFor(call, 'list')),
  });
  router.route({
    method: 'POST',
    path: '/v1/tokens',
    description:
      'Makes an API token. The reply has `token`, `expiresAt`, and a `notice` if the default life was shortened.',
    input: tokenRequest,
    beforeBody: () => SMALL_BODY,
    handle: create,
  });
  router.route({
    method: 'DELETE',
    path: '/v1/tokens/:id',
    description: 'Revokes an API token',
    admitsScoped: true,
    beforeBody: () => SMALL_BODY,
    handle: revoke,
  });
}
