import { useEffect, useState } from 'preact/hooks';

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

function current(): Route {
  const [, page = 'fleet', query = ''] = /^#\/([^?]+)\??(.*)$/.exec(location.hash) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes the present page's parameters, without a step in the browser's history. */
export function amend(changes: Params): void {
  const { page, params } = current();
  history.replaceState(null, '', linkTo(page, { ...params, ...changes }));
  dispatchEvent(new HashChangeEvent('hashchange'));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = (): void => setRoute(current());
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return route;
}
