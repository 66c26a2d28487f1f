import type { Inspector } from '../../system/inspector.js';
import type { TraceSummary } from '../../system/steps.js';
import { EXIT, type ExitCode } from '../exit.js';
import { age, type Column, isForPrograms, remark, show, table } from '../output.js';
import { withBackplane } from './backplane.js';
import type { TraceFlags } from './flags.js';
import { drawTimeline, formatMs } from './timeline.js';

const TRACE_ID = /^[0-9a-f]{6,32}$/;
const STEPS_IN_PREVIEW = 60;

const COLUMNS: readonly Column<TraceSummary>[] = [
  { title: 'TRACE', cell: ({ id }) => id.slice(0, 12) },
  { title: 'AGE', cell: ({ at }) => age(Date.now() - at) },
  { title: 'TOOK', cell: ({ ms }) => formatMs(ms) },
  { title: 'STEPS', cell: ({ steps }) => steps },
  { title: 'FAILED', cell: ({ failures }) => ({ text: String(failures), tone: failures > 0 ? 'bad' : undefined }) },
  { title: 'REPLICAS', cell: ({ replicas }) => replicas.join(','), wide: true },
  { title: 'CAUSE', cell: ({ title }) => title },
];

async function list(inspector: Inspector, flags: TraceFlags, what: string | undefined): Promise<ExitCode> {
  const about = what ?? flags.about;
  const traces = await inspector.traces({ about, failedOnly: flags.failed, limit: flags.limit });
  const newest =
    traces[0] && !isForPrograms(flags.output) && (await inspector.trace(traces[0].id, flags.about ?? what));
  await show(flags.output, traces, () =>
    newest ? [...table(traces, COLUMNS, flags.output), '', ...drawTimeline(newest, STEPS_IN_PREVIEW)] : [],
  );
  if (traces.length > 0) return EXIT.ok;
  const which = `${flags.failed ? 'failed ' : ''}trace${about === undefined ? '' : ` of "${about}"`}`;
  remark(
    `No ${which} is kept. A change that led to no write, message or failure leaves none, and old ones are dropped.`,
  );
  return EXIT.no;
}

export function trace(flags: TraceFlags, what: string | undefined): Promise<ExitCode> {
  return withBackplane(flags, async (_, inspector) => {
    // A cluster's name may look like an id, so an id that is not found is tried as a name.
    const found = what !== undefined && TRACE_ID.test(what) && (await inspector.trace(what, flags.about));
    if (!found) return list(inspector, flags, what);
    await show(flags.output, found, () => drawTimeline(found));
    return EXIT.ok;
  });
}
