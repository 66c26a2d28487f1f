import type { ClusterComponent, Member } from '../../actors/cluster/component.js';
import { ApiError } from '../../kube/api.js';
import type { RawReply, RawRequest } from '../../kube/relay.js';
import { messageOf } from '../../system/errors.js';
import { childOf, onAbort } from '../../system/signals.js';

/** Requests and streams that may be open to one cluster. With the buffers of each, this bounds the memory for it. */
export const OPEN_LIMITS = { perUser: 500, perCluster: 1500 };

interface Open {
  readonly user: string;
  readonly member: Member;
}

/** The proxy's end of one cluster, on the replica that runs it. */
export class ServedCluster implements ClusterComponent {
  readonly #open = new Set<Open>();
  #member: Member | undefined;

  /** It is in `served` for as long as it has a connection. */
  constructor(
    private readonly name: string,
    private readonly served: Map<string, ServedCluster>,
  ) {}

  added(member: Member): void {
    this.#member = member;
    this.served.set(this.name, this);
  }

  updated(member: Member): void {
    this.#member = member;
  }

  deleted(): void {
    this.#member = undefined;
    if (this.served.get(this.name) === this) this.served.delete(this.name);
  }

  synced(): boolean {
    return [...this.#open].every(({ member }) => member === this.#member);
  }

  async relay(request: RawRequest): Promise<RawReply> {
    const open = this.#admit(request);
    const ending = childOf(open.member.signal);
    onAbort(request.signal, () => ending.abort(request.signal.reason));
    onAbort(ending.signal, () => this.#open.delete(open));
    try {
      return await open.member.relay({ ...request, signal: ending.signal });
    } catch (error) {
      if (error instanceof ApiError) throw error;
      const cause = open.member.signal.aborted ? 'its connection is being replaced' : messageOf(error);
      throw new ApiError(503, `the cluster ${this.name} cannot be reached: ${cause}`);
    }
  }

  #admit({ headers }: RawRequest): Open {
    const [user, member] = [headers['impersonate-user']?.[0], this.#member];
    if (!user?.startsWith('hub:')) throw new ApiError(403, "nothing is passed on under Troupe's own name");
    if (!member) throw new ApiError(503, `the cluster ${this.name} is moving to another replica`, 1000);
    const { perUser, perCluster } = OPEN_LIMITS;
    if (this.#open.size >= perCluster) {
      throw new ApiError(429, `${perCluster} requests to the cluster ${this.name} are open already`, 1000);
    }
    if (this.#open.size >= perUser && [...this.#open].filter((each) => each.user === user).length >= perUser) {
      throw new ApiError(429, `you have ${perUser} requests to the cluster ${this.name} open already`, 1000);
    }
    const open = { user, member };
    this.#open.add(open);
    return open;
  }
}
