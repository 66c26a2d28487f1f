import type { ChildKind, ClaimTemplate, LiveVolume } from '../kinds.js';
import type { Labels } from '../labels.js';

export type Fields = Readonly<Record<string, unknown>>;

export interface PodTemplate {
  readonly metadata: Fields;
  readonly spec: { readonly volumes?: readonly PodVolume[] } & Fields;
}

export type PodVolume = LiveVolume & Fields;

/** A desired object of a Seaweed. Its `spec`, or a ConfigMap's `data`, is split by how each part is reconciled. */
export interface Child {
  readonly kind: ChildKind;
  readonly name: string;
  readonly labels: Labels;
  readonly annotations?: Labels | undefined;
  /** Always enforced. A field that is `undefined` is removed. */
  readonly fields: Fields;
  /** Enforced only when set. Otherwise they are left to others, such as an admission plug-in. */
  readonly extras?: Fields;
  /** Set only at creation. */
  readonly immutable?: Fields;
  readonly claims?: readonly ClaimTemplate[];
  /** Without one, a workload keeps the pods that it has. */
  readonly template?: PodTemplate | undefined;
}

export type ChildRef = Pick<Child, 'kind' | 'name'>;

export const idOf = ({ kind, name }: ChildRef): string => `${kind.kind} ${name}`;

export const ordinals = (count: number): number[] => Array.from({ length: count }, (_, i) => i);
