export type Values = Readonly<Record<string, unknown>>;

export function isMap(value: unknown): value is Values {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const memberOf = (value: unknown, key: string): unknown =>
  isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined;

/** The members with such a key, at any depth. */
export function membersNamed(value: unknown, key: RegExp): unknown[] {
  return Object.entries(typeof value === 'object' && value !== null ? value : {}).flatMap(
    ([name, member]: [string, unknown]) => (key.test(name) ? [member] : membersNamed(member, key)),
  );
}
