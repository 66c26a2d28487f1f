import { z } from 'zod';
import { isSame, readStored } from '../../../index.js';
import type { Entry, EntryChanges } from '../../filer/client.js';
import type { Placement } from './schema.js';

// A bucket's placement is a rule in the filer's `filer.conf`. `weed shell`, S3 gateways and the admin server write to
// the same file and even to the same rule, so Troupe records which fields it has set, and removes only those.

export const RULES = { directory: '/etc/seaweedfs', name: 'filer.conf' };
const RECORD = 'Troupe-Rules';

const rule = z.record(z.string(), z.unknown());
const file = z.looseObject({ locations: z.array(rule).nullish() });
const record = z.object({ version: z.literal(1), fields: z.record(z.string(), z.array(z.string())) });

type Rule = z.infer<typeof rule>;

interface Rules {
  /** The file's other members, such as `version`. */
  readonly rest: Readonly<Record<string, unknown>>;
  readonly locations: readonly Rule[];
}

/** `filer.conf` is there, but what it says is unknown. */
export class RulesUnreadable extends Error {
  constructor(problem: string) {
    super(`${RULES.directory}/${RULES.name} in the filer ${problem}`);
  }
}

/** weed reads both `diskType` and `disk_type`, and refuses the whole file if a rule has both. */
function inCamelCase(each: Rule): Rule {
  const renamed = (key: string): string => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(each).map(([key, value]) => [renamed(key), value]));
}

/** The fields that Troupe has set, by prefix. */
const recordIn = (entry: Entry | undefined): Record<string, string[]> =>
  readStored(record, entry?.extended[RECORD])?.fields ?? {};

export function rulesIn(entry: Entry | undefined): Rules {
  if (entry && entry.content === undefined) {
    throw new RulesUnreadable('is stored on the volume servers. Run "fs.configure -apply" in weed shell once');
  }
  // `trim` takes a byte order mark too.
  const content = readStored(file, entry?.content?.trim() || '{}');
  if (!content) throw new RulesUnreadable('is not the JSON that weed expects');
  const { locations, ...rest } = content;
  return { rest, locations: (locations ?? []).map(inCamelCase) };
}

export const hasSetReadOnly = (entry: Entry | undefined, prefix: string): boolean =>
  recordIn(entry)[prefix]?.includes('readOnly') ?? false;

/** The part of the prefix's rule that Troupe has set. */
export function placementIn(entry: Entry | undefined, prefix: string): Placement {
  const live = rulesIn(entry).locations.findLast(({ locationPrefix }) => locationPrefix === prefix);
  return Object.fromEntries((recordIn(entry)[prefix] ?? []).map((field) => [field, live?.[field]]));
}

/** weed writes every field of a rule, also those that are not set, and its 64-bit numbers as text. */
const isSet = (value: unknown): boolean => Boolean(value) && value !== '0';

function saysAnything(fields: Rule, { rest }: Rules): boolean {
  const hasSetting = Object.entries(fields).some(([field, value]) => field !== 'locationPrefix' && isSet(value));
  // From version 1 of the file, `worm: false` lifts the `worm` of a shorter prefix.
  return hasSetting || (fields.worm === false && isSet(rest.version));
}

/** Gives the prefix this placement. Nothing means that it has it. */
export function ruleChangesFor(
  entry: Entry | undefined,
  prefix: string,
  placement: Placement,
): EntryChanges | undefined {
  const wanted = Object.fromEntries(Object.entries(placement).filter(([, value]) => Boolean(value)));
  const { [prefix]: before = [], ...others } = recordIn(entry);
  const after = Object.keys(wanted).sort();
  // A bucket without a placement does not depend on the file being readable.
  if (before.length + after.length === 0) return undefined;

  const rules = rulesIn(entry);
  const isOurs = (each: Rule): boolean => each.locationPrefix === prefix;
  // Of several rules for one prefix, weed uses the last.
  const live = rules.locations.findLast(isOurs) ?? { locationPrefix: prefix };
  const kept = Object.entries(live).filter(([field]) => !before.includes(field));
  const next = { ...Object.fromEntries(kept), ...wanted };
  if (isSame(live, next) && isSame(before, after)) return undefined;

  const locations = [...rules.locations.filter((each) => !isOurs(each)), ...(saysAnything(next, rules) ? [next] : [])];
  const fields = after.length > 0 ? { ...others, [prefix]: after } : others;
  return {
    ...(!isSame(live, next) && { content: JSON.stringify({ ...rules.rest, locations }, undefined, 2) }),
    extended: { [RECORD]: JSON.stringify({ version: 1, fields }) },
  };
}
