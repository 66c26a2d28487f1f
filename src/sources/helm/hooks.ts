import { type DeletePolicy, type HookJournal, type HookPhase, isRunnable, runOf } from '../../domain/hooks.js';
import { annotated, CRD, groupKindOf, type Manifest, NAMESPACE } from '../../domain/manifest.js';
import { mayBringData, withGeneratedMarks } from '../../domain/removal/data.js';
import { HOOK_RUN } from '../../resources/marks.js';
import { annotationOf, type Stored } from '../../resources/meta.js';
import { isMap } from '../../resources/values.js';
import { type ChartObject, HOOK, idOfChartObject, isHook } from './output.js';
import { agentConfigsFor } from './passwords.js';
import type { ReleaseRecord, RenderedChart } from './record.js';

const WEIGHT = 'helm.sh/hook-weight';
const DELETE_POLICY = 'helm.sh/hook-delete-policy';

const listIn = ({ metadata }: Manifest, key: string): string[] =>
  (metadata.annotations?.[key] ?? '')
    .split(',')
    .map((item) => item.trim().toLowerCase())
    .filter(Boolean);

/** In Helm's order: by weight, then by name, then as Helm printed them, which is by kind. */
export function hooksFor(phase: string, objects: readonly ChartObject[]): ChartObject[] {
  const weightOf = ({ metadata }: Manifest): number =>
    Number(/^[-+]?\d+$/.exec(metadata.annotations?.[WEIGHT] ?? '')?.[0] ?? 0);
  const byName = ({ metadata: a }: Manifest, { metadata: b }: Manifest): number =>
    Number(a.name > b.name) - Number(a.name < b.name);
  return objects
    .filter((object) => isHook(object) && listIn(object.manifest, HOOK).includes(phase))
    .sort(({ manifest: a }, { manifest: b }) => weightOf(a) - weightOf(b) || byName(a, b));
}

const POLICIES: readonly DeletePolicy[] = ['before-hook-creation', 'hook-succeeded', 'hook-failed'];

/** A CRD or a namespace would take its objects with it, so no policy deletes one. */
function deletePoliciesOf(hook: Manifest): DeletePolicy[] {
  if ([CRD, NAMESPACE].includes(groupKindOf(hook))) return [];
  const written = listIn(hook, DELETE_POLICY);
  return written.length > 0 ? POLICIES.filter((policy) => written.includes(policy)) : ['before-hook-creation'];
}

/** A Job could expire before anyone has seen whether it failed. So it has no time to live, and goes if it succeeds. */
function withoutTtl(hook: Manifest): Manifest {
  const { spec } = hook;
  if (!isRunnable(hook) || !isMap(spec) || typeof spec.ttlSecondsAfterFinished !== 'number') return hook;
  const policies = [...new Set([...listIn(hook, DELETE_POLICY), 'hook-succeeded'])].join();
  return annotated({ ...hook, spec: { ...spec, ttlSecondsAfterFinished: undefined } }, { [DELETE_POLICY]: policies });
}

/** The hooks that run before or after the event that the record has begun. */
export function hookPhaseOf(
  moment: 'pre' | 'post',
  { objects, executor }: Pick<RenderedChart, 'objects' | 'executor'>,
  record: ReleaseRecord,
): HookPhase {
  const { progress, agentApply } = record;
  if (!progress) throw new Error('an event must begin before its hooks run');
  const name = `${moment}-${progress.event}`;
  const journal: HookJournal = {
    progress,
    write: ({ done, current }) => record.note({ ...progress, done: [...done], current }),
  };
  // A hook may be a generated Secret, which OCM's agent has to treat as it does the others.
  const applying = record.history.find(({ key }) => key === agentApply?.edition);
  const generated = applying?.generated ?? [];
  const hasData = applying?.objects.some(({ manifest }) => mayBringData(manifest)) ?? false;
  const hooks = hooksFor(name, objects).flatMap((object) => {
    const prepared = annotated(withoutTtl(object.manifest), { [HOOK_RUN]: runOf({ name, journal }) ?? '' });
    return withGeneratedMarks([prepared], generated, hasData).map((manifest) => ({
      id: `${name} ${idOfChartObject(object)}`,
      manifest,
      spec: { executor, manifestConfigs: agentApply && agentConfigsFor([manifest], generated, agentApply) },
      deleteOn: deletePoliciesOf(manifest),
    }));
  });
  // Helm would delete whatever has a hook's name. Here that has to be a hook too.
  const mayReplace = (live: Stored): boolean => annotationOf(live, HOOK) !== undefined;
  return { name, hooks, executor, namespaces: [], journal, mayReplace };
}
