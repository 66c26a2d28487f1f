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
  const [, path = '', query = ''] = /^#\/([^?]*?)\/?(?:\?(.*))?$/.exec(location.hash) ?? [];
  const given = [...new URLSearchParams(query)].filter(([, value]) => value);
  return { page: path.toLowerCase() || 'fleet', params: Object.fromEntries(given) };
}

/** Browsers limit how often the address may change, and a held key is faster than that. */
const ADDRESS_DELAY_MS = 150;

const route = new Shared(inAddressBar());
/** The address that has yet to be written, and the one that it replaces. */
let unwritten: { readonly from: string; readonly to: string } | undefined;
let timer: number | undefined;

function writeAddress(): void {
  if (unwritten?.from === location.hash) history.replaceState(null, '', unwritten.to);
  unwritten = undefined;
}

addEventListener('hashchange', () => {
  unwritten = undefined;
  route.set(inAddressBar());
});
// A click may follow a link, and Back must then return to the view as it was left.
addEventListener('click', writeAddress, { capture: true });

export function goTo(page: string): void {
  writeAddress();
  location.hash = linkTo(page);
}

/** Changes the present page's parameters, without a step in the browser's history. */
export function setParams(changes: Params): void {
  const [page, params] = [route.value.page, { ...route.value.params, ...changes }];
  route.set({ page, params });
  unwritten = { from: location.hash, to: linkTo(page, params) };
  clearTimeout(timer);
  timer = setTimeout(writeAddress, ADDRESS_DELAY_MS);
}

export const useRoute = (): Route => useShared(route);
