const KEY = 'troupe.token';

/** Kept for the lifetime of the tab. It is in no cookie, so no other site can make the browser send it. */
export const storedToken = {
  get: (): string | undefined => sessionStorage.getItem(KEY) ?? undefined,
  set: (token: string | undefined): void =>
    token === undefined ? sessionStorage.removeItem(KEY) : sessionStorage.setItem(KEY, token),
};
