import { Contents } from '../../operations/contents.js';
import { readView } from '../../operations/hub-view.js';
import { overlay } from '../../operations/overlay.js';
import { type Effect, preview } from '../../operations/preview.js';
import { examples } from '../../resources/examples.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { remark, show } from '../output.js';
import { readDocuments } from './documents.js';
import type { DIFF } from './flags.js';
import { open } from './session.js';
import { effectLines } from './views.js';

const MOST_PROBLEMS = 10;

function total(effects: readonly Effect[]): string {
  const count = (wanted: Effect['is']): number => effects.filter(({ is }) => is === wanted).length;
  return `Installs: ${count('gain')} to add, ${count('change')} to change, ${count('lose')} to remove.`;
}

export async function diff(flags: Values<typeof DIFF>): Promise<ExitCode> {
  if (flags.filename.length === 0) throw new Error('say what to compare, with -f FILE');
  const documents = await readDocuments(flags.filename, flags.recursive);
  const { reader, namespace } = await open(flags);
  const before = await readView(reader);
  const after = overlay(before, documents, { troupe: flags.namespace, fallback: namespace });
  const { effects, problems } = await preview(before, after, reader, new Contents(reader, flags));
  const { ignored } = after;

  if (ignored.length > 0) remark(`Left out, because no add-on is made from them: ${examples(ignored)}`);
  await show(flags.output, { effects, problems, ignored }, () => {
    if (effects.length > 0) return [...effectLines(effects, flags.output).slice(1), '', total(effects)];
    return problems.length > 0 ? [] : ['No cluster would change.'];
  });
  for (const problem of problems.slice(0, MOST_PROBLEMS)) remark(`troupe: ${problem}`);
  if (problems.length > MOST_PROBLEMS) {
    remark(`troupe: and ${problems.length - MOST_PROBLEMS} more (-o json shows all)`);
  }
  return problems.length > 0 ? EXIT.error : effects.length > 0 ? EXIT.no : EXIT.ok;
}
