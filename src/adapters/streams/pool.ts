import http from 'node:http';
import type { Duplex } from 'node:stream';
import type { Dial } from '../../kube/relay.js';

export const KEEP_ALIVE = { keepAlive: true, maxFreeSockets: 16, timeout: 30_000 } satisfies http.AgentOptions;

/** Kept-alive HTTP/1.1 connections that come from somewhere other than the network: a tunnel, or another replica. */
export class Pool extends http.Agent {
  #spare: Duplex | undefined;
  #closed = false;

  constructor(private readonly dial: Dial) {
    super(KEEP_ALIVE);
  }

  /** Whether a request would leave at once. */
  get hasIdle(): boolean {
    return [this.#spare, ...Object.values(this.freeSockets).flat()].some((socket) => socket && !socket.destroyed);
  }

  /** Opens the connection for the next request ahead of it. */
  async prepare(): Promise<void> {
    const socket = await this.#open();
    this.#spare?.destroy();
    this.#spare = socket;
  }

  override createConnection(_: unknown, done?: (error: Error | null, socket: Duplex) => void): Duplex | undefined {
    const spare = this.#spare;
    this.#spare = undefined;
    if (spare && !spare.destroyed) return spare;
    this.#open().then(
      (socket) => done?.(null, socket),
      (error: unknown) => done?.(error as Error, undefined as never),
    );
    return undefined;
  }

  override destroy(): void {
    this.#closed = true;
    this.#spare?.destroy();
    super.destroy();
  }

  async #open(): Promise<Duplex> {
    const socket = await this.dial();
    if (!this.#closed) return socket;
    socket.destroy();
    throw new Error('the connection is closed');
  }
}
