import { describeCommits } from '../../domain/commit.js';
import { describeConfig } from '../../operations/addon-report.js';
import { Contents } from '../../operations/contents.js';
import {
  changesOn,
  explain,
  type Explanation,
  type RevisionChanges,
  rulesOn,
  type RulesOnCluster,
} from '../../operations/explanation.js';
import { addonIn, readView } from '../../operations/hub-view.js';
import type { RuleExplanation } from '../../operations/override-rules.js';
import type { StageReport } from '../../operations/placement-report.js';
import { installsIn } from '../../operations/planning.js';
import { SourceSurvey } from '../../operations/source-facts.js';
import type { Pinned } from '../../resources/ocm/references.js';
import type { Values } from '../flags.js';
import { ageOf, aligned, type Format, paint, plain, show, table } from '../output.js';
import type { RENDER } from './flags.js';
import { open } from './session.js';
import { advice, changeLines, indented, labelPairs, limited, promoteCommand, rolloutCommand, toneOf } from './views.js';

const section = (lines: readonly string[]): string[] => (lines.length > 1 ? ['', ...lines] : []);
const configsText = (configs: readonly Pinned[]): string => configs.map(describeConfig).join(', ');

function contentOf(explained: RuleExplanation): string {
  if (explained.rule === undefined) return '';
  const { hasValues, patches } = explained;
  const parts = [hasValues && 'values', patches > 0 && `${patches} ${patches === 1 ? 'patch' : 'patches'}`];
  return parts.filter(Boolean).join(', ') || 'nothing';
}

function ruleTable(title: string, rules: readonly RuleExplanation[]): string[] {
  return table(rules, [
    { title, cell: ({ override }) => override },
    { title: 'RULE', cell: ({ rule }) => rule },
    { title: 'HAS', cell: contentOf },
    {
      title: 'APPLIES',
      cell: (each) => (each.rule === undefined ? 'unknown' : each.applies ? { text: 'yes', tone: 'good' } : 'no'),
    },
    { title: 'WHY', cell: ({ why }) => why },
  ]);
}

function describeStage({ stage, revision, waits }: StageReport): string {
  const has = revision === undefined ? 'no revision yet' : `revision ${revision}`;
  return `${stage}, which has ${has}${waits ? `. It waits, because ${waits}` : ''}`;
}

function linesOf(
  found: Explanation,
  rules: RulesOnCluster,
  changed: RevisionChanges | undefined,
  format: Format,
): string[] {
  const { addon, cluster, state, why, revision, given, wanted, detour, scope, stage } = found;
  const facts = [
    ['Labels:', labelPairs(found.labels).join(', ')],
    ['Given:', configsText(given) + (revision === undefined ? '' : ` (revision ${revision})`)],
    ['Commit:', describeCommits(found.commits)],
    ['Due to get:', configsText(wanted) === configsText(given) ? '' : configsText(wanted)],
    ['Stage:', stage ? describeStage(stage) : ''],
    ['Not the spec:', detour ?? ''],
  ];
  const placements = table(found.placements, [
    { title: 'PLACEMENT', cell: ({ placement }) => placement },
    { title: 'SELECTS', cell: ({ selects, governs }) => (governs ? 'yes, and governs' : selects ? 'yes' : 'no') },
    { title: 'WHY', cell: (each) => each.why },
  ]);
  const configs = table(found.configs, [
    { title: 'CONFIG', cell: ({ config }) => config },
    { title: 'NAMED BY', cell: ({ from }) => from },
    { title: 'RESULT', cell: (each) => (each.wins ? { text: 'wins', tone: 'good' } : `loses: ${each.why}`) },
  ]);
  const overrides = [ruleTable('OVERRIDE', rules.given), ruleTable('OVERRIDE DUE', rules.wanted ?? [])];
  const conditions = table(found.conditions, [
    { title: 'CONDITION', cell: ({ type }) => type },
    { title: 'STATUS', cell: ({ status }) => status },
    { title: 'REASON', cell: ({ reason }) => reason },
    { title: 'AGE', cell: ({ lastTransitionTime }) => ageOf(lastTransitionTime) },
    { title: 'MESSAGE', cell: ({ message }) => message },
  ]);
  const changes = changed && [
    `Changed since revision ${changed.since}, the last good one:`,
    ...indented(changed.note ? [plain(`(${changed.note})`)] : []),
    ...indented(limited(changeLines(changed.objects, format), format, 30)),
  ];
  return [
    `${addon} on ${cluster}: ${paint(toneOf(state), state)}${why && plain(`: ${why}`)}`,
    ...section(changes ?? []),
    '',
    ...aligned(facts.filter(([, value]) => value)),
    ...[placements, configs, ...overrides, conditions].flatMap(section),
    ...advice([
      ...(changed && ['Failed', 'TimedOut'].includes(state) && !detour ? [rolloutCommand('undo', addon, scope)] : []),
      ...(stage?.awaited ? [promoteCommand(addon, stage.stage)] : []),
    ]),
  ];
}

export async function explainOn(flags: Values<typeof RENDER>, addon: string, cluster: string): Promise<void> {
  const { reader } = await open(flags);
  const view = await readView(reader, addon);
  const [contents, object] = [new Contents(reader, flags).learn(view), addonIn(view, addon)];
  const survey = new SourceSurvey(reader, contents);
  const found = explain(view, addon, cluster, await survey.factsOf(object, installsIn(view, object), view));
  const [rules, changed] = [await rulesOn(view, found, contents), await changesOn(view, found, contents)];
  await show(flags.output, { ...found, rules, changes: changed }, () => linesOf(found, rules, changed, flags.output));
}
