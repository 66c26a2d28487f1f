import { messageOf } from '../../system/errors.js';
import type { RedisFlags } from '../inspect/flags.js';
import { remark } from '../output.js';

/** The replica that runs each actor, by address. Only Redis knows, and what the hub says is worth showing without it. */
export async function ownersOf(flags: RedisFlags): Promise<ReadonlyMap<string, string> | undefined> {
  if (flags.redis === undefined) return undefined;
  try {
    const { withBackplane } = await import('../inspect/backplane.js');
    const actors = await withBackplane(flags, (_, inspector) => inspector.actors());
    return new Map(actors.map(({ id, replica }) => [id, replica]));
  } catch (error) {
    remark(`Cannot say which replica runs what: ${messageOf(error)}`);
    return undefined;
  }
}
