import { Client } from '../adapters/kubernetes/client.js';
import type { Profile } from '../adapters/kubernetes/kubeconfig.js';
import { linesOf, ReplyTooLarge } from '../adapters/kubernetes/replies.js';
import { type Call as HubCall, DEFAULT_LIMITS, Requester } from '../adapters/kubernetes/requester.js';
import { ApiError, type KubeApi, type Scope } from '../kube/api.js';
import { MIB, type SizeLimits } from '../resources/size.js';
import { messageOf } from '../system/errors.js';
import type { Caller } from './contract.js';
import { HttpError } from './errors.js';

const CONCURRENCY = 64;
/** Of one object or one batch of a list. Any object that etcd's usual 1.5 MiB can hold fits. */
const REPLY: SizeLimits = { bytes: 8 * MIB, values: 800_000 };

function unreachable(error: unknown): never {
  if (error instanceof ApiError || error instanceof HttpError) throw error;
  if (error instanceof ReplyTooLarge) throw new HttpError('BadGateway', `the hub: ${error.message}`, { cause: error });
  throw new HttpError('Unavailable', `the hub cannot be reached: ${messageOf(error)}`, { cause: error });
}

/** The API's own connection to the hub, so that no client can keep an actor waiting. */
export class HubAccess {
  /** With Troupe's own rights: for reviews and tokens, never for what a caller asks to see. */
  readonly own: KubeApi;
  readonly #requester: Requester;
  readonly #scope: Scope;

  constructor(profile: Profile, signal: AbortSignal, observeOnly: boolean) {
    this.#requester = new Requester(profile, { ...DEFAULT_LIMITS, concurrency: CONCURRENCY });
    // These writes are a user's and not an actor's, so they need no lock.
    const assertEntitled = (): void => {
      if (observeOnly) throw new HttpError('PermissionDenied', 'this replica only observes, and changes nothing');
    };
    this.#scope = { signal, assertEntitled };
    this.own = new Client(this.#requester, this.#scope);
  }

  as(caller: Caller): KubeApi {
    return this.own.within(this.#scopeOf(caller));
  }

  /** A request as the caller, for what `KubeApi` has no method for. */
  send(caller: Caller, call: HubCall): Promise<unknown> {
    return this.#requester.json({ ...call, reply: REPLY }, this.#scopeOf(caller)).catch(unreachable);
  }

  /** The lines of one watch as the caller. */
  async watch(caller: Caller, path: string): Promise<AsyncIterable<string>> {
    return linesOf(await this.#requester.stream({ method: 'GET', path }, caller.signal, caller).catch(unreachable));
  }

  close(): void {
    this.#requester.close();
  }

  #scopeOf(caller: Caller): Scope {
    return { ...this.#scope, signal: caller.signal, as: caller };
  }
}
