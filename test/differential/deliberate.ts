// Where Troupe means to differ from every reference tool. docs/upgrades.md lists each by its name.
import type { Difference } from './compare.js';
import { EXISTS, fieldsOf } from './fields.js';
import { at, type Json, toJson } from './json.js';
import { idOf, type Manifest, manifestsAt, runsAlone, type Series } from './series.js';

export interface Context {
  readonly series: Series;
  readonly index: number;
  /** Of all the objects that the series has had. */
  readonly ids: readonly string[];
}

const isOnlyWithTroupe = ({ path, troupe }: Difference): boolean => path === EXISTS && troupe !== undefined;

/** Whether the object was among the manifests of a step that Troupe has made. */
const wasGiven = (id: string, { series, index }: Context): boolean =>
  series.steps.some(
    (_, step) =>
      step >= (series.adoption?.at ?? 0) && step <= index && manifestsAt(series, step).map(idOf).includes(id),
  );

export const DELIBERATE: Readonly<Record<string, (difference: Difference, context: Context) => boolean>> = {
  'No leftovers': ({ troupe, fresh }) => fresh !== undefined && troupe === fresh.value,

  "Others' fields stay": ({ id, path, troupe }, { series, index }) =>
    troupe !== undefined &&
    series.steps
      .slice(0, index + 1)
      .flatMap((step) => (step.is === 'apply' && step.meanwhile) || [])
      .some((edit) => idOf(edit) === id && path !== EXISTS && fieldsOf(edit).get(path) === troupe),

  'Replicas are handed over': ({ id, path, troupe }, { series, index }) => {
    const setAt = (step: number): Json | undefined =>
      at(
        manifestsAt(series, step).find((each) => idOf(each) === id),
        'spec',
        'replicas',
      );
    const lastSet = series.steps
      .slice(0, index)
      .map((_, step) => setAt(step))
      .findLast(Boolean);
    const isScaled = manifestsAt(series, index).some((each) =>
      id.endsWith(`/${toJson(at(each, 'spec', 'scaleTargetRef', 'name')).slice(1, -1)}`),
    );
    return path === '.spec.replicas' && isScaled && setAt(index) === undefined && troupe === toJson(lastSet);
  },

  'Data is kept': (difference, context) => {
    const { id } = difference;
    // Only of a Secret that it has written can Troupe know that it holds no generated password for the data.
    const mayUnlockData =
      id.startsWith('Secret ') &&
      !wasGiven(id, context) &&
      context.ids.some((each) => /^(PersistentVolumeClaim|StatefulSet) /.test(each));
    return (
      isOnlyWithTroupe(difference) &&
      (mayUnlockData || /^(PersistentVolume(Claim)?|CustomResourceDefinition) /.test(id))
    );
  },

  'Only recorded objects are pruned': (difference, context) => {
    const { series } = context;
    if (!series.adoption || !isOnlyWithTroupe(difference) || wasGiven(difference.id, context)) return false;
    const { from, at: step } = series.adoption;
    return (
      from.startsWith('kubectl') ||
      (!runsAlone(series) &&
        !manifestsAt(series, step - 1)
          .map(idOf)
          .includes(difference.id))
    );
  },
};

/** Steps that Troupe means to refuse, by the manifests of the step. */
export const DELIBERATE_REFUSALS: Readonly<Record<string, (manifests: readonly Manifest[]) => boolean>> = {
  'Ambiguous objects are refused': (manifests) =>
    new Set(manifests.map((each) => toJson(each))).size > new Set(manifests.map(idOf)).size,
};

export const isMeantToRefuse = (series: Series, index: number): boolean =>
  Object.values(DELIBERATE_REFUSALS).some((applies) => applies(manifestsAt(series, index)));

export function reasonFor(difference: Difference, context: Context): string | undefined {
  return Object.entries(DELIBERATE).find(([, explains]) => explains(difference, context))?.[0];
}
