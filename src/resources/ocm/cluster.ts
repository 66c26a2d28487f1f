import { z } from 'zod';
import { conditions } from '../conditions.js';
import { defaulted, DNS_LABEL, flag, integer, list, oneOf, part, quantities, text, timestamp } from '../fields.js';
import { AGE, builtInKind, clusterScoped, conditionColumn, customKind, kindNamed, type ObjectOf } from '../kind.js';
import { labelSelector } from '../selectors.js';

export const CLUSTER_GROUP = 'cluster.open-cluster-management.io';
export const CLUSTER_SET_LABEL = `${CLUSTER_GROUP}/clusterset`;
export const UNREACHABLE_TAINT = `${CLUSTER_GROUP}/unreachable`;
export const CLUSTER_AVAILABLE = 'ManagedClusterConditionAvailable';
export const CLUSTER_JOINED = 'ManagedClusterJoined';
export const CLUSTER_ACCEPTED = 'HubAcceptedManagedCluster';

export const taintEffect = oneOf('NoSelect', 'PreferNoSelect', 'NoSelectIfNew');
const namespaceName = z.string().meta({ pattern: DNS_LABEL, maxLength: 63 });

const taint = z.object({
  key: z.string().meta({ maxLength: 316 }),
  value: text.meta({ maxLength: 1024 }),
  effect: taintEffect,
  timeAdded: timestamp.nullish(),
});

export const ManagedClusters = customKind({
  group: CLUSTER_GROUP,
  versions: ['v1'],
  kind: 'ManagedCluster',
  plural: 'managedclusters',
  shortNames: ['mcl', 'mcls'],
  namespaced: false,
  description: 'A cluster of the fleet. Troupe keeps one for each key of a remote-cluster Secret.',
  columns: [
    conditionColumn('Available', CLUSTER_AVAILABLE),
    conditionColumn('Reason', CLUSTER_AVAILABLE, 'reason'),
    { name: 'Version', type: 'string', jsonPath: '.status.version.kubernetes' },
    { name: 'Server', type: 'string', jsonPath: '.spec.managedClusterClientConfigs[0].url' },
    AGE,
    { name: 'CPU', type: 'string', jsonPath: '.status.allocatable.cpu', priority: 1 },
    { name: 'Memory', type: 'string', jsonPath: '.status.allocatable.memory', priority: 1 },
    conditionColumn('Message', CLUSTER_AVAILABLE, 'message'),
  ],
  body: {
    spec: part({
      hubAcceptsClient: flag,
      leaseDurationSeconds: defaulted(integer, 60),
      managedClusterClientConfigs: list(z.object({ url: z.string(), caBundle: text })),
      taints: list(taint),
    }),
    status: part({
      conditions,
      version: part({ kubernetes: text }),
      capacity: quantities.optional(),
      allocatable: quantities.optional(),
      clusterClaims: list(z.object({ name: text, value: text })),
      managedNamespaces: list(z.object({ name: namespaceName, clusterSet: z.string(), conditions })),
    }),
  },
});

const BY_SET_LABEL = 'ExclusiveClusterSetLabel';

const clusterSelector = z.object({
  selectorType: defaulted(oneOf(BY_SET_LABEL, 'LabelSelector'), BY_SET_LABEL),
  labelSelector: labelSelector.optional(),
});

export const ClusterSets = customKind({
  group: CLUSTER_GROUP,
  versions: ['v1beta2'],
  kind: 'ManagedClusterSet',
  plural: 'managedclustersets',
  shortNames: ['mclset', 'mclsets'],
  namespaced: false,
  description: 'A group of clusters, chosen by the clusterset label or by a selector of its own.',
  columns: [{ name: 'Selector', type: 'string', jsonPath: '.spec.clusterSelector.selectorType' }, AGE],
  body: {
    spec: defaulted(
      z.object({
        clusterSelector: defaulted(clusterSelector, { selectorType: BY_SET_LABEL }),
        managedNamespaces: list(z.object({ name: namespaceName })),
      }),
      { clusterSelector: { selectorType: BY_SET_LABEL } },
    ),
    status: part({ conditions }),
  },
});

export const ClusterSetBindings = customKind({
  group: CLUSTER_GROUP,
  versions: ['v1beta2'],
  kind: 'ManagedClusterSetBinding',
  plural: 'managedclustersetbindings',
  shortNames: ['mclsetbinding', 'mclsetbindings'],
  namespaced: true,
  description: 'Lets the Placements of a namespace choose from a cluster set.',
  columns: [{ name: 'Cluster set', type: 'string', jsonPath: '.spec.clusterSet' }, AGE],
  body: { spec: part({ clusterSet: text }), status: part({ conditions }) },
});

/** Found on members that have its CRD. Troupe never installs it. */
export const ClusterClaims = builtInKind(clusterScoped(kindNamed(CLUSTER_GROUP, 'ClusterClaim', 'v1alpha1')), {
  spec: part({ value: text }),
});

export type Taint = z.infer<typeof taint>;
export type ManagedCluster = ObjectOf<typeof ManagedClusters>;
export type ClusterSet = ObjectOf<typeof ClusterSets>;
export type ClusterSetBinding = ObjectOf<typeof ClusterSetBindings>;
