import { isRunnable } from '../../domain/hooks.js';
import { annotated, type Manifest } from '../../domain/manifest.js';
import { HOOK_LIST } from '../../resources/marks.js';
import { memberOf } from '../../resources/values.js';

// The annotations that make a hook. Helm reads them from a whole document, which may be a List.

export const HOOK = 'helm.sh/hook';
export const WEIGHT = 'helm.sh/hook-weight';
export const DELETE_POLICY = 'helm.sh/hook-delete-policy';
const MARKS = [HOOK, WEIGHT, DELETE_POLICY];

function markOf(document: unknown, key: string): string | undefined {
  const mark = memberOf(memberOf(memberOf(document, 'metadata'), 'annotations'), key);
  return typeof mark === 'string' ? mark : undefined;
}

export const listIn = (document: unknown, key: string): string[] =>
  (markOf(document, key) ?? '')
    .split(',')
    .map((item) => item.trim().toLowerCase())
    .filter(Boolean);

/** A test that is also another hook runs as that one. */
export function isOnlyATest(document: unknown): boolean {
  const events = listIn(document, HOOK);
  return events.length > 0 && events.every((event) => event === 'test' || event === 'test-success');
}

function withoutMarks(item: Manifest): Manifest {
  if (markOf(item, HOOK) === undefined) return item;
  const others = Object.entries(item.metadata.annotations ?? {}).filter(([key]) => !MARKS.includes(key));
  return { ...item, metadata: { ...item.metadata, annotations: Object.fromEntries(others) } };
}

/** A List's items are hooks if the List is one, whatever they say themselves. */
export function asItemsOf(list: unknown, items: readonly Manifest[]): Manifest[] {
  const plain = items.map(withoutMarks);
  if (markOf(list, HOOK) === undefined) return plain;
  const name = memberOf(memberOf(list, 'metadata'), 'name');
  const marks = MARKS.map((key) => [key, markOf(list, key) ?? ''] as const);
  // Helm creates all of them before it waits for any, so a Job may need an item that follows it.
  return plain
    .sort((a, b) => Number(isRunnable(a)) - Number(isRunnable(b)))
    .map((item) =>
      annotated(item, { ...Object.fromEntries(marks), [HOOK_LIST]: typeof name === 'string' ? name : '' }),
    );
}

/** The name by which Helm sorts a hook. One that is yet to be generated is empty. */
export function sortNameOf({ metadata }: Manifest): string {
  const isGenerated = typeof metadata.generateName === 'string' && metadata.name === `${metadata.generateName}0`;
  return metadata.annotations?.[HOOK_LIST] ?? (isGenerated ? '' : metadata.name);
}
