import { z } from 'zod';
import { text } from '../../resources/fields.js';
import { groupOf } from '../../resources/kind.js';
import { examples } from '../common/status.js';
import { describe, type Identity, idOf } from '../templates/manifest.js';

// The data that a prune or an uninstall has kept, and the words for it.

export const keptObjectSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: text,
  name: z.string(),
  /** For what Troupe did not apply itself: the id of the object that made it. It is taken back along with that. */
  of: text,
});

export const keptDataSchema = z.object({
  version: z.literal(1),
  addon: z.string(),
  cluster: z.string(),
  objects: z.array(keptObjectSchema),
  /** What was deleted at the same time. */
  deleted: text,
  /** Troupe's own records, which are of no use once the data is gone. */
  records: z.object({ member: z.array(keptObjectSchema), hub: z.array(keptObjectSchema) }),
});

export type KeptObject = z.infer<typeof keptObjectSchema>;
/** What one add-on has left on one cluster. */
export type KeptData = z.infer<typeof keptDataSchema>;

/** Those that are not taken back by an install that has the objects with these ids. */
export function stillKept<T extends KeptObject>(kept: readonly T[], ids: ReadonlySet<string>): T[] {
  return kept.filter((object) => !ids.has(object.of ?? idOf(object)) && !ids.has(idOf(object)));
}

export function keptWith<T extends KeptObject>(kept: readonly T[], more: readonly T[]): T[] {
  return [...new Map([...kept, ...more].map((object) => [idOf(object), object])).values()];
}

const quoted = (word: string): string => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** One kubectl command for each namespace. */
export function deleteCommands(objects: readonly Identity[]): string[] {
  const resourceOf = ({ apiVersion, kind, name }: Identity): string =>
    `${[kind.toLowerCase(), groupOf(apiVersion)].filter(Boolean).join('.')}/${name}`;
  return [...new Set(objects.map(({ namespace }) => namespace))].map((namespace) => {
    const resources = objects.filter((object) => object.namespace === namespace).map(resourceOf);
    const words = ['kubectl', 'delete', '--ignore-not-found', ...(namespace ? ['-n', namespace] : []), ...resources];
    return words.map(quoted).join(' ');
  });
}

/** Names what stays for other reasons than being data, by those reasons. */
export function leftNote(reasons: Readonly<Record<string, readonly Identity[]>>): string | undefined {
  const given = Object.entries(reasons).filter(([, objects]) => objects.length > 0);
  return given.map(([why, objects]) => `${why}: ${examples(objects.map(describe))}`).join('; ') || undefined;
}

/** An Event has room for no more, and a command that is cut short could name another object. */
const LONGEST_COMMAND = 450;

export function keptMessage({ cluster, objects, deleted }: KeptData): string {
  const command = deleteCommands(objects).join('; ');
  return [
    `Data is kept on ${cluster}: ${examples(objects.map(describe), 4)}`,
    command.length > LONGEST_COMMAND
      ? '`troupe status` prints the commands that delete it'
      : `To delete it, run on that cluster: ${command}`,
    `Deleted: ${deleted ?? 'nothing'}`,
  ].join('. ');
}
