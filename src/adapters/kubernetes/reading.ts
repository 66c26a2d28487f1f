import { z } from 'zod';
import type { Query, Scope, WatchEvent } from '../../kube/api.js';
import { fits } from '../../resources/fields.js';
import type { Kind } from '../../resources/kind.js';
import { keyOf, type Stored, storedObject } from '../../resources/meta.js';
import { queryPath } from './paths.js';
import { ReplyTooLarge } from './replies.js';
import type { Requester } from './requester.js';

const PAGE_SIZE = 500;
/** Only a server that is broken offers more pages than this. */
const PAGE_LIMIT = 2000;

export const pageSchema = z.object({
  metadata: z.object({
    resourceVersion: z.string(),
    continue: z.string().optional(),
    remainingItemCount: z.number().optional(),
  }),
  items: z.array(z.unknown()).nullable(),
});

export type ListPage = z.infer<typeof pageSchema>;
type PageReader = (cursor?: string) => Promise<ListPage>;
type Checked<T> = Extract<WatchEvent<T>, { is: 'put' | 'malformed' }>;

/** Rounds a 64-bit integer that the schema wants as a number, such as seconds that stand for "never". Returns the first other fault. */
function faultIn(kind: Kind, raw: unknown): z.core.$ZodIssue | undefined {
  const rounded = kind.schema.safeParse(raw).error?.issues.filter(({ path }) => {
    const holder = path.slice(0, -1).reduce((value, key): unknown => Reflect.get(Object(value), key), raw);
    const value: unknown = Reflect.get(Object(holder), path.at(-1) ?? '');
    return typeof value === 'bigint' && Reflect.set(Object(holder), path.at(-1) ?? '', Number(value));
  });
  return rounded && kind.schema.safeParse(raw).error?.issues[0];
}

/** Checks an object from the server, and keeps it as it came, unknown fields included. */
export function check<T extends Stored>(kind: Kind<T>, raw: unknown): Checked<T> {
  const issue = fits(kind.schema, raw) ? undefined : faultIn(kind, raw);
  if (issue) {
    const { data: object } = storedObject.safeParse(raw);
    if (!object) throw new Error(`the reply is not a ${kind.kind}`);
    return { is: 'malformed', object, problem: `${issue.path.join('.')}: ${issue.message}` };
  }
  if (!kind.withFieldOwners) dropFieldOwners(raw as T);
  return { is: 'put', object: raw as T };
}

/** Field ownership is often half of an object, and few readers have a use for it. */
function dropFieldOwners(object: { metadata: { name: string; managedFields?: unknown } }): void {
  // `delete` would make V8 keep the metadata as a hash table, which is larger and slower to read.
  const { managedFields, ...metadata } = object.metadata;
  if (managedFields) object.metadata = metadata;
}

export function parseObject<T extends Stored>(kind: Kind<T>, raw: unknown): T {
  const checked = check(kind, raw);
  if (checked.is === 'put') return checked.object;
  throw new Error(`${kind.kind} ${keyOf(checked.object.metadata)} is malformed at ${checked.problem}`);
}

export function acceptFor(kind: Kind, shape: 'object' | 'list'): string | undefined {
  const as = shape === 'list' ? 'PartialObjectMetadataList' : 'PartialObjectMetadata';
  return kind.metadataOnly ? `application/json;as=${as};g=meta.k8s.io;v=v1,application/json` : undefined;
}

export interface Listing {
  readonly requester: Requester;
  readonly scope: Scope;
  readonly kind: Kind;
  readonly query: Query;
}

/** Reads the pages of one list. How large its objects are shows only in a reply, so one that is too large shrinks them. */
export function pageReader(kind: Kind, request: (limit: number, cursor?: string) => Promise<unknown>): PageReader {
  let limit = PAGE_SIZE;
  const parse = (reply: unknown): ListPage => {
    const { data: page } = pageSchema.safeParse(reply);
    if (!page) throw new Error(`the reply is not a list of ${kind.plural}`);
    return page;
  };
  const read: PageReader = (cursor) =>
    request(limit, cursor).then(parse, (error: unknown) => {
      const isTooLarge =
        error instanceof ReplyTooLarge || (error instanceof Error && error.cause instanceof ReplyTooLarge);
      if (limit === 1 || !isTooLarge) throw error;
      limit = Math.ceil(limit / 5);
      return read(cursor);
    });
  return read;
}

/** Visits every item, a page at a time, and resolves with the version of the whole. */
export async function eachListed(
  { requester, scope, kind, query }: Listing,
  visit: (raw: unknown) => void,
  mayLag = query.mayLag,
): Promise<string> {
  let next: string | undefined;
  const read = pageReader(kind, (limit, cursor) => {
    // The server's cache may ignore the size of a page.
    const resourceVersion = mayLag && !cursor && limit === PAGE_SIZE ? '0' : undefined;
    const path = queryPath(kind, query, { limit: String(limit), continue: cursor, resourceVersion });
    return requester.json({ method: 'GET', path, accept: acceptFor(kind, 'list') }, scope);
  });
  for (let pages = 0; pages < PAGE_LIMIT; pages++) {
    const page = await read(next);
    page.items?.forEach(visit);
    if (next && next === page.metadata.continue) break;
    next = page.metadata.continue;
    if (!next) return page.metadata.resourceVersion;
  }
  throw new Error(`the list of ${kind.plural} does not end`);
}
