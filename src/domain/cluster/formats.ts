import type { Secret } from '../../resources/core.js';
import { type KubeconfigAuthor, KubeconfigRefused } from '../../resources/kubeconfig.js';
import { CLUSTER_NAME, REMOTE_SECRET_LABEL } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import { CLUSTER_SET_LABEL } from '../../resources/ocm/cluster.js';
import { labelOf, type Labels } from '../../resources/selectors.js';
import { clusterOfTunnelSecret, registrationIn, TUNNEL_LABEL } from '../../resources/tunnel.js';
import { argoCluster } from './argocd.js';

/** A Secret that names a cluster but is broken still names it, so that a bad edit never looks like a deletion. */
export type Content = Uint8Array | KubeconfigRefused;

/** One way of keeping clusters in Secrets. */
export interface Format {
  /** It is stored on ManagedClusters, and `--NAME-secrets` switches the format on. */
  readonly name: string;
  /** The label that marks such Secrets. Without a value, any will do. */
  readonly label: { readonly key: string; readonly value?: string };
  readonly author: KubeconfigAuthor;
  /** The kubeconfig of each cluster, by name. */
  read(secret: Secret): [name: string, content: Content][];
}

const CLUSTER_API_LABEL = 'cluster.x-k8s.io/cluster-name';

function valueOf({ data }: Secret, key: string): Content {
  const value = data?.[key];
  return value === undefined ? new KubeconfigRefused(`the Secret has no key "${key}"`) : Buffer.from(value, 'base64');
}

/** A Secret with one cluster may rename it. Odd characters become `_`, so that the name is refused like a bad key. */
function only(secret: Secret, name: string, content: Content): [string, Content][] {
  const chosen = annotationOf(secret, CLUSTER_NAME)?.trim() || name;
  return [[chosen.replace(/[^\w.-]/g, '_').slice(0, 253), content]];
}

/** Each key gets an actor, which reads the whole Secret. */
const MOST_KEYS = 1000;

/** Why none of a Secret's keys is used, if it has too many. */
export function excessIn({ metadata, data }: Secret, format: Format): string | undefined {
  const { length } = Object.keys(data ?? {});
  return format === REMOTE_SECRETS && length > MOST_KEYS
    ? `the Secret ${metadata.name} has ${length} keys, and the limit is ${MOST_KEYS}`
    : undefined;
}

export const REMOTE_SECRETS: Format = {
  name: 'istio',
  label: { key: REMOTE_SECRET_LABEL, value: 'true' },
  author: 'operator',
  read(secret) {
    const excess = excessIn(secret, REMOTE_SECRETS);
    const refusal = excess === undefined ? undefined : new KubeconfigRefused(excess);
    return Object.keys(secret.data ?? {}).map((key) => [key, refusal ?? valueOf(secret, key)]);
  },
};

/** There is no kubeconfig: the cluster's tunnel agent dials in, and has the credentials. */
export const TUNNELS: Format = {
  name: 'tunnel',
  label: { key: TUNNEL_LABEL, value: 'true' },
  author: 'operator',
  read(secret) {
    const { name } = secret.metadata;
    const cluster = clusterOfTunnelSecret(name);
    const misnamed = new KubeconfigRefused("a tunnel's Secret must be named troupe-tunnel-CLUSTER");
    // Another tunnel agent may be in another cluster, so it gets a new connection, as another kubeconfig would.
    const agent = Buffer.from(registrationIn(secret)?.agentKey ?? '');
    return [cluster === undefined ? [name, misnamed] : [cluster, agent]];
  },
};

export const OPTIONAL_FORMATS = [
  {
    name: 'argocd',
    label: { key: 'argocd.argoproj.io/secret-type', value: 'cluster' },
    author: 'operator',
    read(secret) {
      const cluster = argoCluster(secret);
      return cluster ? only(secret, cluster.name, cluster.content) : [];
    },
  },
  {
    name: 'cluster-api',
    label: { key: CLUSTER_API_LABEL },
    // These namespaces are commonly handed to the teams that own the clusters.
    author: 'tenant',
    read(secret) {
      // A cluster's authorities and its users' kubeconfigs carry the same label.
      const cluster = labelOf(secret.metadata.labels, CLUSTER_API_LABEL) ?? '';
      return secret.metadata.name === `${cluster}-kubeconfig` ? only(secret, cluster, valueOf(secret, 'value')) : [];
    },
  },
  {
    name: 'multicluster-runtime',
    label: { key: 'sigs.k8s.io/multicluster-runtime-kubeconfig', value: 'true' },
    author: 'operator',
    read: (secret) => only(secret, secret.metadata.name, valueOf(secret, 'kubeconfig')),
  },
] as const satisfies readonly Format[];

export function formatNamed(name: string): Format | undefined {
  return [REMOTE_SECRETS, TUNNELS, ...OPTIONAL_FORMATS].find((format) => format.name === name);
}

export function selectorOf({ label: { key, value } }: Format): string {
  return value === undefined ? key : `${key}=${value}`;
}

/** The clusters that a Secret provides in this format: none, unless it has the format's label. */
export function kubeconfigsIn(secret: Secret, format: Format): Map<string, Content> {
  const found = labelOf(secret.metadata.labels, format.label.key);
  return new Map(found !== undefined && found === (format.label.value ?? found) ? format.read(secret) : []);
}

/** Labels by which deployment tools recognise their own objects. On a ManagedCluster they would get it pruned. */
const TRACKING_LABELS = new Set(['app.kubernetes.io/instance', 'app.kubernetes.io/managed-by', 'helm.sh/chart']);
const TRACKING_DOMAINS = [
  'argocd.argoproj.io',
  'toolkit.fluxcd.io',
  'applyset.kubernetes.io',
  'kapp.k14s.io',
  'rio.cattle.io',
  'fleet.cattle.io',
  'configsync.gke.io',
  'configmanagement.gke.io',
];

function isTracking(key: string): boolean {
  const domain = key.slice(0, Math.max(0, key.indexOf('/')));
  return TRACKING_LABELS.has(key) || TRACKING_DOMAINS.some((tool) => domain === tool || domain.endsWith(`.${tool}`));
}

/** The Secret's labels that become its clusters'. A tenant may not choose a cluster set, nor switch features on. */
export function clusterLabelsOf(labels: Labels | undefined, { label, author }: Format): Labels {
  const isMarker = (key: string): boolean => key === label.key && label.value !== undefined;
  const isPrivileged = (key: string): boolean => key === CLUSTER_SET_LABEL || key.startsWith('troupe.dev/');
  const passes = (key: string): boolean =>
    !isMarker(key) && !isTracking(key) && (author === 'operator' || !isPrivileged(key));
  return Object.fromEntries(Object.entries(labels ?? {}).filter(([key]) => passes(key)));
}
