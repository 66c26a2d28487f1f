/** One sign-in. The tabs that are opened while it lasts have copies of it. */
export interface Credential {
  readonly id: string;
  readonly token: string;
  /** The browser's last sign-out before this sign-in. Any later one ends it. */
  readonly after: string | null;
  /** Of two copies, the one with the higher number is the newer. */
  readonly version: number;
  readonly oidc?: OidcState;
}

/** The times are by this browser's clock. */
export interface OidcState {
  readonly user: string;
  readonly expiresAt: number;
  readonly renewAt: number;
  readonly refreshToken?: string | undefined;
  /** Why the last attempt to renew it failed. */
  readonly problem?: string;
}

export interface Slot<T> {
  get(): T | undefined;
  set(value: T | undefined): void;
}

export function slot<T>(storage: Storage, key: string): Slot<T> {
  return {
    get: () => (JSON.parse(storage.getItem(key) ?? 'null') as T | null) ?? undefined,
    set: (value) => (value === undefined ? storage.removeItem(key) : storage.setItem(key, JSON.stringify(value))),
  };
}

/**
 * Kept for the lifetime of the tab. It is in no cookie, so no other site can make the browser send it. Only a new tab
 * has nothing here.
 */
export const storedCredential = slot<Credential | 'signed out'>(sessionStorage, 'troupe.credential');

export function storedToken(): string | undefined {
  const stored = storedCredential.get();
  return typeof stored === 'object' ? stored.token : undefined;
}
