import { Redis } from 'ioredis';
import { type ApiServer, kubeconfigFor, type Lab, type Running } from '../src/cli/dev/lab.js';
import { freePort } from '../src/cli/dev/processes.js';
import { type Chosen, FaultyProxy } from './proxy.js';

export const REPLICAS = 3;
const REDIS_RIGHTS = ['on', '>chaos', '~*', '&*', '+@all'];

const nameOf = (index: number): string => `replica-${index}`;
const portOf = ({ url }: ApiServer): number => Number(new URL(url).port);

interface Servers {
  readonly hub: ApiServer;
  readonly member: ApiServer;
}

interface Proxies {
  readonly redis: FaultyProxy;
  readonly member: FaultyProxy;
  /** One for each replica. */
  readonly hub: readonly FaultyProxy[];
}

/** The processes under test, with default settings. Every connection that a replica makes passes a proxy. */
export class Rig {
  readonly #replicas = new Map<number, Running>();
  #redis: Running | undefined;

  private constructor(
    private readonly lab: Lab,
    readonly servers: Servers,
    readonly proxies: Proxies,
    private redisPort: number,
  ) {}

  static async start(lab: Lab): Promise<Rig> {
    const [hub, member] = await Promise.all([lab.startApiServer('hub'), lab.startApiServer('member')]);
    const redisPort = await freePort();
    const proxies = {
      redis: await FaultyProxy.to(redisPort),
      member: await FaultyProxy.to(portOf(member)),
      hub: await Promise.all(indexes().map(() => FaultyProxy.to(portOf(hub)))),
    };
    const rig = new Rig(lab, { hub, member }, proxies, redisPort);
    await rig.startRedis();
    for (const index of indexes()) await rig.startReplica(index);
    await rig.ready();
    return rig;
  }

  get memberKubeconfig(): string {
    return this.#kubeconfig(this.servers.member, this.proxies.member);
  }

  replica(index: number): Running {
    return this.#replicas.get(index) ?? missing(index);
  }

  hubProxy(index: number): FaultyProxy {
    return this.proxies.hub[index] ?? missing(index);
  }

  /** The replicas share one Redis address, so the proxy tells them apart by their user. */
  redisConnectionsOf(index: number): Chosen {
    return (greeting) => greeting.includes(nameOf(index));
  }

  async startReplica(index: number): Promise<void> {
    const name = nameOf(index);
    const file = this.lab.write(`${name}.kubeconfig`, this.#kubeconfig(this.servers.hub, this.hubProxy(index)));
    const url = `redis://${name}:chaos@127.0.0.1:${this.proxies.redis.port}`;
    this.#replicas.set(index, await this.lab.startReplica(name, { file }, ['--redis', url]));
  }

  async startRedis(): Promise<void> {
    this.#redis = await this.#redisFor(indexes(), this.redisPort);
  }

  /**
   * Makes the address lead to a new server, and leaves the old one running with its connections. The new one admits only
   * this replica until `admitAll`, which keeps the others from following it. Resolves with the old one.
   */
  async moveRedis(index: number): Promise<Running | undefined> {
    const [old, port] = [this.#redis, await freePort()];
    this.#redis = await this.#redisFor([index], port);
    this.redisPort = port;
    this.proxies.redis.redirect(port);
    return old;
  }

  async admitAll(): Promise<void> {
    for (const index of indexes()) await this.#tellRedis('ACL', 'SETUSER', nameOf(index), ...REDIS_RIGHTS);
  }

  async killRedis(): Promise<void> {
    await this.#redis?.child.stop();
  }

  flushRedis(): Promise<void> {
    return this.#tellRedis('FLUSHALL');
  }

  /** Rejects at once if a replica has ended. */
  async ready(): Promise<void> {
    await Promise.all(indexes().map((index) => this.lab.ready(this.replica(index))));
  }

  /** What the replica's `/readyz` says. */
  async readiness(index: number): Promise<string> {
    return (await fetch(`${this.replica(index).url}/readyz`, { signal: AbortSignal.timeout(10_000) })).text();
  }

  /** How many actors of the kind each replica says that it runs. */
  actors(kind: string): Promise<number[]> {
    const gauge = new RegExp(`^troupe_actors\\{kind="${kind}"\\} (\\d+)$`, 'm');
    return Promise.all(
      indexes().map(async (index) => {
        const reply = await fetch(`${this.replica(index).url}/metrics`, { signal: AbortSignal.timeout(10_000) });
        return Number(gauge.exec(await reply.text())?.[1]);
      }),
    );
  }

  close(): void {
    for (const proxy of [this.proxies.redis, this.proxies.member, ...this.proxies.hub]) proxy.close();
  }

  #redisFor(admitted: readonly number[], port: number): Promise<Running> {
    return this.lab.startRedis(
      port,
      admitted.flatMap((index) => ['--user', nameOf(index), ...REDIS_RIGHTS]),
    );
  }

  async #tellRedis(command: string, ...args: string[]): Promise<void> {
    const redis = new Redis({ host: '127.0.0.1', port: this.redisPort });
    await redis.call(command, args).finally(() => redis.disconnect());
  }

  #kubeconfig(server: ApiServer, { port }: FaultyProxy): string {
    return kubeconfigFor({ ...server, url: `https://127.0.0.1:${port}` }, { token: this.lab.adminToken });
  }
}

function indexes(): number[] {
  return Array.from({ length: REPLICAS }, (_, index) => index);
}

function missing(index: number): never {
  throw new RangeError(`there is no ${nameOf(index)}`);
}
