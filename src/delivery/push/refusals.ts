import { z } from 'zod';
import { type DeliveryError, invalid, waiting } from '../../domain/install/errors.js';
import { describe, identityOf, type Manifest } from '../../domain/manifest.js';
import { ELIDED, redacting } from '../../domain/redact.js';
import { isData, isSecret } from '../../domain/removal/data.js';
import { ApiError, hasCode } from '../../kube/api.js';
import { stringMap } from '../../resources/fields.js';
import { REPLACE } from '../../resources/marks.js';
import { messageOf } from '../../system/errors.js';

// What a member's answer to a write means, and how much of it may be passed on.

/** A quoted value up to this long, such as a name or a number, helps more than it gives away. */
const LONGEST_QUOTE = 64;
const secretData = z.object({ data: stringMap });

/** Whether the server's answer rejects the manifest itself, and is not a temporary failure. */
export function isRejection(error: unknown): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  // A field that the kind does not have is answered with status 500.
  if (error.code === 500) return error.message.includes('failed to create typed patch object');
  if (error.code === 404) return error.message.startsWith('namespaces ');
  if (error.code === 403) return !error.message.includes('because it is being terminated');
  return [400, 405, 413, 415, 422].includes(error.code);
}

export function isImmutability(error: unknown): boolean {
  return (
    hasCode(error, 422) && /immutable|cannot change|may not change|updates to statefulset spec/i.test(messageOf(error))
  );
}

/** The length of the value that the text starts with: all before the first `: ` or `, ` outside quotes and brackets. */
function lengthOfValue(text: string): number {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|[[\]{}()]|[:,] /g)) {
    if ('[{('.includes(token)) depth++;
    else if (']})'.includes(token)) depth--;
    else if (depth === 0 && !token.startsWith('"')) return index;
    if (depth < 0) return index;
  }
  return text.length;
}

function withoutQuotes(message: string, longest: number): string {
  let [said, rest] = ['', message];
  for (let lead; (lead = /(?:Invalid|Unsupported|Duplicate) value: /.exec(rest));) {
    const start = lead.index + lead[0].length;
    const end = start + lengthOfValue(rest.slice(start));
    said += rest.slice(0, start) + (end - start > longest ? ELIDED : rest.slice(start, end));
    rest = rest.slice(end);
  }
  return said + rest;
}

/** A Secret's values, both as they are stored and decoded. */
function valuesOf(secret: Manifest): string[] {
  const encoded = Object.values(secretData.safeParse(secret).data?.data ?? {});
  return [...encoded, ...encoded.map((value) => Buffer.from(value, 'base64').toString())];
}

/** The server's reason without the content that it may quote, since it goes into mail, logs and status. */
export function reasonOf(error: unknown, manifest: Manifest): string {
  const message = redacting(isSecret(manifest) ? valuesOf(manifest) : [])(messageOf(error))
    // A value of the wrong type is dumped, and a Pod that may not change comes with a diff.
    .replace(/, got (?:&|map\[|\[).*/g, '')
    .replace(/\n(?:@@|\s*core\.PodSpec)[^]*/, '');
  return withoutQuotes(message, isSecret(manifest) ? 0 : LONGEST_QUOTE);
}

/** What to report of the server's answer to a manifest. */
export function deliveryErrorFor(error: ApiError, manifest: Manifest): DeliveryError {
  const [object, reason] = [describe(identityOf(manifest)), reasonOf(error, manifest)];
  if (!isRejection(error)) return waiting(`${object}: ${reason}`);
  const isReplaceable =
    isImmutability(error) && manifest.metadata.annotations?.[REPLACE] !== 'true' && !isData(manifest);
  const hint = isReplaceable ? `. To have it deleted and made again, annotate the manifest ${REPLACE}: "true"` : '';
  return invalid(`${object} was refused: ${reason}${hint}`);
}
