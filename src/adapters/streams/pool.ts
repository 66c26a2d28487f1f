import http from 'node:http';
import type { Duplex } from 'node:stream';
import type { Dial } from '../../kube/relay.js';

const KEEP_ALIVE = { keepAlive: true, maxFreeSockets: 16, timeout: 30_000 } satisfies http.AgentOptions;

/** Kept-alive HTTP/1.1 connections from `dial`, which takes care of TLS, proxies and tunnels. */
export class Pool extends http.Agent {
  #spare: Duplex | undefined;
  #spareTimer: NodeJS.Timeout | undefined;
  #closed = false;

  /** `protocol` is that of the URLs that it is used with. */
  constructor(
    private readonly dial: Dial,
    protocol = 'http:',
  ) {
    super(KEEP_ALIVE);
    Object.assign(this, { protocol, defaultPort: protocol === 'https:' ? 443 : 80 });
  }

  get #idle(): (Duplex | undefined)[] {
    return [this.#spare, ...Object.values(this.freeSockets).flat()];
  }

  /** Whether a request would leave at once. */
  get hasIdle(): boolean {
    return this.#idle.some((socket) => socket && !socket.destroyed);
  }

  /** Opens the connection for the next request ahead of it. */
  async prepare(): Promise<void> {
    this.hold(await this.#open());
  }

  /** Keeps a new connection for the next request, as long as any other that is idle. */
  hold(socket: Duplex): void {
    this.#takeSpare()?.destroy();
    this.#spare = socket;
    this.#spareTimer = setTimeout(() => socket.destroy(), KEEP_ALIVE.timeout).unref();
  }

  dropIdle(): void {
    for (const socket of this.#idle) socket?.destroy();
  }

  override createConnection(_: unknown, done?: (error: Error | null, socket: Duplex) => void): Duplex | undefined {
    const spare = this.#takeSpare();
    if (spare && !spare.destroyed) return spare;
    this.#open().then(
      (socket) => done?.(null, socket),
      (error: unknown) => done?.(error as Error, undefined as never),
    );
    return undefined;
  }

  override destroy(): void {
    this.#closed = true;
    this.#takeSpare()?.destroy();
    super.destroy();
  }

  #takeSpare(): Duplex | undefined {
    const spare = this.#spare;
    this.#spare = undefined;
    clearTimeout(this.#spareTimer);
    return spare;
  }

  async #open(): Promise<Duplex> {
    const socket = await this.dial();
    if (!this.#closed) return socket;
    socket.destroy();
    throw new Error('the connection is closed');
  }
}
