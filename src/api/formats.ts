import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { exceededLimit, type JsonLimits } from '../resources/json-limits.js';
import { parseJson, toJson } from '../resources/json.js';
import { DEPTH_LIMIT } from '../resources/size.js';
import { decodeText } from '../resources/text.js';
import { messageOf } from '../system/errors.js';
import { packageFile } from '../system/package-file.js';
import { HttpError } from './errors.js';
import { type Conversion, convert, type Result } from './yaml.js';

/** A schema can find a fault in every entry of a list, and each fault takes a kilobyte. */
export const JSON_LIMITS = { values: 200_000, depth: DEPTH_LIMIT, entries: 20_000 } satisfies JsonLimits;
const EXCESSES: Readonly<Record<keyof JsonLimits, string>> = {
  values: `has more than ${JSON_LIMITS.values} values`,
  depth: `is nested more than ${JSON_LIMITS.depth} deep`,
  entries: `has a list or an object of more than ${JSON_LIMITS.entries} entries`,
};
/** By what it becomes. YAML is slow enough that more than this, on the main thread, could cost the replica its session. */
export const INLINE_YAML = { json: 8 * 1024, yaml: 32 * 1024 };
const WORKER = { withinMs: 20_000, heapMb: 192, longestQueue: 16 };
const oneWorker = pLimit(1);
const oneParse = pLimit(1);

export type Format = 'json' | 'yaml';

const unusable = (problem: string): HttpError => new HttpError('InvalidBodyContent', `the body ${problem}`);

/** Heartbeats and `/healthz` can run between two documents, however many arrive together. */
const inOwnTick = <T>(work: () => T): Promise<T> => oneParse(() => setImmediate().then(work));

async function inWorker(job: Conversion): Promise<Result> {
  const resourceLimits = { maxOldGenerationSizeMb: WORKER.heapMb };
  const worker = new Worker(packageFile('dist/api/yaml-worker.js'), { workerData: job, resourceLimits });
  try {
    const [result] = (await once(worker, 'message', { signal: AbortSignal.timeout(WORKER.withinMs) })) as [Result];
    return result;
  } catch (cause) {
    const limits = `${WORKER.heapMb} MB or ${WORKER.withinMs / 1000} s`;
    throw new HttpError('BodyTooLarge', `this takes more than ${limits} to convert as YAML: use JSON`, { cause });
  } finally {
    await worker.terminate();
  }
}

async function converted(job: Conversion): Promise<string> {
  const isSmall = job.text.length <= INLINE_YAML[job.to];
  if (!isSmall && oneWorker.pendingCount >= WORKER.longestQueue) {
    throw new HttpError(
      'TooManyRequests',
      `${WORKER.longestQueue} large YAML documents are waiting: try again, or use JSON`,
    );
  }
  const result = await (isSmall ? inOwnTick(() => convert(job)) : oneWorker(inWorker, job));
  if (result.is === 'done') return result.text;
  throw unusable(`is not usable YAML: ${result.problem}`);
}

function textOf(bytes: Uint8Array): string {
  try {
    return decodeText(bytes);
  } catch (error) {
    throw unusable(`is not text: ${messageOf(error)}`);
  }
}

function parseBody(text: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    const position = /at position \d+/.exec(String(error))?.[0];
    throw unusable(`is not JSON${position ? `: see the character ${position}` : ''}`);
  }
}

export function formatOf(contentType = 'application/json'): Format {
  const format = /^(?:application|text)\/(?:x-|[\w.-]+\+)?(json|yaml)\s*(?:;|$)/i.exec(contentType)?.[1];
  if (!format) throw new HttpError('UnsupportedMediaType', 'send Content-Type: application/json or application/yaml');
  return format.toLowerCase() === 'yaml' ? 'yaml' : 'json';
}

/** Whether a body can hold YAML aliases, and so stand for more than its size. */
export const mayExpand = (bytes: Buffer, format: Format): boolean =>
  format === 'yaml' && bytes.includes('&') && bytes.includes('*');

/** A request's body as plain data. As JSON, a YAML body may expand to four times `limit`. */
export async function decode(bytes: Uint8Array, contentType: string | undefined, limit: number): Promise<unknown> {
  const [format, text] = [formatOf(contentType), textOf(bytes)];
  const limits = { bytes: 4 * limit, values: JSON_LIMITS.values };
  const json = format === 'yaml' ? await converted({ to: 'json', text, limits }) : text;
  return inOwnTick(() => {
    const exceeded = exceededLimit(json, JSON_LIMITS);
    if (exceeded) throw unusable(EXCESSES[exceeded]);
    return parseBody(json);
  });
}

export function formatFor(query: URLSearchParams, accept = ''): Format {
  const asked = query.get('_format') ?? /json|yaml/.exec(accept.toLowerCase())?.[0];
  return asked === 'yaml' ? 'yaml' : 'json';
}

export async function encode(value: unknown, format: Format): Promise<{ type: string; content: string }> {
  const text = toJson(value);
  const content = format === 'json' ? text : await converted({ to: 'yaml', text });
  return { type: `application/${format}; charset=utf-8`, content };
}
