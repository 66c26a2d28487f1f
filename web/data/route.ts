import { Shared, useShared } from './shared.js';

export type Params = Readonly<Record<string, string | undefined>>;

/** All that is on screen is in the fragment, so a link pasted into a chat opens the same view. */
export interface Route {
  readonly page: string;
  readonly params: Params;
}

export function withQuery(path: string, params: Params): string {
  const given = Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

export const linkTo = (page: string, params: Params = {}): string => withQuery(`#/${page}`, params);

function inAddressBar(): Route {
  const [, page = 'fleet', query = ''] = /^#\/([^?]+)\??(.*)$/.exec(location.hash) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Browsers limit how often the address may change, and a held key is faster than that. */
const ADDRESS_DELAY_MS = 150;

const route = new Shared(inAddressBar());
let pending: number | undefined;

addEventListener('hashchange', () => {
  clearTimeout(pending);
  route.set(inAddressBar());
});

/** Changes the present page's parameters, without a step in the browser's history. */
export function setParams(changes: Params): void {
  const [page, params] = [route.value.page, { ...route.value.params, ...changes }];
  route.set({ page, params });
  clearTimeout(pending);
  pending = setTimeout(() => history.replaceState(null, '', linkTo(page, params)), ADDRESS_DELAY_MS);
}

export const useRoute = (): Route => useShared(route);
