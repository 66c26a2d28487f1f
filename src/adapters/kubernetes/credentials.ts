import { readFile } from 'node:fs/promises';
import type { Agent, OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import type { ConnectionOptions } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node';
import type { Profile } from './kubeconfig.js';

/** How long credentials that come from a file or a program are used before they are fetched again. */
const FRESH_MS = 30_000;

export interface Credentials {
  readonly headers: OutgoingHttpHeaders;
  readonly tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  /** Present when the kubeconfig names a proxy. */
  readonly proxy: Agent | undefined;
}

function libraryConfig({ server, cluster, user }: Profile): KubeConfig {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'cluster',
      server: server.href,
      caFile: cluster['certificate-authority'] ?? undefined,
      caData: cluster['certificate-authority-data'] ?? undefined,
      tlsServerName: cluster['tls-server-name'] ?? undefined,
      proxyUrl: cluster['proxy-url'] ?? undefined,
      // The library refuses plain HTTP without it.
      skipTLSVerify: cluster['insecure-skip-tls-verify'] === true || server.protocol === 'http:',
    },
    {
      name: 'user',
      token: user.token?.trim(),
      certFile: user['client-certificate'] ?? undefined,
      certData: user['client-certificate-data'] ?? undefined,
      keyFile: user['client-key'] ?? undefined,
      keyData: user['client-key-data'] ?? undefined,
      username: user.username ?? undefined,
      password: user.password ?? undefined,
      exec: user.exec,
      authProvider: user['auth-provider'],
    },
  );
  return config;
}

function impersonation({ user }: Profile): OutgoingHttpHeaders {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return {
    ...(user.as && { 'impersonate-user': user.as }),
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups'] && { 'impersonate-group': user['as-groups'] }),
    ...Object.fromEntries(extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values])),
  };
}

/** The current credentials of one profile. Those in files or from programs are renewed, so rotation needs no restart. */
export class CredentialSource {
  readonly renews: boolean;
  #config: KubeConfig;
  #cached: { readonly value: Promise<Credentials>; readonly at: number } | undefined;

  constructor(private readonly profile: Profile) {
    const { user } = profile;
    this.renews = [
      user.tokenFile,
      user['token-file'],
      user['client-certificate'],
      user.exec,
      user['auth-provider'],
    ].some(Boolean);
    this.#config = libraryConfig(profile);
  }

  current(): Promise<Credentials> {
    const now = performance.now();
    if (!this.#cached || (this.renews && now - this.#cached.at > FRESH_MS)) {
      const value = this.#load();
      this.#cached = { value, at: now };
      value.catch(() => (this.#cached = undefined));
    }
    return this.#cached.value;
  }

  /** The server has refused them. The library keeps a cache of its own, so it is replaced too. */
  discard(): void {
    this.#config = libraryConfig(this.profile);
    this.#cached = undefined;
  }

  async #load(): Promise<Credentials> {
    const { user, cluster } = this.profile;
    const options: RequestOptions & { headers: Record<string, string> } = { headers: {} };
    await this.#config.applyToHTTPSOptions(options).catch((error: unknown) => {
      // The library's errors quote a program's output, which may hold a credential. System errors name only a path.
      const detail = error instanceof Error && 'syscall' in error ? error.message : 'the credential plugin failed';
      throw new Error(`cannot get credentials: ${detail}`);
    });
    const tokenFile = user.tokenFile ?? user['token-file'];
    const basic = options.auth ? `Basic ${Buffer.from(options.auth).toString('base64')}` : undefined;
    const authorization = tokenFile
      ? `Bearer ${(await readFile(tokenFile, 'utf8')).trim()}`
      : (options.headers.Authorization ?? basic);
    if (authorization && /[^\x20-\x7e]/.test(authorization))
      throw new Error('the token holds a line break or a character that is not ASCII');
    const { ca, cert, key, servername, rejectUnauthorized = true, agent } = options;
    return {
      headers: { ...impersonation(this.profile), ...(authorization && { authorization }) },
      tls: { ca, cert, key, rejectUnauthorized, ...(servername && { servername }) },
      proxy: cluster['proxy-url'] && typeof agent === 'object' ? Object.assign(agent, { keepAlive: true }) : undefined,
    };
  }
}
