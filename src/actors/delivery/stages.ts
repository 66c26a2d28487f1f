import { groupOf } from '../../resources/kind.js';
import { CRD, groupKindOf, type Identity, NAMESPACE } from '../templates/manifest.js';

type Typed = Pick<Identity, 'apiVersion' | 'kind'>;

/**
 * Objects go on in rising order, and come off in falling order. Webhooks and aggregated APIs are last, because until
 * their pods run they refuse whatever they intercept.
 */
export const STAGE = { container: 0, support: 1, binding: 2, workload: 3, custom: 4, interceptor: 5 } as const;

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
const STAGE_OF_GROUP = new Map<string, number>([
  ['', STAGE.workload],
  ['apps', STAGE.workload],
  ['autoscaling', STAGE.workload],
  ['batch', STAGE.workload],
  ['extensions', STAGE.workload],
  ['policy', STAGE.workload],
  ['certificates.k8s.io', STAGE.workload],
  ['coordination.k8s.io', STAGE.workload],
  ['discovery.k8s.io', STAGE.workload],
  ['flowcontrol.apiserver.k8s.io', STAGE.workload],
  ['networking.k8s.io', STAGE.workload],
  ['resource.k8s.io', STAGE.workload],
  ['apiextensions.k8s.io', STAGE.container],
  ['node.k8s.io', STAGE.support],
  ['rbac.authorization.k8s.io', STAGE.support],
  ['scheduling.k8s.io', STAGE.support],
  ['storage.k8s.io', STAGE.support],
  ['admissionregistration.k8s.io', STAGE.interceptor],
  ['apiregistration.k8s.io', STAGE.interceptor],
]);

export function isBuiltIn({ apiVersion }: Typed): boolean {
  return STAGE_OF_GROUP.has(groupOf(apiVersion));
}

export function stageOf(object: Typed): number {
  const kind = groupKindOf(object);
  if (kind === NAMESPACE || kind === CRD) return STAGE.container;
  if (SUPPORTING_KINDS.has(kind)) return STAGE.support;
  if (kind.endsWith('RoleBinding.rbac.authorization.k8s.io')) return STAGE.binding;
  return STAGE_OF_GROUP.get(groupOf(object.apiVersion)) ?? STAGE.custom;
}

/** The items of each stage, first stage first. */
export function byStage<T>(items: readonly T[], objectOf: (item: T) => Typed): T[][] {
  return Object.values(STAGE)
    .map((stage) => items.filter((item) => stageOf(objectOf(item)) === stage))
    .filter((stage) => stage.length > 0);
}
