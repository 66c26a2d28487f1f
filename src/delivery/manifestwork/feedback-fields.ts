import { isBuiltIn } from '../../domain/apply-order.js';
import { CRD, groupKindOf, type TypeMeta } from '../../domain/manifest.js';
import type { Values } from '../../resources/values.js';

// The fields that `healthOf` reads of each kind, as feedback asks for them and gives them back. The work agent reports
// only scalars, unless a feature gate is on.

/** A path of keys such as `status.replicas`, or a field of a condition such as `Ready.status`. */
type Field = string;

const within = (parent: string, ...keys: readonly string[]): Field[] => keys.map((key) => `${parent}.${key}`);
const cited = (type: string, ...more: readonly string[]): Field[] =>
  within(type, 'status', 'reason', 'message', ...more);

const COMMON = ['metadata.deletionTimestamp', 'metadata.generation', 'status.observedGeneration'];
const REPLICAS = ['spec.replicas', ...within('status', 'replicas', 'readyReplicas', 'availableReplicas')];
const REPLICA_SET = [...REPLICAS, ...cited('ReplicaFailure')];

/** Claims are missing, because nothing that the agent reports tells whether one waits for a consumer. */
const FIELDS_OF_KIND: Readonly<Record<string, readonly Field[]>> = {
  'Deployment.apps': [
    ...REPLICA_SET,
    ...['spec.paused', 'status.updatedReplicas'],
    ...cited('Progressing', 'lastUpdateTime', 'lastTransitionTime'),
    ...cited('Available'),
  ],
  'ReplicaSet.apps': REPLICA_SET,
  ReplicationController: REPLICA_SET,
  'DaemonSet.apps': [
    'spec.updateStrategy.type',
    ...within('status', 'desiredNumberScheduled', 'updatedNumberScheduled', 'numberReady', 'numberAvailable'),
  ],
  'StatefulSet.apps': [
    ...REPLICAS,
    ...within('spec', 'minReadySeconds', 'updateStrategy.type', 'updateStrategy.rollingUpdate.partition'),
    ...within('status', 'updatedReplicas', 'currentReplicas', 'currentRevision', 'updateRevision'),
  ],
  'Job.batch': ['spec.suspend', 'status.failed', 'Complete.status', ...cited('Failed')],
  Pod: ['status.phase', 'Ready.status'],
  [CRD]: ['Established.status', ...cited('NamesAccepted')],
  'APIService.apiregistration.k8s.io': [...cited('Available')],
};

const CUSTOM_FIELDS = [
  ...within('spec', 'paused', 'suspend'),
  ...cited('Stalled', 'observedGeneration', 'lastTransitionTime'),
  ...cited('Reconciling', 'observedGeneration'),
  ...cited('Ready', 'observedGeneration'),
];

/** Any other kind is healthy once it exists, unless it has `conditionRules`. */
export const hasHealthRules = (type: TypeMeta): boolean => groupKindOf(type) in FIELDS_OF_KIND || !isBuiltIn(type);

export function fieldsOf(type: TypeMeta): Field[] {
  return [...COMMON, ...(FIELDS_OF_KIND[groupKindOf(type)] ?? (isBuiltIn(type) ? ['status.phase'] : CUSTOM_FIELDS))];
}

const isOfCondition = (field: Field): boolean => /^[A-Z]/.test(field);

export function jsonPathOf(field: Field): string {
  return isOfCondition(field) ? field.replace(/^\w+/, '.status.conditions[?(@.type=="$&")]') : `.${field}`;
}

type Fields = Record<string, unknown>;

function set(parent: Fields, [key = '', ...rest]: readonly string[], value: unknown): void {
  if (rest.length === 0) parent[key] = value;
  else set((parent[key] ??= {}) as Fields, rest, value);
}

export interface PartialObject extends Values {
  readonly metadata: Values;
  readonly status: Values;
}

/** The object that has these fields and no others. */
export function objectWith(fields: readonly Field[], valueOf: (field: Field) => unknown): PartialObject {
  const [object, conditions] = [{ metadata: {}, status: {} }, {} as Record<string, Values>];
  for (const field of fields) {
    const value = valueOf(field);
    if (value !== undefined) set(isOfCondition(field) ? conditions : object, field.split('.'), value);
  }
  const listed = Object.entries(conditions).map(([type, condition]) => ({ type, ...condition }));
  return { ...object, status: { ...object.status, conditions: listed } };
}
