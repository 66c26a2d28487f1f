import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

/** UTF-8, or UTF-16 with a byte order mark, which is how PowerShell saves output. Throws for anything else. */
export function decodeText(bytes: Uint8Array): string {
  const encoding = getBOMEncoding(bytes) ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`it is not valid ${encoding.toUpperCase()}: save it as UTF-8`);
  }
}
