import { STEP_BYTES_KEPT, type TraceStore } from '../../system/ports.js';
import { packSteps, type Step, unpackSteps } from '../../system/steps.js';
import type { PromptConnection } from './connection.js';

/** Small enough that a page never keeps Redis, and so the heartbeats, waiting. */
const BATCHES_PER_PAGE = 100;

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

export class RedisTraceStore implements TraceStore {
  constructor(
    private readonly connection: PromptConnection,
    private readonly stream: string,
  ) {}

  async record(steps: readonly Step[]): Promise<void> {
    await this.connection.use((redis) => redis.eval(APPEND, 1, this.stream, packSteps(steps), STEP_BYTES_KEPT));
  }

  async steps(containing = ''): Promise<Step[]> {
    const found: Step[][] = [];
    for (let from = '-'; ;) {
      const page = await this.connection.use((redis) =>
        redis.xrange(this.stream, from, '+', 'COUNT', BATCHES_PER_PAGE),
      );
      for (const [, [, , , batch = '']] of page) if (batch.includes(containing)) found.push(unpackSteps(batch));
      const last = page[BATCHES_PER_PAGE - 1];
      if (!last) return found.flat();
      from = `(${last[0]}`;
    }
  }
}
