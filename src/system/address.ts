import { z } from 'zod';

/** Where an actor is reached, whichever replica runs it: `cluster/east`, `placement/default/prod`. */
export type Address = `${string}/${string}`;

export const addressOf = (kind: string, key: string): Address => `${kind}/${key}`;

export const kindOf = (address: Address): string => address.slice(0, address.indexOf('/'));

export function isAddress(text: unknown): text is Address {
  return typeof text === 'string' && text.includes('/');
}

export const addressSchema = z.custom<Address>(isAddress);
