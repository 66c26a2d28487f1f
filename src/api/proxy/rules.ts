import { headersWhere } from '../../adapters/streams/exchange.js';
import { ApiError } from '../../kube/api.js';
import type { RawHeaders, RawRequest } from '../../kube/relay.js';
import { PROXY_PATH } from '../../operations/proxy-kubeconfig.js';
import type { Identity } from '../../resources/identity.js';
import { isDnsLabel } from '../../resources/marks.js';

// What passes the proxy. Headers pass by name: an API server can be set up to take any header as an identity.

const TO_MEMBER =
  /^(accept(-encoding|-language)?|content-(type|length|encoding)|user-agent|cache-control|range|if-[a-z-]+|kubectl-(command|session)|sec-websocket-(key|version|protocol|extensions)|x-stream-protocol-version|trace(parent|state))$/;
const TO_CALLER =
  /^(content-(type|length|encoding|language|range|disposition)|accept-ranges|date|etag|last-modified|retry-after|location|warning|www-authenticate|audit-id|x-kubernetes-[a-z-]+|sec-websocket-(accept|protocol|extensions)|x-stream-protocol-version|x-accepted-stream-protocol-versions)$/;
/** How browsers send a token with a WebSocket. */
const TOKEN_PROTOCOL = /^base64url\.bearer\./i;
/** Not TRACE, to which a gateway in front of the member would answer with Troupe's credentials. */
const METHODS = /^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)$/;
const UPGRADES = /^(websocket|spdy\/3\.1)$/i;
const VIA = '1.1 troupe';
const IGNORED_IMPERSONATION = `299 - "Troupe's proxy ignores --as and impersonation headers: this ran as you"`;

/** A member's pages share an origin with the console. They get none of its rights, and no cache keeps them. */
const CONFINEMENT = {
  'content-security-policy': ["sandbox; default-src 'none'"],
  'x-content-type-options': ['nosniff'],
  'cache-control': ['no-cache, private'],
};

type Named = Pick<Identity, 'user' | 'groups'>;

export interface Target {
  readonly cluster: string;
  /** On the member, with the query. */
  readonly path: string;
}

/** `url` begins with `PROXY_PATH`. */
export function targetOf(url: string): Target | undefined {
  const [, cluster = '', rest = ''] = /^\/([^/?]*)(.*)$/s.exec(url.slice(PROXY_PATH.length)) ?? [];
  return isDnsLabel(cluster) ? { cluster, path: rest.startsWith('/') ? rest : `/${rest}` } : undefined;
}

/** A member's URL may have a path, beside which a gateway keeps other clusters. */
function assertStaysInside(path: string): void {
  const [beforeQuery = ''] = path.split('?');
  const segments = beforeQuery.replace(/%(25)*2e/gi, '.').split(/[/\\;#]|%(?:25)*(?:2f|5c)/i);
  if (segments.includes('..')) throw new ApiError(400, 'the path must not hold ".."');
}

/** HTTP would drop a space at the end, which makes it someone else's name. */
function onMember(name: string): string {
  if (/\p{Cc}| $/u.test(name)) throw new ApiError(403, `the name ${JSON.stringify(name)} cannot be impersonated`);
  return Buffer.from(`hub:${name}`).toString('latin1');
}

function impersonating({ user, groups }: Named): RawHeaders {
  const prefixed = [...new Set(groups)].filter((group) => group !== 'system:authenticated').map(onMember);
  return { 'impersonate-user': [onMember(user)], 'impersonate-group': [...prefixed, 'system:authenticated'] };
}

const impersonates = (headers: RawHeaders): boolean =>
  Object.keys(headers).some((name) => name.startsWith('impersonate-'));

/** The caller's request as the member is to get it, but for Troupe's credentials. */
export function asCaller(request: RawRequest, caller: Named): RawRequest {
  const { method, path, upgrade, headers } = request;
  if (!METHODS.test(method)) throw new ApiError(405, `${method} is not passed on`);
  assertStaysInside(path);
  if (upgrade !== undefined && !UPGRADES.test(upgrade)) {
    throw new ApiError(400, 'only upgrades to WebSocket and SPDY/3.1 are passed on');
  }
  // Ignoring another proxy's impersonation would give each of its callers the rights of its token.
  if (impersonates(headers) && headers.via?.some((hops) => hops.includes(VIA))) {
    throw new ApiError(403, "one Troupe's proxy cannot be reached through another's");
  }
  const { 'sec-websocket-protocol': offered = [], ...passed } = headersWhere(headers, (name) => TO_MEMBER.test(name));
  const protocols = offered
    .flatMap((list) => list.split(',').map((each) => each.trim()))
    .filter((each) => !TOKEN_PROTOCOL.test(each));
  const offer = protocols.length > 0 && { 'sec-websocket-protocol': [protocols.join(', ')] };
  return { ...request, headers: { ...passed, ...offer, via: [VIA], ...impersonating(caller) } };
}

/** A client would follow a redirect to any other address on this host with its token. It drops tabs from a URL first. */
const isInsideMember = (location: string): boolean =>
  /^\/(?![/\\])/.test(location) && !/\.\.|%2e|\t/i.test(location.split('?')[0] ?? '');

/** The headers of the member's reply, for a caller who sent `asked`, and finds the cluster at the path `home`. */
export function forCaller(headers: RawHeaders, home: string, asked: RawHeaders): RawHeaders {
  const { location, warning = [], ...passed } = headersWhere(headers, (name) => TO_CALLER.test(name));
  const warnings = impersonates(asked) ? [...warning, IGNORED_IMPERSONATION] : warning;
  const inside = location?.filter(isInsideMember) ?? [];
  return {
    ...passed,
    ...CONFINEMENT,
    ...(warnings.length > 0 && { warning: warnings }),
    ...(inside.length > 0 && { location: inside.map((to) => home + to) }),
  };
}
