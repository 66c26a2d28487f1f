import { describe, groupKindOf, NAMESPACE } from '../../domain/manifest.js';
import { examples } from '../../resources/examples.js';
import type { ManifestConfig, WorkSpec } from '../../resources/ocm/work.js';
import type { Inspection } from '../delivery.js';
import type { Inventory } from './inventory.js';
import { isIntact } from './plan.js';
import type { Target } from './target.js';

const isSet = (value: string | undefined, usual: string): boolean => (value ?? usual) !== usual;

/** What only OCM's agent acts on. A value that the CRD fills in by default asks for nothing. */
const AGENT_ONLY: Readonly<Record<string, (config: ManifestConfig) => boolean>> = {
  feedbackRules: ({ feedbackRules = [] }) => feedbackRules.length > 0,
  feedbackScrapeType: ({ feedbackScrapeType }) => isSet(feedbackScrapeType, 'Poll'),
  conditionRules: ({ conditionRules = [] }) => conditionRules.length > 0,
  'updateStrategy.serverSideApply.force': ({ updateStrategy }) => updateStrategy?.serverSideApply?.force === false,
  'updateStrategy.serverSideApply.fieldManager': ({ updateStrategy }) =>
    isSet(updateStrategy?.serverSideApply?.fieldManager, 'work-agent'),
};

/** The fields of an `agentSpec` that are set, and have no effect on a pushed cluster. */
export function ignoredFieldsIn({ manifestConfigs = [], deleteOption }: WorkSpec): string[] {
  return [
    ...Object.entries(AGENT_ONLY).flatMap(([path, isUsed]) =>
      manifestConfigs.some(isUsed) ? [`manifestConfigs[].${path}`] : [],
    ),
    ...(deleteOption?.ttlSecondsAfterFinished === undefined ? [] : ['deleteOption.ttlSecondsAfterFinished']),
  ];
}

/** Looks at what the inventory lists: whether it is healthy, and whether it is still as Troupe left it. */
export async function inspect(
  { api, live, addon }: Target,
  { objects }: Inventory,
  spec: WorkSpec,
): Promise<Inspection> {
  const problems = { pending: [] as string[], failed: [] as string[] };
  let intact = true;
  for (const entry of objects) {
    // Someone else's namespace needs no check: if it is deleted, so are the objects in it, and that is noticed.
    if (entry.borrowed && groupKindOf(entry) === NAMESPACE) continue;
    const kind = await api.discover(entry.apiVersion, entry.kind);
    const seen = kind && (await (entry.borrowed ? live.read(kind, entry) : live.get(kind, entry, addon)));
    const isReadOnly = entry.borrowed && !entry.fixed;
    if (!isReadOnly && !isIntact(entry, seen)) intact = false;
    if (entry.done) continue;
    const health = seen?.health ?? { is: 'pending', why: 'it is missing' };
    if (health.is !== 'healthy') problems[health.is].push(`${describe(entry)}: ${health.why}`);
  }
  const health = (['failed', 'pending'] as const).find((each) => problems[each].length > 0);
  const message = health ? examples(problems[health], 3) : 'Everything that it applied is healthy';
  const ignored = ignoredFieldsIn(spec);
  const state = { is: 'applied', health: health ?? 'healthy', message } as const;
  return { isIntact: intact, state: { ...state, ...(ignored.length > 0 && { ignored }) } };
}
