import type { JsonObject } from './json.js';

export interface Manifest extends JsonObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: JsonObject & {
    readonly name: string;
    readonly namespace?: string;
    readonly annotations?: JsonObject | null;
  };
}

export const REFERENCES = ['helm3', 'helm4', 'kubectl'] as const;
export const APPLIERS = [...REFERENCES, 'kubectl-server-side', 'kubectl-create'] as const;
export type Reference = (typeof REFERENCES)[number];
export type Applier = (typeof APPLIERS)[number];

export interface Apply {
  readonly is: 'apply';
  readonly manifests: readonly Manifest[];
  /** More files of the chart, by path. */
  readonly files?: Readonly<Record<string, string>>;
  /** What someone else creates, or merges into an object, before this step. */
  readonly meanwhile?: readonly Manifest[];
  /** The objects with `troupe.dev/replace` whose immutable fields change. A reference tool's user deletes them first. */
  readonly replaced?: readonly string[];
}

/** A chart that someone else wrote. */
export interface Packaged {
  readonly is: 'packaged';
  readonly chart: string;
  readonly version: string;
  readonly archive: string;
  readonly values: JsonObject;
}

/** A rollback returns to the step before the last. */
export type Step = Apply | Packaged | { readonly is: 'rollback' } | { readonly is: 'uninstall' };

export interface Series {
  /** Of its release, add-on and namespace. The names of its cluster-scoped objects contain it. */
  readonly name: string;
  /** What Troupe is given. Helm always gets a chart. */
  readonly source: 'chart' | 'template';
  readonly steps: readonly Step[];
  /** Troupe must make every step and leave nothing over, even where no reference tool manages to. */
  readonly isStrict?: boolean;
  /** On Troupe's cluster, another tool makes the steps before `at`. */
  readonly adoption?: { readonly from: Applier; readonly at: number };
}

export const idOf = ({ kind, metadata: { namespace, name } }: Manifest): string =>
  `${kind} ${namespace ? `${namespace}/` : ''}${name}`;

export const isHook = ({ metadata }: Manifest): boolean => Boolean(metadata.annotations?.['helm.sh/hook']);
export const isCrd = ({ kind }: Manifest): boolean => kind === 'CustomResourceDefinition';

/** Every step changes this object, so that each is a new revision, and hooks can be seen to run before or after it. */
export const markerOf = ({ name }: Series, index: number): Manifest => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'step', namespace: name },
  data: { step: String(index) },
});

/** What should be on the cluster after a step. Before the first, and for a packaged chart, that is nothing known. */
export function manifestsAt(series: Series, index: number): readonly Manifest[] {
  const step = series.steps[index];
  if (step?.is === 'rollback') return manifestsAt(series, index - 2);
  return step?.is === 'apply' ? [...step.manifests, markerOf(series, index)] : [];
}

/** A packaged chart names its objects as it likes, so nothing may run beside it. */
export const runsAlone = ({ steps }: Series): boolean => steps[0]?.is === 'packaged';

export function needsHelm({ steps }: Series): boolean {
  return steps.some(
    (step) => step.is === 'packaged' || (step.is === 'apply' && (step.files ?? step.manifests.some(isHook))),
  );
}

/** What `kubectl create` set cannot be told from what others have added, so the adopting step after it changes nothing. */
export function adopted(series: Series, adoption: Series['adoption']): Series {
  const [first] = series.steps;
  const repeat =
    adoption?.from === 'kubectl-create' && first?.is === 'apply' ? [{ ...first, meanwhile: [], replaced: [] }] : [];
  return { ...series, adoption, steps: series.steps.toSpliced(1, 0, ...repeat) };
}

/** The series with only the objects whose ids contain the text, and the CRDs that those may need. */
export function narrowed(series: Series, text: string): Series {
  const isWanted = (manifest: Manifest): boolean => isCrd(manifest) || idOf(manifest).includes(text);
  const steps = series.steps.map((step) =>
    step.is === 'apply'
      ? { ...step, manifests: step.manifests.filter(isWanted), meanwhile: step.meanwhile?.filter(isWanted) }
      : step,
  );
  return { ...series, steps };
}
