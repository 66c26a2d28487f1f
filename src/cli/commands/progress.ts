import { describeCommits } from '../../domain/commit.js';
import { inWords, STATES, type StateName } from '../../domain/reasons.js';
import type { AddonReport } from '../../operations/addon-report.js';
import { examples } from '../../resources/examples.js';
import { isTerminal, paint, plain, print } from '../output.js';
import { revisionText, subjectOf, toneOf } from './views.js';

// What `rollout status` shows while it waits.

const BAR_WIDTH = 24;
/** In a log, at most one report in this long. */
const LINE_EVERY_MS = 1000;
const MOST_CAUSES = 4;
/** So that clusters which are away for weeks leave room for one whose pod does not start. */
const MOST_CAUSES_OF_A_STATE = 2;
const UNEVENTFUL: readonly StateName[] = ['Ready', 'Waiting', 'Soaking', 'Unmanaged'];

function countsText({ clusters, ready }: AddonReport): string {
  const others = STATES.filter((state) => state !== 'Ready').flatMap((state) => {
    const count = clusters.filter((each) => each.state === state).length;
    return count > 0 ? `${count} ${inWords(state)}` : [];
  });
  return [`${ready} of ${clusters.length} ready`, ...others].join(', ');
}

/** One failed cluster among thousands still gets a cell. */
export function bar({ clusters, ready }: Pick<AddonReport, 'clusters' | 'ready'>): string {
  const cellsFor = (tone: string): number =>
    Math.ceil((BAR_WIDTH * clusters.filter(({ state }) => toneOf(state) === tone).length) / (clusters.length || 1));
  const bad = cellsFor('bad');
  const done = Math.min(BAR_WIDTH - bad, Math.floor((BAR_WIDTH * ready) / (clusters.length || 1)));
  const moving = Math.min(BAR_WIDTH - bad - done, cellsFor('warn'));
  const rest = '░'.repeat(BAR_WIDTH - bad - done - moving);
  return (
    paint('good', '█'.repeat(done)) +
    paint('bad', '▓'.repeat(bad)) +
    paint('warn', '▒'.repeat(moving)) +
    paint('faint', rest)
  );
}

export function headline(report: AddonReport): string {
  const revision = revisionText(report);
  const at = report.commits ? ` at ${plain(describeCommits(report.commits))}` : '';
  const { addon, placement, paused, pausedIn } = report;
  const pause = paused ? ', paused' : pausedIn.length > 0 ? `, paused in ${examples(pausedIn)}` : '';
  return `${subjectOf(addon, placement)}${revision ? ` revision ${revision}${at}` : ''}${pause}: ${countsText(report)}`;
}

/** What the rollout waits for: a few clusters that say different things, the most pressing first. */
export function causesIn({ clusters, message }: Pick<AddonReport, 'clusters' | 'message'>): string[] {
  const shown = clusters.slice(0, 1).filter(({ state }) => state !== 'Ready');
  for (const each of clusters) {
    if (shown.length === MOST_CAUSES) break;
    const alike = shown.filter(({ state }) => state === each.state);
    const isNew = alike.length < MOST_CAUSES_OF_A_STATE && alike.every(({ why }) => why !== each.why);
    if (isNew && !UNEVENTFUL.includes(each.state)) shown.push(each);
  }
  return shown.length > 0 ? shown.map(({ cluster, why }) => `${cluster}: ${why}`) : [message];
}

function wrapped(text: string, width: number): string[] {
  return Array.from({ length: Math.ceil(text.length / width) }, (_, row) => text.slice(row * width, (row + 1) * width));
}

/** On a terminal, a few rows that are redrawn. Elsewhere, lines for each change. */
export class Progress {
  #last: readonly string[] = [];
  #printedAt = -Infinity;
  #rows = 0;

  draw(report: AddonReport, problem: string | undefined): void {
    const causes = (problem ? [`cannot watch the hub: ${problem}`] : causesIn(report)).map(plain);
    const [title, before] = [plain(headline(report)), this.#last];
    const isSame = [title, ...causes].join('\n') === before.join('\n');
    if (isSame || (!isTerminal() && performance.now() - this.#printedAt < LINE_EVERY_MS)) return;
    [this.#last, this.#printedAt] = [[title, ...causes], performance.now()];
    const [first = '', ...others] = causes;
    if (isTerminal()) this.#redraw(bar(report), title, causes);
    else print([`${title} (${first})`, ...others.filter((each) => !before.includes(each)).map((each) => `  ${each}`)]);
  }

  clear(): void {
    if (this.#rows > 0) process.stdout.write(`\r${'\x1b[A'.repeat(this.#rows - 1)}\x1b[J`);
    this.#rows = 0;
  }

  /** Rows that the terminal has wrapped or scrolled away could not be drawn over, so it is left to do neither. */
  #redraw(gauge: string, title: string, causes: readonly string[]): void {
    const [width, height] = [process.stdout.columns || 80, process.stdout.rows || 24];
    const rows = [
      `${gauge} ${title.slice(0, Math.max(0, width - BAR_WIDTH - 2))}`,
      ...causes.flatMap((cause) => wrapped(cause, Math.max(1, width - 3))).map((row) => `  ${row}`),
    ].slice(0, height);
    this.clear();
    process.stdout.write(rows.join('\n'));
    this.#rows = rows.length;
  }
}
