import type { ChildKind } from '../kinds.js';
import type { Labels } from '../labels.js';

export type Fields = Readonly<Record<string, unknown>>;

export interface ClaimTemplate {
  readonly metadata: {
    readonly name: string;
    readonly labels: Labels | undefined;
    readonly annotations: Labels | undefined;
  };
  readonly spec: { readonly resources: { readonly requests?: Readonly<Record<string, string | number>> } } & Fields;
}

export interface PodTemplate {
  readonly metadata: Fields;
  readonly spec: { readonly volumes?: readonly PodVolume[] } & Fields;
}

export type PodVolume = { readonly name: string; readonly hostPath?: { readonly path: string } & Fields } & Fields;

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

export interface Port {
  readonly name: string;
  readonly port: number;
}

export const ordinals = (count: number): number[] => Array.from({ length: count }, (_, i) => i);

export function portsOf(component: string, ports: Readonly<Record<string, number | false | undefined>>): Port[] {
  return Object.entries(ports).flatMap(([name, port]) => (port ? [{ name: `${component}-${name}`, port }] : []));
}
