import { servedKind } from '../../operations/addon-controls.js';
import { accountOf, type ClusterSummary, forgetCluster, summaryOf } from '../../operations/membership.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import type { Values } from '../flags.js';
import { ageOf, type Column, print, showTable } from '../output.js';
import type { LIST } from './flags.js';
import { type HubFlags, open } from './session.js';
import { labelPairs } from './views.js';

export const CLUSTER_COLUMNS: readonly Column<ClusterSummary>[] = [
  { title: 'CLUSTER', cell: ({ name }) => name },
  {
    title: 'STATE',
    cell: ({ available, reason, paused }) => ({
      text: (reason === 'ManagedClusterAvailable' ? 'Available' : reason) + (paused ? ',Paused' : ''),
      tone: available ? 'good' : 'bad',
    }),
  },
  { title: 'VIA', cell: ({ via }) => via },
  { title: 'VERSION', cell: ({ version }) => version },
  { title: 'AGE', cell: ({ createdAt }) => ageOf(createdAt) },
  { title: 'SERVER', cell: ({ server }) => server, wide: true },
  { title: 'LABELS', cell: ({ labels }) => labelPairs(labels).join(), wide: true },
  { title: 'WHY', cell: ({ reason, message }) => (reason === 'ManagedClusterAvailable' ? undefined : message) },
];

export async function list({ selector, output, ...flags }: Values<typeof LIST>): Promise<void> {
  const { reader } = await open(flags);
  const query = selector === undefined ? {} : { labelSelector: selector };
  const clusters = (await reader.list(await servedKind(reader, ManagedClusters), query)).map(summaryOf);
  const none = 'There are no clusters. To add one: troupe cluster add NAME --context CONTEXT';
  await showTable(output, clusters, CLUSTER_COLUMNS, selector === undefined ? none : 'No cluster matches.');
}

export async function remove(flags: HubFlags, cluster: string): Promise<void> {
  const hasAccount = await forgetCluster((await open(flags)).writer, { cluster, namespace: flags.namespace });
  print([`Cluster ${cluster} is removed. Troupe forgets it after the grace, and its add-ons keep running there.`]);
  const { name, namespace = '' } = accountOf(cluster);
  const command = `kubectl -n ${namespace} delete serviceaccount,clusterrolebinding ${name}`;
  if (hasAccount) print([`To end Troupe's access, run on the member: ${command}`]);
}
