/** Where an actor is reached, whichever replica runs it: `cluster/east`, `placement/default/prod`. */
export type Address = `${string}/${string}`;

export function addressOf(kind: string, key: string): Address {
  return `${kind}/${key}`;
}

export function isAddress(text: unknown): text is Address {
  return typeof text === 'string' && text.includes('/');
}
