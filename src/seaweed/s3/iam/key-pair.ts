import { randomInt } from 'node:crypto';
import type { SecretFields } from './schema.js';

export interface KeyPair {
  readonly accessKey: string;
  readonly secretKey: string;
}

/** What an S3Credentials' Secret holds. No message has any of its content. */
export type SecretState =
  /** `asStored` is the secret key with the white space around it. */
  | { readonly is: 'filled'; readonly pair: KeyPair; readonly asStored?: string }
  /** A pair may be generated into it. */
  | { readonly is: 'empty' }
  /** It is known to hold no pair, so the key that it once held is revoked. */
  | { readonly is: 'unusable'; readonly reason: string; readonly message: string }
  /** It could not be read, so the key stays. */
  | { readonly is: 'unknown'; readonly message: string };

const UPPER_CASE_AND_DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789';
const LETTERS_AND_DIGITS = `${UPPER_CASE_AND_DIGITS}abcdefghijklmnopqrstuvwxyz`;

const randomText = (length: number, alphabet: string): string =>
  Array.from({ length }, () => alphabet.charAt(randomInt(alphabet.length))).join('');

/** They have the lengths of AWS's keys, and nothing that a shell or a URL would need escaped. */
export function generatePair(): KeyPair {
  return { accessKey: randomText(20, UPPER_CASE_AND_DIGITS), secretKey: randomText(40, LETTERS_AND_DIGITS) };
}

/** Reads the base64 values of a Secret. `echo` and editors add line ends and byte order marks, which are dropped. */
export function pairIn(data: Readonly<Record<string, string>>, fields: SecretFields, secret: string): SecretState {
  const stored = (field: string): string =>
    Buffer.from((Object.hasOwn(data, field) && data[field]) || '', 'base64').toString();
  const asStored = stored(fields.secretKey);
  const pair = { accessKey: stored(fields.accessKey).trim(), secretKey: asStored.trim() };
  if (!pair.accessKey && !pair.secretKey) return { is: 'empty' };
  if (!pair.accessKey || !pair.secretKey) {
    const missing = pair.accessKey ? fields.secretKey : fields.accessKey;
    const message = `Secret ${secret} has no ${missing}. Fill in both fields, or neither to have them generated`;
    return { is: 'unusable', reason: 'SecretIncomplete', message };
  }
  const invalid = (field: string, expected: string): SecretState => ({
    is: 'unusable',
    reason: 'SecretInvalid',
    message: `${field} in Secret ${secret} must be ${expected}`,
  });
  // These characters separate the parts of a request's signature.
  if (!/^[!-~]{1,128}$/.test(pair.accessKey) || /[/,=]/.test(pair.accessKey)) {
    return invalid(fields.accessKey, 'at most 128 ASCII characters, with no space, slash, comma or equals sign');
  }
  if (!/^[^\p{Cc}\uFFFD]{1,256}$/u.test(pair.secretKey)) {
    return invalid(fields.secretKey, 'one line of at most 256 characters in UTF-8');
  }
  return { is: 'filled', pair, asStored };
}
