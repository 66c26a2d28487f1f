import { finished, pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { z } from 'zod';
import { ApiError } from '../../kube/api.js';
import { fits } from '../../resources/fields.js';
import { exceededLimit } from '../../resources/json-limits.js';
import { parseJson } from '../../resources/json.js';
import { readStored } from '../../resources/meta.js';
import { MIB, type SizeLimits } from '../../resources/size.js';
import type { TransportReply } from './channel.js';

const REPLY_LIMIT = 256 * MIB;
const REFUSAL_LIMIT = 8 * MIB;
const EVENT_LIMIT = 32 * MIB;
const LONGEST_RETRY_AFTER_MS = 60_000;

const statusSchema = z.object({
  code: z.number().catch(500),
  message: z.string(),
  reason: z.string().optional().catch(undefined),
  details: z
    .object({
      name: z.string().optional(),
      kind: z.string().optional(),
      retryAfterSeconds: z.number().optional(),
      causes: z
        .array(
          z.object({
            field: z
              .string()
              .refine((path) => path !== '<nil>')
              .catch(''),
            reason: z.string().catch(''),
          }),
        )
        .optional()
        .catch(undefined),
    })
    .optional()
    .catch(undefined),
});

const eventSchema = z.object({
  type: z.string(),
  object: z.object({ metadata: z.object({ resourceVersion: z.string() }) }),
});
const errorSchema = z.object({ type: z.literal('ERROR'), object: z.unknown() });

export class ReplyTooLarge extends Error {}

/** Unpacks as the body is read, so a limit on its size applies to what it unpacks to. */
export function decompressed(reply: TransportReply): TransportReply {
  if (reply.headers['content-encoding']?.toLowerCase() !== 'gzip') return reply;
  // Whoever reads the body finds the error there.
  return { ...reply, body: pipeline(reply.body, createGunzip({ chunkSize: 64 * 1024 }), () => undefined) };
}

export function textOf(body: Readable, limit = REPLY_LIMIT): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    body.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > limit) body.destroy(new ReplyTooLarge(`the reply is larger than ${limit / MIB} MiB`));
      else chunks.push(chunk);
    });
    finished(body, { writable: false }, (error) => {
      if (error) reject(error);
      else resolve(Buffer.concat(chunks).toString());
    });
  });
}

export async function* linesOf(body: Readable, onData?: () => void): AsyncIterable<string> {
  let rest = '';
  for await (const text of body.setEncoding('utf8') as AsyncIterable<string>) {
    onData?.();
    const lines = text.split('\n');
    lines[0] = rest + (lines[0] ?? '');
    rest = lines.pop() ?? '';
    if (rest.length > EVENT_LIMIT) throw new Error(`a watch event is larger than ${EVENT_LIMIT / MIB} MiB`);
    for (const line of lines) if (line) yield line;
  }
}

export function parseReply(text: string, { values = Infinity }: Partial<SizeLimits> = {}): unknown {
  // Nearly every reply is too short to need counting.
  if (text.length > values && exceededLimit(text, { values })) {
    throw new ReplyTooLarge(`the reply has more than ${values} values`);
  }
  try {
    return parseJson(text);
  } catch {
    // The parser's own message quotes the text, which may be part of a Secret.
    throw new Error('the reply is not JSON: it was cut short, or this is not a Kubernetes API server');
  }
}

/** Reads seconds, or the date that a Retry-After header may hold instead. */
function waitOf(retryAfter: string | number | undefined): number | undefined {
  const ms = Number(retryAfter) * 1000 || Date.parse(String(retryAfter)) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : undefined;
}

/** Reads one line of a watch, and throws the error that it reports, if it is one. */
export function watchEventIn(line: string, limits?: SizeLimits): z.infer<typeof eventSchema> {
  const event = parseReply(line, limits);
  if (fits(errorSchema, event)) {
    const { code = 500, message = 'the watch failed', details } = statusSchema.safeParse(event.object).data ?? {};
    throw Object.assign(new ApiError(code, message, waitOf(details?.retryAfterSeconds)), {
      causes: details?.causes ?? [],
    });
  }
  if (!fits(eventSchema, event)) throw new Error('the watch sent something that is not an event');
  return event;
}

/** `authorization` is what was sent: some gateways repeat it in their complaint. */
export async function refusalIn({ status, headers, body }: TransportReply, authorization = ''): Promise<Error> {
  const said = readStored(statusSchema, await textOf(body, REFUSAL_LIMIT));
  // A load balancer that has lost its route says 404 too, and that must not read as "the object is gone".
  if (status === 404 && !headers['audit-id'] && said?.code !== 404) {
    return new Error('the answer was a 404 from something other than a Kubernetes API server');
  }
  const secret = authorization.slice(authorization.indexOf(' ') + 1);
  const message = said?.message ?? `the server answered with status ${status}`;
  const wait = waitOf(headers['retry-after'] ?? said?.details?.retryAfterSeconds);
  const error = new ApiError(status, secret.length >= 16 ? message.replaceAll(secret, '[redacted]') : message, wait);
  error.reason = said?.reason;
  error.namesObject = Boolean(said?.details?.name ?? said?.details?.kind);
  error.causes = said?.details?.causes ?? [];
  return error;
}
