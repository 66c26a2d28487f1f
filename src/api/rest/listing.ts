import pLimit from 'p-limit';
import { queryPath } from '../../adapters/kubernetes/paths.js';
import { pageReader } from '../../adapters/kubernetes/reading.js';
import { hasCode, ignoring, type Query } from '../../kube/api.js';
import { accessTo } from '../../resources/identity.js';
import { isDnsLabel } from '../../resources/marks.js';
import { checked, compileSelector } from '../../resources/selectors.js';
import { isMap } from '../../resources/values.js';
import { messageOf } from '../../system/errors.js';
import type { Call, Input } from '../contract.js';
import { HttpError, invalid } from '../errors.js';
import type { HubAccess } from '../hub-access.js';
import type { ComputedType, ResourceType, StoredType } from './catalog.js';
import { pick, shapeOf } from './fields.js';
import { type Batch, type Item, type Page, pageOf } from './paging.js';
import { encodeMarker, type Filter, type ListQuery, listQueryOf, single } from './query.js';
import { isObjectName, linked, type Resource, resourceOf, rightsOver, urlOf } from './resource.js';

/** Each list in progress holds a batch and a page in memory. */
const AT_ONCE = 8;
const LONGEST_QUEUE = 500;

/** The hub's refusal of a list or watch, with the parameter at fault named. */
export function blameSelector(error: unknown): never {
  throw hasCode(error, 400) ? invalid('InvalidFormat', 'labelSelector', messageOf(error)) : error;
}

/** What of the filters the hub can apply. That is faster, and lets in those whose rights cover no more than it. */
function hubSelectorsOf(
  { kind }: StoredType,
  filters: readonly Filter[],
): { namespace?: string; name?: string; labels: string[] } {
  const equalities = filters.filter(({ modifier }) => modifier === 'eq');
  const pairs = equalities.map(({ field, values: [value = ''] }) => [field.name, value] as const);
  const wanted = new Map(pairs);
  const [nameInId, namespaceInId] = wanted.get('id')?.split(':').reverse() ?? [];
  const namespace = wanted.get('metadata.namespace') ?? namespaceInId ?? '';
  const name = wanted.get('metadata.name') ?? nameInId ?? '';
  const labels = pairs.flatMap(([field, value]) => {
    const key = /^metadata\.labels\.(.+)$/.exec(field)?.[1];
    const isValid = key && checked(() => compileSelector({ matchLabels: { [key]: value } }, field)).value;
    return isValid ? [`${key}=${value}`] : [];
  });
  return {
    ...(kind.namespaced && isDnsLabel(namespace) && { namespace }),
    ...(isObjectName(name) && { name }),
    labels,
  };
}

function collection(call: Call & Input, type: ResourceType, query: ListQuery, page: Page<object>): object {
  const { sort, order, limit, fields } = query;
  const linkWith = (changes: Readonly<Record<string, string | undefined>>): string => {
    const parameters = new URLSearchParams(call.query);
    for (const [name, value] of Object.entries(changes)) {
      if (value === undefined) parameters.delete(name);
      else parameters.set(name, value);
    }
    return urlOf(call.base, type) + (parameters.size > 0 ? `?${parameters.toString()}` : '');
  };
  return {
    type: 'collection',
    resourceType: type.id,
    links: { self: linkWith({}), schema: `${call.base}/v1/schemas/${type.id}` },
    sort: { name: sort.name, order, reverse: linkWith({ marker: undefined, order: order === 'asc' ? 'desc' : 'asc' }) },
    pagination: {
      ...{ limit, total: page.total, partial: Boolean(page.next ?? query.marker) },
      first: query.marker && linkWith({ marker: undefined }),
      next: page.next && linkWith({ marker: encodeMarker(page.next) }),
    },
    data: fields ? page.items.map((item) => pick(item, fields)) : page.items,
  };
}

export function viewed(base: string, type: ComputedType, item: Item): Item {
  const links = { self: urlOf(base, type, item.id), ...('links' in item && isMap(item.links) && item.links) };
  return Object.assign({ id: item.id }, item, { type: type.id, links });
}

/** Answers lists. Stored objects are read from the hub each time, as the caller: there is no cache to leak from. */
export class Lists {
  readonly #limitConcurrency = pLimit(AT_ONCE);

  constructor(private readonly hub: HubAccess) {}

  async computed(call: Call & Input, type: ComputedType): Promise<object> {
    const items = await type.list(call);
    const query = listQueryOf(shapeOf(type), call.query);
    const page = await pageOf(() => [{ items, isLast: true }], query);
    return collection(call, type, query, { ...page, items: page.items.map((item) => viewed(call.base, type, item)) });
  }

  async stored(call: Call & Input, type: StoredType): Promise<object> {
    const query = listQueryOf(shapeOf(type), call.query, ['labelSelector']);
    const { namespace, name, labels } = hubSelectorsOf(type, query.filters);
    const selection = {
      namespace,
      fieldSelector: name && `metadata.name=${name}`,
      labelSelector: [single(call.query, 'labelSelector'), ...labels].filter(Boolean).join(','),
    };
    // The hub's count of what remains knows nothing of the filters that are applied here.
    const isCounted = query.filters.length === (namespace !== undefined && name === undefined ? 1 : 0);
    const source = (cursor: string | undefined): AsyncIterable<Batch<Resource>> =>
      this.#batches(call, type, { selection, isCounted }, cursor);
    if (this.#limitConcurrency.pendingCount >= LONGEST_QUEUE) {
      throw new HttpError('TooManyRequests', `${LONGEST_QUEUE} lists are waiting on this replica`);
    }
    const [page, rights, mayCreate] = await Promise.all([
      this.#limitConcurrency(() => pageOf(source, query)),
      rightsOver(call, type, { namespace, name }),
      call.may(accessTo(type.kind, 'create', { namespace })),
    ]);
    const items = page.items.map((item) => linked(call.base, type, item, rights));
    const createTypes = mayCreate ? { [type.id]: urlOf(call.base, type) } : {};
    return { ...collection(call, type, query, { ...page, items }), createTypes };
  }

  async *#batches(
    { caller }: Call,
    type: StoredType,
    { selection, isCounted }: { selection: Query; isCounted: boolean },
    from: string | undefined,
  ): AsyncIterable<Batch<Resource>> {
    const read = pageReader(type.kind, (limit, cursor) => {
      const path = queryPath(type.kind, selection, { limit: String(limit), continue: cursor });
      return this.hub.send(caller, { method: 'GET', path });
    });
    // The hub forgets its tokens after some minutes. The marker's place is then found from the start.
    const resumed = from === undefined ? undefined : await read(from).catch(ignoring(400, 410));
    let cursor = resumed && from;
    for (let page = resumed ?? (await read().catch(blameSelector)); ; page = await read(cursor)) {
      const { continue: next, remainingItemCount } = page.metadata;
      const items = page.items?.map((raw) => resourceOf(type, raw)) ?? [];
      yield { items, cursor, isLast: !next, remaining: isCounted ? remainingItemCount : undefined };
      if (!next) return;
      cursor = next;
    }
  }
}
