import { z } from 'zod';
import { type DeliveryError, invalid, waiting } from '../../domain/install/errors.js';
import { describe, identityOf, type Manifest } from '../../domain/manifest.js';
import { ELIDED, redacting } from '../../domain/redact.js';
import { isSecret } from '../../domain/removal/data.js';
import { ApiError, hasCause } from '../../kube/api.js';
import { stringMap } from '../../resources/fields.js';
import { messageOf } from '../../system/errors.js';

// What a member's answer to a write means, and how much of it may be passed on.

/** A quoted value up to this long, such as a name or a number, helps more than it gives away. */
const LONGEST_QUOTE = 64;
const secretData = z.object({ data: stringMap });

/** Whether the server's answer rejects the manifest itself, and is not a temporary failure. */
export function isRejection(error: unknown): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  if (error.code === 404) return error.message.startsWith('namespaces ');
  if (error.code === 403) return !hasCause(error, 'NamespaceTerminating');
  return [400, 405, 413, 415, 422].includes(error.code);
}

/** Whether the manifest does not fit its kind's type. An update is sent as a patch, which then takes the blame. */
export const isUndecodable = (error: unknown): error is ApiError =>
  error instanceof ApiError && (error.reason === 'BadRequest' || error.causes.some(({ field }) => field === 'patch'));

/** Whether the manifest would be refused in any namespace, and whoever admitted it. */
export const isInvalid = (error: ApiError): boolean =>
  (error.code === 422 && error.causes.some(({ reason }) => reason)) || isUndecodable(error);

/** Whether a field's value is refused, as it is when the field may not change. Each kind has its own words for that. */
export function mayBeImmutability({ code, causes }: ApiError): boolean {
  const isOfValue = causes.some(({ reason }) => reason === 'FieldValueInvalid' || reason === 'FieldValueForbidden');
  // These two are preconditions: someone has replaced or changed the object already.
  return code === 422 && isOfValue && !causes.some(({ field }) => /^metadata\.(uid|resourceVersion)$/.test(field));
}

/** Strict decoding names its fields only in prose. */
export function unknownFieldsIn(error: unknown): string[] {
  const [, list = ''] = isUndecodable(error) ? (/^.*strict decoding error: (.*)/s.exec(error.message) ?? []) : [];
  return [...list.matchAll(/unknown field "([^"]{1,256})"/g)].flatMap(([, field]) => field ?? []);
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
export function deliveryErrorFor(error: ApiError, manifest: Manifest, remedy?: string): DeliveryError {
  const [object, reason] = [describe(identityOf(manifest)), reasonOf(error, manifest)];
  if (!isRejection(error)) return waiting(`${object}: ${reason}`);
  return invalid(`${object} was refused: ${reason}${remedy ? `. ${remedy}` : ''}`);
}
