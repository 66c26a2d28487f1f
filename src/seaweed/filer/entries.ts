import type { Entry, EntryChanges, NewEntry } from './client.js';
import { bool, build, bytes, int64, message, repeated, string, uint32, uint64, type ValueOf } from './protobuf.js';

// A filer's entry as weed sends it, and what a change makes of it.

/** Go's `os.ModeDir`. */
const DIRECTORY_BIT = 2 ** 31;
const [DIRECTORY_MODE, FILE_MODE] = [DIRECTORY_BIT + 0o777, 0o644];
const NOTHING = new Uint8Array();

export const Attribute = message({ key: [1, string], value: [2, bytes] });
type Attribute = ValueOf<typeof Attribute>;
const Chunk = message({ fileId: [1, string], fid: [7, message({ volumeId: [1, uint32] })] });
const Stat = message({
  size: [1, uint64],
  modifiedAt: [2, int64],
  mode: [3, uint32],
  createdAt: [6, int64],
  md5: [14, bytes],
});
export const StoredEntry = message({
  name: [1, string],
  isDirectory: [2, bool],
  chunks: [3, repeated(Chunk)],
  stat: [4, Stat],
  extended: [5, repeated(Attribute)],
  content: [9, bytes],
  quota: [11, int64],
});
export type StoredEntry = ValueOf<typeof StoredEntry>;

const textOf = (value: Uint8Array): string => Buffer.from(value).toString();
const secondsOf = (epochMs: number): bigint => BigInt(Math.floor(epochMs / 1000));

export function entryOf({ name, isDirectory, chunks, stat, extended, content, quota }: StoredEntry): Entry {
  const size = Math.max(Number(stat?.size ?? 0), content.length);
  const isInline = content.length > 0 || (chunks.length === 0 && size === 0);
  return {
    ...{ name, isDirectory, size, quota: Number(quota), createdAt: Number(stat?.createdAt ?? 0) },
    extended: Object.fromEntries(extended.map(({ key, value }) => [key, textOf(value)])),
    content: isInline ? textOf(content) : undefined,
    volumeIds: [...new Set(chunks.map(({ fid, fileId }) => fid?.volumeId ?? Number.parseInt(fileId)))],
  };
}

/** Attributes that do not change keep their bytes, which need not be text. */
function extendedWith(before: readonly Attribute[], changes: EntryChanges['extended'] = {}): Attribute[] {
  const byKey = new Map(before.map((attribute) => [attribute.key, attribute]));
  for (const [key, text] of Object.entries(changes)) {
    const old = byKey.get(key);
    if (text === null) byKey.delete(key);
    else if (!old || textOf(old.value) !== text) byKey.set(key, build(Attribute, { key, value: Buffer.from(text) }));
  }
  return [...byKey.values()];
}

function withContent(entry: StoredEntry, text: string, now: number): StoredEntry {
  const content = Buffer.from(text);
  const stat = build(Stat, { size: BigInt(content.length), modifiedAt: secondsOf(now), md5: NOTHING }, entry.stat);
  return { ...entry, content, stat, chunks: [] };
}

export function withChanges(entry: StoredEntry, { extended, quota, content }: EntryChanges, now: number): StoredEntry {
  const isNewContent = content !== undefined && content !== entryOf(entry).content;
  return {
    ...(isNewContent ? withContent(entry, content, now) : entry),
    extended: extendedWith(entry.extended, extended),
    quota: quota === undefined ? entry.quota : BigInt(quota),
  };
}

export function newEntry(name: string, fields: NewEntry, now: number): StoredEntry {
  const { isDirectory } = fields;
  const mode = isDirectory ? DIRECTORY_MODE : FILE_MODE;
  const stat = build(Stat, { mode, createdAt: secondsOf(now), modifiedAt: secondsOf(now) });
  return withChanges(build(StoredEntry, { name, isDirectory, stat }), fields, now);
}

/** The precondition of an update. An empty value stands for an attribute that must still be absent. */
export function expectedOf(before: StoredEntry, after: StoredEntry): Attribute[] {
  const added = after.extended.filter(({ key }) => !before.extended.some((old) => old.key === key));
  return [...before.extended, ...added.map(({ key }) => build(Attribute, { key, value: NOTHING }))];
}
