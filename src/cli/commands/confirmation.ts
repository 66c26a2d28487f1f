import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeApi } from '../../kube/api.js';
import { readAddon } from '../../operations/addon-controls.js';
import { Contents } from '../../operations/contents.js';
import type { ChangeReport } from '../../operations/effects.js';
import { CHANGE_LIMITS, type ChangeRequest, revisionChanges } from '../../operations/revision-changes.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { messageOf } from '../../system/errors.js';
import type { Values } from '../flags.js';
import { type Format, paint } from '../output.js';
import type { RENDER } from './flags.js';
import { changeReportLines } from './views.js';

// What the commands that change clusters share: showing the change, asking, and seeing that the controller follows.

const POLL_MS = 200;

export const NOT_TAKEN_UP =
  'no replica has taken it up yet. It stays in force, and troupe doctor says whether one is running';

export interface ChangePreview {
  readonly changes?: ChangeReport;
  /** Why there are no `changes`. */
  readonly previewProblem?: string;
}

/** It never fails, and compares for `withinMs` at most, so that it cannot keep anyone from acting. */
export async function previewOf(
  hub: KubeApi,
  flags: Values<typeof RENDER>,
  request: Pick<ChangeRequest, 'addon' | 'moves' | 'withinMs'>,
): Promise<ChangePreview> {
  const ended = new AbortController();
  const [{ signal }, { withinMs = CHANGE_LIMITS.ms }] = [ended, request];
  try {
    const changes = revisionChanges(hub, { ...request, compare: 'now-to', signal }, new Contents(hub, flags));
    const late = { previewProblem: `it is not ready after ${(2 * withinMs) / 1000} s` };
    // The hub gets as long again to answer.
    return await Promise.race([changes.then((report) => ({ changes: report })), sleep(2 * withinMs, late, { signal })]);
  } catch (error) {
    return { previewProblem: messageOf(error) };
  } finally {
    ended.abort();
  }
}

export function previewLines({ changes, previewProblem = '' }: ChangePreview, format: Format): string[] {
  return changes
    ? changeReportLines(changes, format)
    : [paint('warn', `What would change cannot be shown: ${previewProblem}`)];
}

/** The end of the input is an empty answer. */
export async function answerTo(question: string): Promise<string> {
  process.stderr.write(`\n${question} `);
  for await (const line of createInterface({ input: process.stdin })) return line.trim();
  return '';
}

export const agreesTo = async (question: string): Promise<boolean> =>
  /^y(es)?$/i.test(await answerTo(`${question} [y/N]`));

/** Reads the add-on until `judge` says something of it, or the time is up. */
export async function verdictOn<T>(
  hub: KubeApi,
  name: string,
  timeoutMs: number,
  judge: (addon: Addon) => T | undefined,
): Promise<T | undefined> {
  for (const deadline = performance.now() + timeoutMs; ;) {
    const verdict = judge(await readAddon(hub, name));
    if (verdict !== undefined || performance.now() >= deadline) return verdict;
    await sleep(POLL_MS);
  }
}
