import { Redis } from 'ioredis';
import type { Address } from '../../system/address.js';
import type { Peer, Registry, Renewal, RosterSnapshot, SessionId } from '../../system/ports.js';
import { type PromptConnection, waitingOptions } from './connection.js';
import { unfitness } from './fitness.js';
import { readAcquisition, readRenewal, readSnapshot } from './replies.js';
import { ACQUIRE, KEY_NAMES, LEAVE, RELEASE, RENEW, SNAPSHOT } from './scripts.js';
import { type RedisSettings, serverName } from './settings.js';

const FITNESS_CHECK_MS = 5000;
const REPLICATION_MS = 500;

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
    // Hints are optional, and the main connection already reports what is wrong with the server.
    this.#subscriber = new Redis({ ...waitingOptions(settings), autoResubscribe: false }).on('error', () => undefined);
    connection.follower.track(this.#subscriber);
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
    return readAcquisition(await this.#run(ACQUIRE, session, addresses));
  }

  async release(session: SessionId, epochs: ReadonlyMap<Address, number>): Promise<void> {
    await this.#run(RELEASE, session, [...epochs].flat().map(String));
  }

  async leave(session: SessionId): Promise<void> {
    await this.#run(LEAVE, session, []);
  }

  async snapshot(): Promise<RosterSnapshot> {
    return readSnapshot(await this.#run(SNAPSHOT, '', []));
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
    const wasFit = this.#fitUntil > 0;
    const fit = this.#assertFit();
    // A routine check shares the renewal's round trip, which takes a busy replica a whole turn of its event loop.
    if (!wasFit) await fit;
    const [reply] = await Promise.all([
      this.#run(RENEW, peer.session, [mode, JSON.stringify(peer), knownVersion]),
      fit,
    ]);
    const renewal = readRenewal(reply, (runId) => serverName(this.settings, runId));
    if (renewal.is === 'void') return renewal;
    // A master that is cut off accepts writes for min-replicas-max-lag, which is longer than a session lasts.
    if (this.#viaSentinel && (await this.connection.use((redis) => redis.wait(1, REPLICATION_MS))) === 0) {
      throw new Error('Redis: no replica of the master confirmed the renewal');
    }
    return renewal;
  }

  async #assertFit(): Promise<void> {
    if (performance.now() < this.#fitUntil) return;
    this.#fitUntil = 0;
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
