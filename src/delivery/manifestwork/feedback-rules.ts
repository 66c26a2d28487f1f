import { isBuiltIn } from '../../domain/apply-order.js';
import { isRunnable } from '../../domain/hooks.js';
import { CRD, groupKindOf, type Manifest } from '../../domain/manifest.js';
import { configsFor } from '../../domain/manifest-config.js';
import type { ManifestConfig, ResourceIdentifier, WorkSpec } from '../../resources/ocm/work.js';
import { fieldsOf, hasHealthRules, jsonPathOf } from './feedback-fields.js';
import { FORCED_APPLY, identifiersIn, manifestsOf, type Work } from './retention.js';

// The rules that ask the work agent for what health is judged by.
//
// One loop of the agent applies a work, and another reads its objects. So `Applied` and `Available` can both be about the
// new generation while the feedback is about the old objects, and no field says so. A stamp does: it is a value whose
// name is new, and which is asked for only once the agent has applied the manifests. Feedback that has it was read later.

/** Of the names of values. They must differ from those that a template asks for. */
export const PREFIX = 'troupe:';
const STAMP = `${PREFIX}since-`;
/** Each takes up to 4 KiB of the work, which must still fit into etcd. */
const MOST_OBJECTS = 100;

const namesIn = ({ feedbackRules }: ManifestConfig): string[] =>
  feedbackRules?.at(-1)?.jsonPaths?.map(({ name }) => name) ?? [];
const isOwn = (config: ManifestConfig): boolean => namesIn(config)[0]?.startsWith(PREFIX) ?? false;

/** The configs that Troupe has added. A work that another manager or an earlier release wrote has none. */
export const ownConfigsIn = (spec: WorkSpec | undefined): ManifestConfig[] =>
  spec?.manifestConfigs?.filter(isOwn) ?? [];

export const stampNameOf = (generation: number): string => `${STAMP}${generation}`;

/** The generation of the work that first asked for this config's stamp. */
export function stampOf(config: ManifestConfig): number | undefined {
  const name = namesIn(config).find((each) => each.startsWith(STAMP));
  return name === undefined ? undefined : Number(name.slice(STAMP.length));
}

const rankOf = (manifest: Manifest): number => (groupKindOf(manifest) === CRD ? 2 : isBuiltIn(manifest) ? 0 : 1);

/** The agent takes each setting from the first config that has it, and older agents take all from the first that matches. */
function configFor(
  manifest: Manifest,
  resourceIdentifier: ResourceIdentifier,
  given: ManifestConfig[],
  stamp: number | undefined,
): ManifestConfig[] {
  const { group = '', resource: plural } = resourceIdentifier;
  const matching = configsFor({ manifestConfigs: given }, { group, plural }, resourceIdentifier);
  const conditionRules = matching.find((config) => config.conditionRules?.length)?.conditionRules;
  if (!hasHealthRules(manifest) && !conditionRules) return [];
  const jsonPaths = [
    ...fieldsOf(manifest).map((field) => ({ name: PREFIX + field, path: jsonPathOf(field) })),
    ...(stamp === undefined ? [] : [{ name: stampNameOf(stamp), path: '.kind' }]),
  ];
  const others = matching.find((config) => config.feedbackRules?.length)?.feedbackRules ?? [];
  // The agent's usual update fails on a Job or a Pod that it has made before, and a stamp has it apply the work again.
  const updateStrategy =
    matching.find((config) => config.updateStrategy)?.updateStrategy ??
    (isRunnable(manifest) ? FORCED_APPLY : undefined);
  return [
    {
      resourceIdentifier,
      updateStrategy,
      conditionRules,
      feedbackRules: [...others, { type: 'JSONPaths', jsonPaths }],
    },
  ];
}

/** The work's spec with Troupe's configs in front of those that it was given. It changes no manifest. */
export function withFeedback(work: Work, stamp: number | undefined): WorkSpec {
  const given = work.spec?.manifestConfigs?.filter((config) => !isOwn(config)) ?? [];
  const identify = identifiersIn(work);
  const own = manifestsOf(work)
    .sort((a, b) => rankOf(a) - rankOf(b))
    .flatMap((manifest) => configFor(manifest, identify(manifest), given, stamp))
    .slice(0, MOST_OBJECTS);
  return own.length > 0 ? { ...work.spec, manifestConfigs: [...own, ...given] } : { ...work.spec };
}
