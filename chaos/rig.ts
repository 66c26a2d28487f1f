import { Redis } from 'ioredis';
import { type ApiServer, kubeconfigFor, type Lab, type Running } from '../src/cli/dev/lab.js';
import { freePort } from '../src/cli/dev/processes.js';
import { type Chosen, FaultyProxy } from './proxy.js';

export const REPLICAS = 3;

const nameOf = (seat: number): string => `replica-${seat}`;
const portOf = ({ url }: ApiServer): number => Number(new URL(url).port);

interface Servers {
  readonly hub: ApiServer;
  readonly member: ApiServer;
  readonly redisPort: number;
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
  ) {}

  static async start(lab: Lab): Promise<Rig> {
    const [hub, member] = await Promise.all([lab.startApiServer('hub'), lab.startApiServer('member')]);
    const redisPort = await freePort();
    const proxies = {
      redis: await FaultyProxy.to(redisPort),
      member: await FaultyProxy.to(portOf(member)),
      hub: await Promise.all(seats().map(() => FaultyProxy.to(portOf(hub)))),
    };
    const rig = new Rig(lab, { hub, member, redisPort }, proxies);
    await rig.startRedis();
    for (const seat of seats()) await rig.startReplica(seat);
    await rig.ready();
    return rig;
  }

  get memberKubeconfig(): string {
    return this.#kubeconfig(this.servers.member, this.proxies.member);
  }

  replica(seat: number): Running {
    return this.#replicas.get(seat) ?? missing(seat);
  }

  hubProxy(seat: number): FaultyProxy {
    return this.proxies.hub[seat] ?? missing(seat);
  }

  /** Replicas of one deployment must name the same Redis address, so the proxy tells them apart by their user. */
  redisConnectionsOf(seat: number): Chosen {
    return (greeting) => greeting.includes(nameOf(seat));
  }

  async startReplica(seat: number): Promise<void> {
    const name = nameOf(seat);
    const file = this.lab.write(`${name}.kubeconfig`, this.#kubeconfig(this.servers.hub, this.hubProxy(seat)));
    const url = `redis://${name}:chaos@127.0.0.1:${this.proxies.redis.port}`;
    this.#replicas.set(seat, await this.lab.startReplica(name, { file }, ['--redis', url]));
  }

  async startRedis(): Promise<void> {
    const users = seats().flatMap((seat) => ['--user', nameOf(seat), 'on', '>chaos', '~*', '&*', '+@all']);
    this.#redis = await this.lab.startRedis(this.servers.redisPort, users);
  }

  async killRedis(): Promise<void> {
    await this.#redis?.child.stop();
  }

  async flushRedis(): Promise<void> {
    const redis = new Redis({ host: '127.0.0.1', port: this.servers.redisPort });
    await redis.flushall().finally(() => redis.disconnect());
  }

  /** Rejects at once if a replica has ended. */
  async ready(): Promise<void> {
    await Promise.all(seats().map((seat) => this.lab.ready(this.replica(seat))));
  }

  /** How many actors of the kind each replica says that it runs. */
  actors(kind: string): Promise<number[]> {
    const gauge = new RegExp(`^troupe_actors\\{kind="${kind}"\\} (\\d+)$`, 'm');
    return Promise.all(
      seats().map(async (seat) => {
        const reply = await fetch(`${this.replica(seat).url}/metrics`, { signal: AbortSignal.timeout(10_000) });
        return Number(gauge.exec(await reply.text())?.[1]);
      }),
    );
  }

  close(): void {
    for (const proxy of [this.proxies.redis, this.proxies.member, ...this.proxies.hub]) proxy.close();
  }

  #kubeconfig(server: ApiServer, { port }: FaultyProxy): string {
    return kubeconfigFor({ ...server, url: `https://127.0.0.1:${port}` }, { token: this.lab.adminToken });
  }
}

function seats(): number[] {
  return Array.from({ length: REPLICAS }, (_, seat) => seat);
}

function missing(seat: number): never {
  throw new RangeError(`there is no ${nameOf(seat)}`);
}
