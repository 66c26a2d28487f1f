import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import Provider from 'oidc-provider';
import { loopbackCertificate } from './certificate.js';

const HOUR = 3600;
/** The provider's own pages load a font from another host. */
const LOGIN_PAGE = `<!doctype html><title>Provider</title><form method="post"><label>Account <input name="account"></label>
<button>Allow</button><button name="decline" value="yes">Decline</button></form>`;

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/**
 * A certified OpenID provider on loopback, over TLS. Every account exists, and is in the group `readers`. One named
 * `brief-…` gets ID tokens that last `briefSeconds`, and one named `…-once` gets no refresh token. A refresh token works
 * once, and its second use ends the grant.
 */
export class TestProvider {
  tls = loopbackCertificate();
  /** While set, it answers every request in the provider's place. */
  fault;
  /** Every code and token that was issued. */
  secrets = [];
  /** Such as "alice refresh_token", "alice revoked" and "invalid_grant". */
  events = [];
  #server = https.createServer(this.tls, (request, response) => (this.fault ?? this.#serve)(request, response));
  #serve;

  async start(clients, { briefSeconds = 8 } = {}) {
    this.issuer = `https://${await listening(this.#server)}`;
    const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
    const provider = new Provider(this.issuer, {
      clients: clients.map((client) => ({ grant_types: ['authorization_code', 'refresh_token'], ...client })),
      jwks: { keys: [key] },
      cookies: { keys: ['for tests'] },
      features: { devInteractions: { enabled: false }, revocation: { enabled: true } },
      claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
      conformIdTokenClaims: false,
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ['readers'] }),
      }),
      issueRefreshToken: (_, client, code) => !code.accountId.endsWith('-once'),
      rotateRefreshToken: true,
      ttl: {
        ...{ AccessToken: HOUR, Grant: HOUR, Interaction: HOUR, RefreshToken: HOUR, Session: HOUR },
        IdToken: ({ oidc }) => (oidc.account.accountId.startsWith('brief-') ? briefSeconds : HOUR),
      },
    });
    provider.on('grant.success', ({ oidc: { account, params }, body }) => {
      this.events.push(`${account.accountId} ${params.grant_type}`);
      this.secrets.push(...[params.code, params.code_verifier, body.id_token, body.refresh_token].filter(Boolean));
    });
    provider.on('grant.error', (_, { error }) => this.events.push(error));
    provider.on('refresh_token.destroyed', ({ accountId }) => this.events.push(`${accountId} revoked`));
    const callback = provider.callback();
    this.#serve = (request, response) =>
      request.url.startsWith('/interaction/') ? interact(provider, request, response) : callback(request, response);
  }

  close() {
    this.#server.close().closeAllConnections();
  }
}

async function interact(provider, request, response) {
  if (request.method === 'GET') return response.writeHead(200, { 'content-type': 'text/html' }).end(LOGIN_PAGE);
  const form = new URLSearchParams(await text(request));
  if (form.has('decline')) {
    return provider.interactionFinished(request, response, { error: 'access_denied', error_description: 'it said no' });
  }
  const { params } = await provider.interactionDetails(request, response);
  const accountId = form.get('account');
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  return provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}

/** One address for several replicas, as an Ingress gives. `choose` gets a request's path, and gives a replica. */
export async function startBalancer(choose) {
  const server = http.createServer((request, response) => {
    const { method, url, headers } = request;
    const onward = http.request(choose(url).url + url, { method, headers }, (reply) => {
      reply.on('error', () => response.destroy()).pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    request.pipe(onward.on('error', () => response.destroy()));
    response.once('close', () => onward.destroy());
  });
  return { url: `http://${await listening(server)}`, close: () => server.close().closeAllConnections() };
}
