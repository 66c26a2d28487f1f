import type { ManifestConfig, WorkSpec } from '../../resources/ocm/work.js';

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
