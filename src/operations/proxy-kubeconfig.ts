import { addressOf } from '../adapters/kubernetes/kubeconfig.js';
import { isDnsLabel } from '../resources/marks.js';
import { InvalidField } from '../resources/selectors.js';
import { toYaml } from '../resources/yaml.js';
import { authorityDataOf, type ServerAddress } from './server-address.js';

export const PROXY_PATH = '/k8s/clusters';

export interface ProxyAccess extends ServerAddress {
  /** Each gets a context of its name. The first is the current one. */
  readonly clusters: readonly string[];
  /** A hub token, or one of Troupe's API tokens. */
  readonly token: string;
}

/** Throws what `proxyKubeconfig` would, so that no token is made for a kubeconfig that cannot be. */
export function assertProxyAccess({ clusters, ...front }: Omit<ProxyAccess, 'token'>): void {
  if (front.server.protocol !== 'https:') {
    const remedy = 'start Troupe with --tls-cert and --tls-key, or give the https URL of what stands in front of it';
    const problem = `kubectl sends no token to ${addressOf(front.server)}, which is not https`;
    throw new InvalidField('server', `${problem}: ${remedy}`);
  }
  const odd = clusters.length === 0 ? '' : clusters.find((name) => !isDnsLabel(name));
  if (odd !== undefined) throw new InvalidField('cluster', `${JSON.stringify(odd)} is not a cluster's name`);
  authorityDataOf(front);
}

/** A kubeconfig, in YAML, that reaches these clusters through Troupe's proxy. */
export function proxyKubeconfig(access: ProxyAccess): string {
  assertProxyAccess(access);
  const { clusters, server, token } = access;
  const authority = authorityDataOf(access);
  // Named after a cluster, so that merged kubeconfigs keep tokens of different scopes apart.
  const user = `troupe-${clusters[0] ?? ''}`;
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': clusters[0],
    clusters: clusters.map((name) => ({
      name: `troupe-${name}`,
      cluster: { server: `${addressOf(server)}${PROXY_PATH}/${name}`, 'certificate-authority-data': authority },
    })),
    users: [{ name: user, user: { token } }],
    contexts: clusters.map((name) => ({ name, context: { cluster: `troupe-${name}`, user } })),
  };
  return toYaml(config);
}
