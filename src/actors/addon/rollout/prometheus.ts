import { z } from 'zod';
import type { Range, Series } from '../../../domain/measurement/readings.js';
import { type Redact, redacting } from '../../../domain/redact.js';
import { shortened } from '../../../resources/conditions.js';
import { MIB, sizeOf } from '../../../resources/size.js';
import type { HttpEndpoint } from '../../../sources/http-endpoint.js';
import { type Http, type HttpReply, NoReply } from '../../../system/http.js';

const ANSWER_LIMIT = 8 * MIB;
const WITHIN_MS = 30_000;
const MESSAGE_LIMIT = 300;
/** Some versions list these among the warnings. They say that a query looks odd, not that its answer lacks anything. */
const INFO = 'PromQL info:';

/** The message is the same for the same cause, and holds nothing of the Secret. */
export class NoAnswer extends Error {}

const sample = z.tuple([z.number(), z.string()]);
const scalar = z.object({ result: sample });
const matrix = z.object({
  result: z.array(z.object({ metric: z.record(z.string(), z.string()), values: z.array(sample).default([]) })),
});
const envelope = z.object({
  status: z.enum(['success', 'error']),
  data: z.unknown().optional(),
  error: z.string().optional(),
  warnings: z.array(z.string()).nullish(),
  isPartial: z.boolean().optional(),
});

function jsonIn({ body }: HttpReply): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

/** A client of Prometheus' HTTP API, at the address that a Secret gives. Everything here throws `NoAnswer`. */
export class Prometheus {
  readonly #redact: Redact;

  constructor(
    private readonly server: HttpEndpoint,
    private readonly http: Http,
    private readonly signal: AbortSignal,
  ) {
    const { url, token = '' } = server;
    if (/[^!-~]/.test(token)) throw new NoAnswer('the token in its Secret must be one word of ASCII');
    this.#redact = redacting([url.href, url.host, url.password, token, ...url.searchParams.values()]);
  }

  /** The time by its own clock, which dates its samples. */
  async now(): Promise<number> {
    const { result } = await this.#ask('query', { query: 'time()' }, scalar);
    return result[0] * 1000;
  }

  async range(query: string, { start, stepMs, points }: Range): Promise<Series[]> {
    const seconds = (ms: number): string => String(ms / 1000);
    const span = { start: seconds(start), end: seconds(start + (points - 1) * stepMs), step: seconds(stepMs) };
    const { result } = await this.#ask('query_range', { query, ...span }, matrix);
    return result.map(({ metric, values: samples }) => {
      const values = new Array<number | undefined>(points);
      for (const [at, value] of samples) {
        const point = Math.round((at * 1000 - start) / stepMs);
        if (point >= 0 && point < points) values[point] = Number(value.replace('Inf', 'Infinity'));
      }
      return { labels: metric, values };
    });
  }

  async #ask<T>(endpoint: string, form: Record<string, string>, schema: z.ZodType<T>): Promise<T> {
    const reply = await this.#post(endpoint, form);
    if (reply.isCut) {
      throw new NoAnswer(
        `the answer is larger than the limit of ${sizeOf(ANSWER_LIMIT)}. Aggregate it to fewer series`,
      );
    }
    const answer = envelope.safeParse(jsonIn(reply)).data;
    const said = (text: string): string => shortened(this.#redact(text), MESSAGE_LIMIT);
    if (answer?.error) throw new NoAnswer(`Prometheus says: ${said(answer.error)}`);
    if (reply.status !== 200) throw new NoAnswer(`Prometheus answers with HTTP ${reply.status}`);
    // What is left of a sum can pass or fail, so a partial answer counts for neither.
    const [warning] = answer?.warnings?.filter((each) => !each.startsWith(INFO)).sort() ?? [];
    if (warning !== undefined) throw new NoAnswer(`Prometheus warns that its answer may be wrong: ${said(warning)}`);
    if (answer?.isPartial) throw new NoAnswer('Prometheus says that its answer is partial');
    // Unlike parsing, this stops at the first fault, and makes no list of them all.
    if (answer?.status === 'success' && z.validate(schema, answer.data)) return schema.parse(answer.data);
    throw new NoAnswer("the reply is not one of Prometheus' API");
  }

  async #post(endpoint: string, form: Record<string, string>): Promise<HttpReply> {
    const { token, ca } = this.server;
    const url = new URL(this.server.url);
    url.pathname = `${url.pathname.replace(/(\/api\/v1(\/query(_range)?)?)?\/*$/, '')}/api/v1/${endpoint}`;
    const authorization = token && { authorization: `Bearer ${token}` };
    try {
      return await this.http({
        method: 'POST',
        url,
        headers: { 'content-type': 'application/x-www-form-urlencoded', ...authorization },
        body: new URLSearchParams(form).toString(),
        ca,
        withinMs: WITHIN_MS,
        mostBytes: ANSWER_LIMIT,
        signal: this.signal,
      });
    } catch (error) {
      throw error instanceof NoReply ? new NoAnswer(`Prometheus cannot be reached: ${error.message}`) : error;
    }
  }
}
