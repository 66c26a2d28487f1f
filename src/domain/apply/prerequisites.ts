import type { StatusCause } from '../../resources/status.js';
import { applyOrderOf } from '../apply-order.js';
import { groupKindOf, type Manifest, NAMESPACE } from '../manifest.js';

// A dry run judges an object by the cluster as it is. Another object of the same revision may change that verdict.

/** By kind, the fields whose value only one object can have at a time. */
export const EXCLUSIVE_FIELDS: Readonly<Record<string, RegExp>> = {
  Service: /(^|\.)(clusterIPs?|nodePort|healthCheckNodePort)$/,
  'PriorityClass.scheduling.k8s.io': /^globalDefault$/,
};
/** These decide what may be in their namespace. */
const NAMESPACE_POLICIES = new Set(['LimitRange', 'ResourceQuota']);
/** These decide what may refer to them. */
const REFERENCED_POLICIES = /^(ServiceAccount$|(Cluster)?Role\.rbac\.|(Priority|Runtime|Storage)Class\.)/;
const ADMISSION_POLICIES = /^\w+AdmissionPolicy(Binding)?\.admissionregistration\.k8s\.io$/;

export interface Refusal {
  readonly manifest: Manifest;
  /** Whether validation refused it, and not admission. */
  readonly isInvalid: boolean;
  readonly causes: readonly StatusCause[];
  readonly message: string;
}

function mentions(value: unknown, name: string): boolean {
  if (typeof value !== 'object' || value === null) return value === name;
  return Object.values(value).some((member) => mentions(member, name));
}

/** Whether the refused object may be accepted once this other one has been created or changed. */
export function isPrerequisite(other: Manifest, isCreated: boolean, refusal: Refusal): boolean {
  const { manifest, isInvalid, causes, message } = refusal;
  const [kind, { name, namespace }] = [groupKindOf(other), other.metadata];
  const exclusive = kind === groupKindOf(manifest) && !isCreated ? EXCLUSIVE_FIELDS[kind] : undefined;
  // Validation refuses a Service's port or address, and admission a second default class.
  if (exclusive) return kind === 'Service' ? causes.some(({ field }) => exclusive.test(field)) : !isInvalid;
  if (isInvalid) return false;
  if (kind === NAMESPACE) return name === manifest.metadata.namespace;
  if (NAMESPACE_POLICIES.has(kind)) return namespace === manifest.metadata.namespace;
  // A policy's denial quotes its name and that of its binding.
  if (ADMISSION_POLICIES.test(kind)) return !isCreated && message.includes(`'${name}'`);
  const mayBeNeeded = isCreated ? applyOrderOf(other) <= applyOrderOf(manifest) : REFERENCED_POLICIES.test(kind);
  return mayBeNeeded && mentions({ ...manifest, metadata: manifest.metadata.annotations }, name);
}
