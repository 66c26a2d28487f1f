import { Contents } from '../../operations/contents.js';
import { dryRuns } from '../../operations/dry-runs.js';
import { readView } from '../../operations/hub-view.js';
import { overlay, USE_SOURCE } from '../../operations/overlay.js';
import { preview } from '../../operations/preview.js';
import { isSourceUsedIn, snapshotsFor } from '../../operations/working-copies.js';
import { examples } from '../../resources/examples.js';
import { messageOf } from '../../system/errors.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { paint, print, remark, show } from '../output.js';
import { readDocuments } from './documents.js';
import { describeStagesEdit, notesOn, type Report, totals } from './effects.js';
import type { DIFF } from './flags.js';
import { markdownOf } from './markdown.js';
import { open } from './session.js';
import { effectLines, namesOf, orderLines } from './views.js';

const MOST_PROBLEMS = 10;
const EMPTY: Report = {
  effects: [],
  order: [],
  stageEdits: [],
  problems: [],
  warnings: [],
  ignored: [],
  unchecked: [],
  sources: [],
};

async function reportFor(flags: Values<typeof DIFF>): Promise<Report> {
  if (flags.filename.length + flags.kustomization.length + flags.source.length === 0) {
    throw new Error('say what to compare, with -f FILE, -k DIR or --source NAME=DIR');
  }
  const documents = await readDocuments(flags);
  const { reader, writer, namespace: fallback } = await open(flags);
  const before = await readView(reader);
  const after = overlay(before, documents, { troupe: flags.namespace, fallback });
  const known = flags.source.length > 0 ? await after.sourceInputs.sourcesOver(reader) : [];
  const snapshots = await snapshotsFor(flags.source, known, flags.git);
  const { problems, ...previewed } = await preview(before, after, reader, new Contents(reader, flags, snapshots));
  const sources = [...snapshots.keys()].filter((name) => isSourceUsedIn(after.view, name));
  const unused = flags.source.filter(({ name }) => !sources.includes(name)).map(({ name }) => `Source ${name}`);
  const leftOut = [...after.ignored, ...after.sourceInputs.unused];
  const ignored = [...unused, ...leftOut];
  if (sources.length === 0 && leftOut.length === documents.length) {
    const remedy = unused.length > 0 ? 'Give the add-on with -f' : USE_SOURCE;
    throw new Error(`nothing was compared, because no add-on is made from ${examples(ignored)}. ${remedy}`);
  }
  const { refusals, unchecked } = await dryRuns(after.submissions, {
    hub: writer,
    fallback,
    clusters: after.view.clusters,
  });
  return { ...previewed, problems: [...refusals, ...problems], ignored, unchecked, sources };
}

export async function diff(flags: Values<typeof DIFF>): Promise<ExitCode> {
  const { output } = flags;
  const report = await reportFor(flags).catch((error: unknown) => {
    // A comment that was left as it is would describe an earlier commit.
    if (output === 'markdown') print([markdownOf({ ...EMPTY, problems: [messageOf(error)] })]);
    throw error;
  });
  const { effects, order, stageEdits, problems, warnings } = report;
  if (output === 'markdown') print([markdownOf(report)]);
  else {
    for (const warning of warnings) remark(`Warning: ${warning}`);
    for (const note of notesOn(report, (names) => namesOf(names, output))) remark(note);
    await show(output, report, () => {
      const edits = stageEdits.flatMap((edit) => [
        paint(
          'warn',
          describeStagesEdit(edit, ([name]) => JSON.stringify(name)),
        ),
        '',
      ]);
      if (effects.length === 0) return problems.length > 0 ? [] : [...edits, 'No cluster would change.'];
      return [...edits, ...effectLines(effects, output).slice(1), ...orderLines(order, output), '', ...totals(effects)];
    });
  }
  for (const problem of problems.slice(0, MOST_PROBLEMS)) remark(`troupe: ${problem}`);
  if (problems.length > MOST_PROBLEMS) {
    remark(`troupe: and ${problems.length - MOST_PROBLEMS} more (-o json shows all)`);
  }
  return problems.length > 0 ? EXIT.error : effects.length > 0 ? EXIT.no : EXIT.ok;
}
