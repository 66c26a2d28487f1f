import { Redis } from 'ioredis';
import { z } from 'zod';
import { type Address, isAddress } from '../../system/address.js';
import type { Lock, Peer, Registry, Renewal, SessionId } from '../../system/ports.js';
import { patientOptions, type PromptConnection } from './connection.js';
import { unfitness } from './fitness.js';
import { ACQUIRE, KEY_NAMES, LEAVE, RELEASE, RENEW } from './scripts.js';
import type { RedisSettings } from './settings.js';

const FITNESS_CHECK_MS = 5000;
const REPLICATION_MS = 500;

const strings = z.array(z.string());
const renewalReply = z.tuple([z.number(), z.string(), strings.optional(), strings.optional()]).nullable();
const peerSchema = z.object({ session: z.string(), replica: z.string(), kinds: strings, able: z.boolean() });

function locksIn(pairs: readonly string[]): Map<Address, Lock> {
  const locks = new Map<Address, Lock>();
  for (let i = 0; i < pairs.length; i += 2) {
    const [address, [session = '', epoch] = []] = [pairs[i], pairs[i + 1]?.split(' ')];
    if (isAddress(address)) locks.set(address, { session, epoch: Number(epoch) });
  }
  return locks;
}

export class RedisRegistry implements Registry {
  readonly #subscriber: Redis;
  readonly #channel: string;
  readonly #viaSentinel: boolean;
  #fitUntil = 0;

  constructor(
    private readonly connection: PromptConnection,
    private readonly settings: RedisSettings,
    readonly lifetimeMs: number,
  ) {
    this.#viaSentinel = settings.options.sentinels !== undefined;
    this.#channel = `${settings.prefix}:changes`;
    // Hints are optional, and the prompt connection already reports what is wrong with the server.
    this.#subscriber = new Redis({ ...patientOptions(settings), autoResubscribe: false }).on('error', () => undefined);
    this.#subscriber.on('ready', () => void this.#subscriber.subscribe(this.#channel).catch(() => undefined));
  }

  join(peer: Peer): Promise<Renewal> {
    this.#fitUntil = 0;
    return this.#renew('join', peer, '');
  }

  renew(peer: Peer, knownVersion: string): Promise<Renewal> {
    return this.#renew('renew', peer, knownVersion);
  }

  async acquire(session: SessionId, addresses: readonly Address[]): Promise<ReadonlyMap<Address, number>> {
    const [epoch, ...taken] = strings.parse(await this.#run(ACQUIRE, session, addresses));
    return new Map(taken.filter(isAddress).map((address) => [address, Number(epoch)]));
  }

  async release(session: SessionId, epochs: ReadonlyMap<Address, number>): Promise<void> {
    await this.#run(RELEASE, session, [...epochs].flat().map(String));
  }

  async leave(session: SessionId): Promise<void> {
    await this.#run(LEAVE, session, []);
  }

  onChange(listener: () => void): void {
    this.#subscriber.on('message', listener);
  }

  async isAlive(session: SessionId): Promise<boolean> {
    return (await this.connection.use((redis) => redis.zscore(`${this.settings.prefix}:sessions`, session))) !== null;
  }

  async unfitness(): Promise<string | undefined> {
    const problem = unfitness(await this.connection.use((redis) => redis.info()), this.#viaSentinel);
    return problem && `Redis is refused: ${problem}`;
  }

  close(): void {
    this.#subscriber.disconnect();
  }

  async #renew(mode: 'join' | 'renew', peer: Peer, knownVersion: string): Promise<Renewal> {
    await this.#assertFit();
    const reply = renewalReply.parse(await this.#run(RENEW, peer.session, [mode, JSON.stringify(peer), knownVersion]));
    if (!reply) return { is: 'void' };
    // A master that is cut off accepts writes for min-replicas-max-lag, which is longer than a session lasts.
    if (this.#viaSentinel && (await this.connection.use((redis) => redis.wait(1, REPLICATION_MS))) === 0) {
      throw new Error('Redis: no replica of the master confirmed the renewal');
    }
    const [opensInMs, version, peers, locks] = reply;
    if (!peers || !locks) return { is: 'held', opensInMs };
    const roster = { version, peers: peers.map((json) => peerSchema.parse(JSON.parse(json))), locks: locksIn(locks) };
    return { is: 'held', opensInMs, roster };
  }

  async #assertFit(): Promise<void> {
    if (performance.now() < this.#fitUntil) return;
    const problem = await this.unfitness();
    if (problem) throw new Error(problem);
    this.#fitUntil = performance.now() + FITNESS_CHECK_MS;
  }

  #run(script: string, session: SessionId, rest: readonly string[]): Promise<unknown> {
    const keys = KEY_NAMES.map((name) => `${this.settings.prefix}:${name}`);
    const args = [...keys, this.#channel, String(this.lifetimeMs), session, ...rest];
    return this.connection.use((redis) => redis.call('EVAL', [script, keys.length, ...args]));
  }
}
