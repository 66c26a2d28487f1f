import { z } from 'zod';
import { flag, part, quantities, stringMap, text } from './fields.js';
import { builtInKind, type KindName, metadataOf, type ObjectOf } from './kind.js';

const core = (kind: string, plural: string, namespaced = true): KindName => ({
  group: '',
  version: 'v1',
  kind,
  plural,
  namespaced,
});

export const Namespaces = metadataOf(core('Namespace', 'namespaces', false));
export const Events = metadataOf(core('Event', 'events'));
export const ServiceAccounts = metadataOf(core('ServiceAccount', 'serviceaccounts'));
export const Secrets = builtInKind(core('Secret', 'secrets'), { data: stringMap.optional() });
export const ConfigMaps = builtInKind(core('ConfigMap', 'configmaps'), { data: stringMap.optional() });

export const Nodes = builtInKind(core('Node', 'nodes', false), {
  spec: part({ unschedulable: flag }),
  status: part({ capacity: quantities.optional(), allocatable: quantities.optional() }),
});

export const Leases = builtInKind(
  { group: 'coordination.k8s.io', version: 'v1', kind: 'Lease', plural: 'leases', namespaced: true },
  { spec: part({ holderIdentity: text, leaseDurationSeconds: z.number().optional(), renewTime: text }) },
);

export const Crds = metadataOf({
  group: 'apiextensions.k8s.io',
  version: 'v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
});

export type Secret = ObjectOf<typeof Secrets>;
export type ConfigMap = ObjectOf<typeof ConfigMaps>;
export type Node = ObjectOf<typeof Nodes>;
export type Lease = ObjectOf<typeof Leases>;
