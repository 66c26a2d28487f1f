import { clientSecretIn, type OidcSettings } from '../api/identity/oidc-settings.js';
import { authorityInFile, isVerifiable } from '../operations/server-address.js';
import { InvalidField } from '../resources/selectors.js';
import { fileWith, type Flags, httpsUrl, matching, type Values } from './flags.js';

const DEFAULT_SCOPES = ['openid', 'email', 'profile'];

function issuer(text: string | undefined, flag: string): URL | undefined {
  const url = httpsUrl(text, flag);
  if (!url?.pathname.includes('/.well-known/')) return url;
  throw new InvalidField(flag, 'give the issuer itself, without /.well-known/ and what follows');
}

const clientId = matching(/^[!-~]([ -~]*[!-~])?$/, 'a client ID');
const scope = matching(/^[!#-[\]-~]+$/, 'a scope');

export const OIDC_FLAGS = {
  oidcIssuerUrl: {
    value: '<URL>',
    help: 'sign in to the console with this issuer, which the hub trusts',
    parse: issuer,
  },
  oidcClientId: {
    value: '<ID>',
    help: "the console's client at that issuer",
    parse: (text, flag) => (text === undefined ? undefined : clientId(text, flag)),
  },
  oidcClientSecretFile: {
    value: '<FILE>',
    help: "holds that client's secret, unless it is a public client",
    parse: fileWith(clientSecretIn),
  },
  oidcCa: {
    value: '<FILE>',
    help: "the authority of the issuer's certificate (default: the system's)",
    parse: fileWith(authorityInFile),
  },
  oidcScopes: {
    value: '<LIST>',
    help: `the scopes to ask for (default: ${DEFAULT_SCOPES.join(',')})`,
    repeatable: true,
    // Providers write scopes with spaces between them.
    parse: (text, flag) =>
      text
        ?.trim()
        .split(/[\s,]+/)
        .map((each) => scope(each, flag)),
  },
} satisfies Flags;

type Given = Values<typeof OIDC_FLAGS> & { readonly api: 'on' | 'off'; readonly publicUrl: URL | undefined };

/** Throws if the flags, each valid, cannot work together. */
export function oidcOf(given: Given): OidcSettings | undefined {
  const { oidcIssuerUrl, oidcClientId, oidcClientSecretFile, oidcCa, oidcScopes, publicUrl } = given;
  if (!oidcIssuerUrl) {
    const others = {
      'client-id': oidcClientId,
      'client-secret-file': oidcClientSecretFile,
      ca: oidcCa,
      scopes: oidcScopes,
    };
    const [stray] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
    if (stray) throw new InvalidField(`--oidc-${stray}`, 'it needs --oidc-issuer-url');
    return undefined;
  }
  const refusal = (problem: string): InvalidField => new InvalidField('--oidc-issuer-url', problem);
  if (given.api === 'off') throw refusal('with --api=off there is no console to sign in to');
  if (oidcClientId === undefined) throw refusal('it needs --oidc-client-id');
  if (!publicUrl) throw refusal('it needs --public-url, to which the provider sends people back');
  if (!isVerifiable(publicUrl)) throw refusal('it needs an https --public-url, or tokens would travel in the clear');
  return {
    issuer: oidcIssuerUrl,
    clientId: oidcClientId,
    scopes: [...new Set(['openid', ...(oidcScopes ?? DEFAULT_SCOPES)])],
    consoleUrl: `${publicUrl.href.replace(/\/+$/, '')}/console/`,
    clientSecretFile: oidcClientSecretFile,
    caFile: oidcCa,
  };
}
