import { setTimeout as sleep } from 'node:timers/promises';
import { requestedPlacement } from '../../operations/addon-controls.js';
import { type AddonReport, addonReportOf } from '../../operations/addon-report.js';
import { Contents } from '../../operations/contents.js';
import { runningControllers } from '../../operations/doctor.js';
import { addonIn, type HubView, readView, type ViewSnapshot, watchView } from '../../operations/hub-view.js';
import { installsIn, unscheduledIn } from '../../operations/planning.js';
import { SourceSurvey } from '../../operations/source-facts.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { type Format, isForPrograms, isTerminal, paint, plain, remark, show, table } from '../output.js';
import type { FOLLOW } from './flags.js';
import { bar, headline, Progress } from './progress.js';
import { open } from './session.js';
import { advice, INSTALL_COLUMNS, nextSteps, shortTable, STAGE_COLUMNS, toneOfAddon, warningLines } from './views.js';

const POLL_MS = 250;
/** The objects of one `kubectl apply` arrive one by one, and until the last is there an add-on can look broken. */
const CONFIRM_MS = 1500;
/** How long the scheduler gets to follow a cluster that is new or has new labels. One of another version may differ. */
const SCHEDULING_MS = 10_000;

const EXITS = { done: EXIT.ok, stuck: EXIT.no, 'under-way': EXIT.timedOut };

type Reporter = (view: HubView) => Promise<AddonReport>;

async function untilEnded(
  first: AddonReport,
  snapshot: ViewSnapshot,
  reportOn: Reporter,
  { timeout, output }: Values<typeof FOLLOW>,
): Promise<AddonReport> {
  const progress = isForPrograms(output) ? undefined : new Progress();
  const deadline = performance.now() + (timeout || Infinity);
  let [report, unstuckAt] = [first, performance.now()];
  try {
    while (performance.now() < deadline) {
      const began = performance.now();
      const { view, problem } = snapshot();
      if (view) report = await reportOn(view);
      if (report.phase !== 'stuck') unstuckAt = began;
      if (report.phase === 'done' || began - unstuckAt > CONFIRM_MS) break;
      progress?.draw(report, problem);
      // Planning a large fleet takes a while, and should not take the whole of a core.
      await sleep(Math.max(POLL_MS, 4 * (performance.now() - began)));
    }
    return report;
  } finally {
    progress?.clear();
  }
}

function summaryLines(report: AddonReport, format: Format): string[] {
  const listed = report.clusters.filter(({ state }) => format === 'wide' || state !== 'Ready');
  return [
    (isTerminal() ? `${bar(report)} ` : '') + headline(report),
    `${paint(toneOfAddon(report), report.reason)}: ${plain(report.message)}`,
    ...warningLines(report),
    ...(report.stages.length > 0 ? ['', ...table(report.stages, STAGE_COLUMNS)] : []),
    ...(listed.length > 0 ? ['', ...shortTable(listed, INSTALL_COLUMNS, format)] : []),
    ...advice(nextSteps(report)),
  ];
}

export async function follow(flags: Values<typeof FOLLOW>, name: string): Promise<ExitCode> {
  const { reader } = await open(flags);
  const [view, running] = await Promise.all([readView(reader, name), runningControllers(reader, flags.namespace)]);
  if (running?.includes('addons') === false) {
    remark(`No replica in ${flags.namespace} is running add-ons: see troupe doctor`);
  }
  const survey = new SourceSurvey(reader, new Contents(reader, flags));
  const scheduledBy = performance.now() + (running?.includes('placements') ? SCHEDULING_MS : 0);
  const reportOn: Reporter = async (seen) => {
    const addon = addonIn(seen, name);
    const placement = flags.placement === undefined ? undefined : requestedPlacement(addon, flags.placement);
    const report = addonReportOf(seen, addon, await survey.factsOf(addon, installsIn(seen, addon), seen), placement);
    const [late] = report.phase === 'done' && performance.now() < scheduledBy ? unscheduledIn(seen, addon) : [];
    if (late === undefined) return report;
    const message = `The Placement ${late} is about to select other clusters`;
    return { ...report, phase: 'under-way', reason: 'WaitingForDecisions', message };
  };
  const first = await reportOn(view);
  const waits = flags.watch && first.phase !== 'done';
  const report = waits ? await untilEnded(first, await watchView(reader, name), reportOn, flags) : first;
  await show(flags.output, report, () => summaryLines(report, flags.output));
  if (waits && report.phase === 'under-way') remark('The time is up (--timeout). The rollout goes on.');
  return EXITS[report.phase];
}
