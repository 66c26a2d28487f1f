import type { ChildKind } from '../kinds.js';
import type { Labels } from '../marks.js';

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

/** An object that a Seaweed should have. Its `spec`, or a ConfigMap's `data`, is divided by how each part is kept. */
export interface Child {
  readonly kind: ChildKind;
  readonly name: string;
  readonly labels: Labels;
  readonly annotations?: Labels | undefined;
  /** Kept exactly so. What is `undefined` is kept absent. */
  readonly fields: Fields;
  /** Set when given. Otherwise they are left to others, such as an admission plug-in. */
  readonly extras?: Fields;
  /** Set at creation, because they cannot change. */
  readonly fixed?: Fields;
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
