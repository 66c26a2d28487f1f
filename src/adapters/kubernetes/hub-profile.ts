import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isIP, isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import path from 'node:path';
import type { HubAddress } from '../../kube/api.js';
import { isServiceName } from '../../resources/hosts.js';
import { messageOf } from '../../system/errors.js';
import { addressOf, parseKubeconfig, type Profile, profileOf, withProxyFrom } from './kubeconfig.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** A relative path in a kubeconfig starts at the file that it is written in. */
export function withAbsolutePaths({ server, cluster, user }: Profile, clusterFile: string, userFile: string): Profile {
  const beside = (file: string, name: string | null | undefined): string | undefined =>
    name ? path.resolve(path.dirname(file), name) : undefined;
  return {
    server,
    environment: process.env,
    cluster: { ...cluster, 'certificate-authority': beside(clusterFile, cluster['certificate-authority']) },
    user: {
      ...user,
      // As for kubectl, a bare command is looked for on PATH, and a relative path beside the file.
      exec: user.exec?.command.includes('/')
        ? { ...user.exec, command: path.resolve(path.dirname(userFile), user.exec.command) }
        : user.exec,
      tokenFile: beside(userFile, user.tokenFile ?? user['token-file']),
      'client-certificate': beside(userFile, user['client-certificate']),
      'client-key': beside(userFile, user['client-key']),
    },
  };
}

/** Reads the operator's own kubeconfig. It is trusted, so it may name files and programs. */
export function profileFromFile(file: string, env = process.env): Profile {
  try {
    return withProxyFrom(env, withAbsolutePaths(profileOf(parseKubeconfig(readFileSync(file))), file, file));
  } catch (error) {
    throw new Error(`cannot use the kubeconfig ${file} (see --kubeconfig): ${messageOf(error)}`, { cause: error });
  }
}

/** The named file; else `KUBECONFIG`; else the pod's ServiceAccount; else `~/.kube/config`. */
export function hubProfile(file: string | undefined, env: NodeJS.ProcessEnv): Profile {
  const [named, ...others] = file ? [file] : (env.KUBECONFIG ?? '').split(path.delimiter).filter(Boolean);
  if (others.length > 0) throw new Error("KUBECONFIG names several files: choose the hub's with --kubeconfig");
  const host = env.KUBERNETES_SERVICE_HOST;
  if (named !== undefined || !host) return profileFromFile(named ?? path.join(homedir(), '.kube', 'config'), env);
  return {
    server: new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${env.KUBERNETES_SERVICE_PORT ?? '443'}`),
    cluster: { 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
  };
}

/** The hub as add-on agents reach it: at `published` if that is given, and otherwise just as this process does. */
export function hubAddressOf({ server, cluster }: Profile, published: URL | undefined, env = process.env): HubAddress {
  const host = server.hostname.replace(/^\[|\]$/g, '');
  // Some providers give pods a public name of the API server, which other clusters can reach too.
  const isInCluster = isServiceName(host) || (isIP(host) !== 0 && host === env.KUBERNETES_SERVICE_HOST);
  const { 'certificate-authority': file, 'certificate-authority-data': data } = cluster;
  return {
    server: addressOf(published ?? server),
    origin: published ? 'flag' : isInCluster ? 'in-cluster' : 'kubeconfig',
    // The file is read each time, because a pod's copy is replaced when the authority rotates.
    certificateAuthority: async () =>
      data ? Buffer.from(data, 'base64').toString() : file ? readFile(file, 'utf8') : undefined,
    tlsServerName: published ? undefined : (cluster['tls-server-name'] ?? undefined),
    insecure: cluster['insecure-skip-tls-verify'] === true,
  };
}
