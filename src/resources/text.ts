export class NotText extends Error {}

const BYTE_ORDER_MARKS: Readonly<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** UTF-8, or UTF-16 with a byte order mark, which is how PowerShell saves output. Throws `NotText`. */
export function decodeText(bytes: Uint8Array): string {
  const encoding = BYTE_ORDER_MARKS[Buffer.from(bytes.subarray(0, 2)).toString('hex')] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new NotText(`it is not valid ${encoding.toUpperCase()}: save it as UTF-8`);
  }
}
