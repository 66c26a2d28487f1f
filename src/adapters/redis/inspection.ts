import { z } from 'zod';
import type { Instruction } from '../../system/instruction.js';
import {
  type Backlog,
  type Inspection,
  type RosterSnapshot,
  type SessionId,
  STEP_BYTES_KEPT,
} from '../../system/ports.js';
import { packSteps, type Step, unpackSteps } from '../../system/steps.js';
import type { PromptConnection } from './connection.js';
import { LEAVE_NOTHING, type Queues } from './queues.js';
import { readSnapshot } from './replies.js';

/** Small enough that a page never keeps Redis, and so the heartbeats, waiting. */
const BATCHES_PER_PAGE = 100;

/** Keys: sessions, peers, locks. */
const SNAPSHOT = `
local time = redis.call('TIME')
local expired = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', time[1] * 1000 + math.floor(time[2] / 1000))
return { expired, redis.call('HGETALL', KEYS[2]), redis.call('HGETALL', KEYS[3]) }
`;

/**
 * Arguments: a batch, and the bytes to keep. Batches differ in size a hundredfold, so MAXLEN would bound nothing.
 * Each entry says how many bytes came before it, which needs no counter that could drift from the stream.
 */
const APPEND = `
local stream, batch, most = KEYS[1], ARGV[1], tonumber(ARGV[2])
local function offsetOf(entry) return tonumber(entry[2][2]) or 0 end
local last = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
local offset = last and offsetOf(last) + #(last[2][4] or '') or 0
redis.call('XADD', stream, '*', 'offset', string.format('%.0f', offset), 'batch', batch)
local length = redis.call('XLEN', stream)
while length > 1 and offset + #batch - offsetOf(redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]) > most do
  length = length - redis.call('XTRIM', stream, 'MAXLEN', length - 1)
end
`;

const stamped = z.object({ timestamp: z.number() });

export class RedisInspection implements Inspection {
  readonly #stream: string;

  constructor(
    private readonly connection: PromptConnection,
    private readonly queues: Queues,
    private readonly prefix: string,
  ) {
    this.#stream = `${prefix}:traces`;
  }

  async snapshot(): Promise<RosterSnapshot> {
    const keys = ['sessions', 'peers', 'locks'].map((name) => `${this.prefix}:${name}`);
    return readSnapshot(await this.connection.use((redis) => redis.eval(SNAPSHOT, keys.length, ...keys)));
  }

  backlog(session: SessionId): Promise<Backlog> {
    return this.queues.with('mail', session, async (queue) => {
      const [depth, firsts] = await Promise.all([
        queue.getJobCountByTypes('waiting', 'active'),
        queue.getJobs(['waiting', 'active'], 0, 0, true),
      ]);
      // A job that ends between the two reads behind `getJobs` leaves a hole.
      const times = firsts.flatMap((job) => stamped.safeParse(job).data?.timestamp ?? []);
      return { depth, oldestMs: times.length > 0 ? Math.max(0, Date.now() - Math.min(...times)) : undefined };
    });
  }

  async instruct(session: SessionId, instructions: readonly Instruction[]): Promise<void> {
    await this.queues.with('mail', session, (queue) => queue.add('instructions', instructions, LEAVE_NOTHING));
  }

  async record(steps: readonly Step[]): Promise<void> {
    await this.connection.use((redis) => redis.eval(APPEND, 1, this.#stream, packSteps(steps), STEP_BYTES_KEPT));
  }

  async steps(containing = ''): Promise<Step[]> {
    const found: Step[][] = [];
    for (let from = '-'; ;) {
      const page = await this.connection.use((redis) =>
        redis.xrange(this.#stream, from, '+', 'COUNT', BATCHES_PER_PAGE),
      );
      for (const [, [, , , batch = '']] of page) if (batch.includes(containing)) found.push(unpackSteps(batch));
      const last = page[BATCHES_PER_PAGE - 1];
      if (!last) return found.flat();
      from = `(${last[0]}`;
    }
  }
}
