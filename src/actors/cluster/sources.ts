import { REMOTE_SECRET_LABEL } from '../../resources/marks.js';
import type { Stored } from '../../resources/meta.js';
import type { Labels } from '../../resources/selectors.js';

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

export function clusterLabelsOf(secret: Stored): Labels {
  const labels = Object.entries(secret.metadata.labels ?? {});
  return Object.fromEntries(labels.filter(([key]) => key !== REMOTE_SECRET_LABEL && !isTracking(key)));
}

/**
 * Which of the Secrets that name a cluster provides it. The one in use keeps it for as long as it names it; otherwise
 * the oldest wins, then the first by name. Neither a restart nor the order of events changes the answer.
 */
export function winnerAmong<S extends Stored>(secrets: readonly S[], incumbent: string | undefined): S | undefined {
  const seniority = ({ metadata }: S): string => `${metadata.creationTimestamp ?? ''} ${metadata.name}`;
  return (
    secrets.find(({ metadata }) => metadata.name === incumbent) ??
    secrets.toSorted((a, b) => (seniority(a) < seniority(b) ? -1 : 1))[0]
  );
}
