import { ADOPT, DEPENDS_ON, KEEP_ON_REMOVAL, PAUSED } from '../../resources/marks.js';
import { memoized } from '../../resources/memoized.js';
import { annotationOf, annotationReader, type Stored } from '../../resources/meta.js';
import { type Addon, type Config, LIFECYCLE } from '../../resources/ocm/addon.js';
import { isSource, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { type DeliveryMode, deliveryModeOf } from '../delivery-mode.js';
import { deletesData } from '../removal/data.js';

// Reads an add-on alike whichever API version it was written in.

const NO_DEFAULT = '__reserved_no_default__';

export type PlacementStrategy = NonNullable<NonNullable<Addon['spec']['installStrategy']>['placements']>[number];

export function isManaged(addon: Addon): boolean {
  return (annotationOf(addon, LIFECYCLE) ?? 'addon-manager') === 'addon-manager';
}

export function followsPlacements({ spec }: Addon): boolean {
  return spec.installStrategy?.type === 'Placements';
}

export function placementsOf(addon: Addon): PlacementStrategy[] {
  return (followsPlacements(addon) && addon.spec.installStrategy?.placements) || [];
}

function declaredConfigs({ spec }: Addon): Config[] {
  const alpha = (spec.supportedConfigs ?? []).map(({ defaultConfig, ...kind }) => ({
    ...kind,
    name: NO_DEFAULT,
    ...defaultConfig,
  }));
  const beta = spec.defaultConfigs ?? [];
  // Both are there when a manifest was moved to v1beta1 by a patch. Then the newer form counts.
  const kindOf = ({ group, resource }: Config): string => `${resource}.${String(group)}`;
  const newer = new Set(beta.map(kindOf));
  return [...beta, ...alpha.filter((old) => !newer.has(kindOf(old)))];
}

export function defaultConfigsOf(addon: Addon): Config[] {
  return declaredConfigs(addon).filter(({ name }) => name !== NO_DEFAULT && name !== '');
}

/** The defaults as the status has them, with their hashes. */
export function statedDefaultsOf({ status }: Addon): Pinned[] {
  return pinnedIn(status?.defaultConfigReferences ?? status?.defaultconfigReferences);
}

/** Whether Troupe renders it, from a template or a chart. Any other add-on has a manager of its own. */
export const hasSource = memoized((addon: Addon): boolean =>
  [...declaredConfigs(addon), ...placementsOf(addon).flatMap(({ configs = [] }) => configs)].some(isSource),
);

/** A switch that protects something is on for any value but "false", so that a typing error errs on the safe side. */
function protects(object: Stored | undefined, annotation: string): boolean {
  return (annotationOf(object, annotation) ?? 'false') !== 'false';
}

export const isPaused = (object: Stored | undefined): boolean => protects(object, PAUSED);
export const adopts = (addon: Stored | undefined): boolean => annotationOf(addon, ADOPT) === 'true';

/** What stays on a cluster when an install is removed from it. */
export type Retention = 'everything' | 'data' | 'nothing';

/** What stays of the objects that a revision drops. */
export const pruningRetentionOf = (addon: Stored | undefined): Retention => (deletesData(addon) ? 'nothing' : 'data');

export function retentionOf(addon: Stored, install: Stored): Retention {
  if (protects(addon, KEEP_ON_REMOVAL) || protects(install, KEEP_ON_REMOVAL)) return 'everything';
  return pruningRetentionOf(addon);
}

/** What decides whether an object that leaves a cluster's render is deleted or kept. */
export interface PruningRules {
  readonly retention: Retention;
  readonly mode: DeliveryMode;
}

export function pruningRulesOf(addon: Stored | undefined, cluster: Stored | undefined): PruningRules {
  return { retention: pruningRetentionOf(addon), mode: deliveryModeOf(cluster) };
}

export const dependenciesOf = annotationReader(DEPENDS_ON, (text = ''): readonly string[] => [
  ...new Set(text.split(/[\s,]+/).filter(Boolean)),
]);
