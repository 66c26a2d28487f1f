import type { ChildKind, ClaimTemplate, LiveContainer, LiveVolume } from '../kinds.js';
import type { Labels } from '../labels.js';
import type { Input } from '../spec/inputs.js';

export type Fields = Readonly<Record<string, unknown>>;

/** What decides whether pods restart. Any other part of their template is applied when they restart anyway. */
export interface Revision {
  readonly hash: string;
  /** By the name of the volume that they are read from. */
  readonly inputs: Readonly<Record<string, Input>>;
}

export interface PodTemplate {
  readonly metadata: Fields;
  readonly spec: { readonly containers?: (LiveContainer & Fields)[]; readonly volumes?: PodVolume[] } & Fields;
  /** It is not sent to the API server. Without one, every difference counts. */
  readonly revision?: Revision;
}

export type PodVolume = LiveVolume & Fields;

/** A desired object of a Seaweed. Its `spec`, or a ConfigMap's `data`, is split by how each part is reconciled. */
export interface Child {
  readonly kind: ChildKind;
  readonly name: string;
  readonly labels: Labels;
  /** Labels that record progress. One that is `undefined` is removed. */
  readonly marks?: Readonly<Record<string, string | undefined>>;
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
  /** Its pod template is written only to undo an edit. */
  readonly isWaiting?: boolean;
}

export type ChildRef = Pick<Child, 'kind' | 'name'>;

export const idOf = ({ kind, name }: ChildRef): string => `${kind.kind} ${name}`;

export const ordinals = (count: number): number[] => Array.from({ length: count }, (_, i) => i);
