import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort } from '../src/cli/dev/processes.js';

const LOOPBACK = '127.0.0.1';

/** Picks connections by the first bytes that the client sent. Redis clients begin with their user name. */
export type Chosen = (greeting: string) => boolean;
const everyone: Chosen = () => true;

interface Link {
  readonly ends: readonly [client: Socket, server: Socket];
  greeting: string;
}

/** A loopback TCP proxy whose connections can be cut, or left open and silent. */
export class FaultyProxy {
  readonly #links = new Set<Link>();
  readonly #server = createServer({ noDelay: true }, (client) => this.#join(client));
  #isStalled: Chosen | undefined;

  private constructor(
    readonly port: number,
    private target: number,
  ) {}

  static async to(target: number): Promise<FaultyProxy> {
    const proxy = new FaultyProxy(await freePort(), target);
    await once(proxy.#server.listen(proxy.port, LOOPBACK), 'listening');
    return proxy;
  }

  /** Sends new connections to another port. Those that are open stay where they are. */
  redirect(target: number): void {
    this.target = target;
  }

  /** Closes the connections that are open now. */
  cut(isChosen = everyone): void {
    for (const { ends, greeting } of this.#links) if (isChosen(greeting)) for (const end of ends) end.destroy();
  }

  /** Holds back all data, of new connections too, until `resume` delivers it late. */
  stall(isChosen = everyone): void {
    this.#isStalled = isChosen;
    for (const { ends, greeting } of this.#links) if (isChosen(greeting)) for (const end of ends) end.pause();
  }

  resume(): void {
    this.#isStalled = undefined;
    for (const { ends } of this.#links) for (const end of ends) end.resume();
  }

  /** Leaves the connections that are open now silent for good, as a firewall that has forgotten them does. */
  forget(): void {
    for (const { ends } of this.#links) for (const end of ends) end.removeAllListeners('data');
  }

  close(): void {
    this.#server.close();
    this.cut();
  }

  #join(client: Socket): void {
    const server = connect({ host: LOOPBACK, port: this.target, noDelay: true });
    const link: Link = { ends: [client, server], greeting: '' };
    this.#links.add(link);
    const forward = (from: Socket, to: Socket): void => {
      from.on('data', (chunk: Buffer) => {
        link.greeting ||= chunk.toString('latin1');
        if (this.#isStalled?.(link.greeting)) from.pause().unshift(chunk);
        else to.write(chunk);
      });
      from.on('error', () => to.destroy());
      from.on('close', () => {
        this.#links.delete(link);
        to.resume().end();
      });
    };
    forward(client, server);
    forward(server, client);
  }
}
