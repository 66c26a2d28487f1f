import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { Reply } from '../contract.js';
import { HttpError } from '../errors.js';

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.json': 'application/json',
  '.svg': 'image/svg+xml',
};

const OWN_FILES_ONLY = ["default-src 'none'", "script-src 'self'", "connect-src 'self'", "form-action 'none'"];

/** With Trusted Types required and no policy allowed, the browser refuses to turn any string into markup. */
export const CONSOLE_POLICY = [
  ...OWN_FILES_ONLY,
  "style-src 'self'",
  "img-src 'self'",
  "frame-src 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** Its components bring styles of their own. */
export const BULL_BOARD_POLICY = [
  ...OWN_FILES_ONLY,
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' data:",
  "base-uri 'self'",
  "frame-ancestors 'self'",
].join('; ');

export function fileReply(name: string, content: string | Uint8Array, policy: string): Reply {
  return new Reply(200, content, {
    'content-type': TYPES[path.extname(name)] ?? 'application/octet-stream',
    'content-security-policy': policy,
    'cross-origin-opener-policy': 'same-origin',
    'referrer-policy': 'no-referrer',
  });
}

/** Anyone can ask for these, so each is read once and all requests share it. */
const listings = new LRUCache<string, string[]>({
  max: 2,
  fetchMethod: (folder) => readdir(folder, { recursive: true }),
});
const contents = new LRUCache<string, Buffer>({ max: 1000, fetchMethod: (file) => readFile(file) });

/** A name is looked up in the folder's listing before it is used, so none can lead out of the folder. */
export async function fileIn(folder: string, name: string, policy: string): Promise<Reply> {
  const listing = await listings.forceFetch(folder).catch((cause: unknown) => {
    throw new HttpError('Unavailable', 'this build has no console: `npm run build` makes it', { cause });
  });
  const file = listing.find((each) => each.replaceAll(path.sep, '/') === name && path.extname(each) in TYPES);
  if (file === undefined) throw new HttpError('NotFound', 'the console has no such file');
  return fileReply(name, await contents.forceFetch(path.join(folder, file)), policy);
}
