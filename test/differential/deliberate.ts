// Where Troupe means to differ from every reference tool. docs/upgrades.md lists each by its name.
import type { Difference } from './compare.js';
import { EXISTS, fieldsOf } from './fields.js';
import { idOf, manifestsAt, type Series } from './series.js';

export interface Context {
  readonly series: Series;
  readonly index: number;
}

const isOnlyWithTroupe = ({ path, troupe }: Difference): boolean => path === EXISTS && troupe !== undefined;

export const DELIBERATE: Readonly<Record<string, (difference: Difference, context: Context) => boolean>> = {
  'No leftovers': ({ troupe, fresh }) => fresh !== undefined && troupe === fresh.value,

  "Others' fields stay": ({ id, path, troupe }, { series, index }) =>
    troupe !== undefined &&
    series.steps
      .slice(0, index + 1)
      .flatMap((step) => (step.is === 'apply' && step.meanwhile) || [])
      .some((edit) => idOf(edit) === id && path !== EXISTS && fieldsOf(edit).get(path) === troupe),

  'Data is kept': (difference) =>
    isOnlyWithTroupe(difference) && /^(PersistentVolume(Claim)?|CustomResourceDefinition) /.test(difference.id),

  'Only recorded objects are pruned': (difference, { series, index }) =>
    isOnlyWithTroupe(difference) &&
    series.adoption?.from.startsWith('kubectl') === true &&
    !series.steps.some(
      (_, each) =>
        each >= (series.adoption?.at ?? 0) &&
        each <= index &&
        manifestsAt(series, each).map(idOf).includes(difference.id),
    ),
};

export function reasonFor(difference: Difference, context: Context): string | undefined {
  return Object.entries(DELIBERATE).find(([, explains]) => explains(difference, context))?.[0];
}
