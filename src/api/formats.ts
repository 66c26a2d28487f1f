import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { HttpError } from './errors.js';
import { convert, type Job, type Result } from './yaml.js';

export const BODY_LIMIT = 2 * 1024 * 1024;
const DEEPEST = 100;
/** YAML is slow enough that more than this, on the main thread, could cost the replica its session. */
const INLINE_YAML = 32 * 1024;
const WORKER = { withinMs: 20_000, heapMb: 512, longestQueue: 16 };
const oneWorker = pLimit(1);

export type Format = 'json' | 'yaml';

async function inWorker(job: Job): Promise<Result> {
  const resourceLimits = { maxOldGenerationSizeMb: WORKER.heapMb };
  const worker = new Worker(new URL('./yaml-worker.js', import.meta.url), { workerData: job, resourceLimits });
  try {
    const [result] = (await once(worker, 'message', { signal: AbortSignal.timeout(WORKER.withinMs) })) as [Result];
    return result;
  } catch (cause) {
    throw new HttpError('BodyTooLarge', 'this is too much to convert as YAML: use JSON', { cause });
  } finally {
    await worker.terminate();
  }
}

async function converted(job: Job): Promise<string> {
  const isSmall = job.text.length <= INLINE_YAML;
  if (!isSmall && oneWorker.pendingCount >= WORKER.longestQueue) {
    throw new HttpError('TooManyRequests', 'too many large YAML documents are waiting: try again, or use JSON');
  }
  const result = isSmall ? convert(job) : await oneWorker(inWorker, job);
  if (result.is === 'done') return result.text;
  throw new HttpError('InvalidBodyContent', `the body is not usable YAML: ${result.problem}`);
}

function isTooDeep(value: unknown, depth = 0): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth >= DEEPEST || Object.values(value).some((member) => isTooDeep(member, depth + 1));
}

function textOf(bytes: Uint8Array): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new HttpError('InvalidBodyContent', 'the body is not UTF-8');
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const position = /at position \d+/.exec(String(error))?.[0];
    throw new HttpError(
      'InvalidBodyContent',
      `the body is not JSON${position ? `: see the character ${position}` : ''}`,
    );
  }
}

/** A request's body as plain data. An empty one is nothing, whatever its type. */
export async function decode(bytes: Uint8Array | undefined, contentType = 'application/json'): Promise<unknown> {
  if (!bytes?.length) return undefined;
  const format = /^(?:application|text)\/(?:x-|[\w.-]+\+)?(json|yaml)\s*(?:;|$)/i.exec(contentType)?.[1]?.toLowerCase();
  if (!format) throw new HttpError('UnsupportedMediaType', 'send Content-Type: application/json or application/yaml');
  const text = textOf(bytes);
  const value = parseJson(format === 'yaml' ? await converted({ to: 'json', text }) : text);
  if (isTooDeep(value)) throw new HttpError('InvalidBodyContent', `the body is nested more than ${DEEPEST} deep`);
  return value;
}

export function formatFor(query: URLSearchParams, accept = ''): Format {
  const asked = query.get('_format') ?? /json|yaml/.exec(accept.toLowerCase())?.[0];
  return asked === 'yaml' ? 'yaml' : 'json';
}

export async function encode(value: unknown, format: Format): Promise<{ type: string; content: string }> {
  const text = JSON.stringify(value);
  const content = format === 'json' ? text : await converted({ to: 'yaml', text });
  return { type: `application/${format}; charset=utf-8`, content };
}
