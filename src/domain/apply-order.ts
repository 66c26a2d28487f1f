import { groupOf } from '../resources/kind.js';
import { CRD, groupKindOf, NAMESPACE, type TypeMeta } from './manifest.js';

/**
 * Objects go on in rising order, and come off in falling order. Webhooks and aggregated APIs are last, because until
 * their pods run they refuse whatever they intercept.
 */
export const APPLY_ORDER = { container: 0, support: 1, binding: 2, workload: 3, custom: 4, interceptor: 5 } as const;

const SUPPORTING_KINDS = new Set([
  'ServiceAccount',
  'Secret',
  'ConfigMap',
  'Service',
  'PersistentVolume',
  'PersistentVolumeClaim',
  'LimitRange',
  'ResourceQuota',
]);

/** Kubernetes' own groups. A name that ends in `k8s.io` is not enough: the Gateway API comes as CRDs. */
const ORDER_OF_GROUP = new Map<string, number>([
  ['', APPLY_ORDER.workload],
  ['apps', APPLY_ORDER.workload],
  ['autoscaling', APPLY_ORDER.workload],
  ['batch', APPLY_ORDER.workload],
  ['extensions', APPLY_ORDER.workload],
  ['policy', APPLY_ORDER.workload],
  ['certificates.k8s.io', APPLY_ORDER.workload],
  ['coordination.k8s.io', APPLY_ORDER.workload],
  ['discovery.k8s.io', APPLY_ORDER.workload],
  ['flowcontrol.apiserver.k8s.io', APPLY_ORDER.workload],
  ['networking.k8s.io', APPLY_ORDER.workload],
  ['resource.k8s.io', APPLY_ORDER.workload],
  ['apiextensions.k8s.io', APPLY_ORDER.container],
  ['node.k8s.io', APPLY_ORDER.support],
  ['rbac.authorization.k8s.io', APPLY_ORDER.support],
  ['scheduling.k8s.io', APPLY_ORDER.support],
  ['storage.k8s.io', APPLY_ORDER.support],
  ['admissionregistration.k8s.io', APPLY_ORDER.interceptor],
  ['apiregistration.k8s.io', APPLY_ORDER.interceptor],
]);

export function isBuiltIn({ apiVersion }: TypeMeta): boolean {
  return ORDER_OF_GROUP.has(groupOf(apiVersion));
}

export function applyOrderOf(object: TypeMeta): number {
  const kind = groupKindOf(object);
  if (kind === NAMESPACE || kind === CRD) return APPLY_ORDER.container;
  if (SUPPORTING_KINDS.has(kind)) return APPLY_ORDER.support;
  if (kind.endsWith('RoleBinding.rbac.authorization.k8s.io')) return APPLY_ORDER.binding;
  return ORDER_OF_GROUP.get(groupOf(object.apiVersion)) ?? APPLY_ORDER.custom;
}

/** The items of each stage, first stage first. */
export function inApplyOrder<T>(items: readonly T[], objectOf: (item: T) => TypeMeta): T[][] {
  return Object.values(APPLY_ORDER)
    .map((stage) => items.filter((item) => applyOrderOf(objectOf(item)) === stage))
    .filter((stage) => stage.length > 0);
}
