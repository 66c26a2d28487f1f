import { ApiError, hasCause, hasCode, type WatchEvent } from '../../kube/api.js';
import { type Kind, resourceNameOf } from '../../resources/kind.js';
import { type Stored, storedObject } from '../../resources/meta.js';
import { type Backoff, backoffMs } from '../../system/backoff.js';
import { pause } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { childOf } from '../../system/signals.js';
import { type Channel, pingIntervalMs } from './channel.js';
import { queryPath } from './paths.js';
import { acceptFor, check, eachListed, type Listing } from './reading.js';
import { linesOf, watchEventIn } from './replies.js';

const RECONNECT: Backoff = { firstMs: 200, longestMs: 10_000 };
/** A stream that ends sooner counts as a failure, so that a server which hangs up at once is not hammered. */
const HEALTHY_STREAM_MS = 2000;
/** Up to twice this, as the API server would choose by itself. */
const WATCH_SECONDS = 1800;
/** Without pings, only a watch that fails to end on time shows that its connection is dead. */
const UNPINGED_WATCH_SECONDS = 20;

/** The server no longer has our position, or has never reached it because its etcd was restored. */
function needsRelist(error: unknown): boolean {
  return hasCode(error, 410) || hasCause(error, 'ResourceVersionTooLarge');
}

/** A paged list followed by a watch, kept going until its scope ends. */
export class Watch<T extends Stored> {
  #position: string | undefined;
  #hasListed = false;
  /** When the present stream began. Time spent listing or connecting says nothing of its health. */
  #connectedAt: number | undefined;

  constructor(
    private readonly listing: Listing & { readonly kind: Kind<T> },
    private readonly emit: (event: WatchEvent<T>) => void,
  ) {}

  async run(): Promise<void> {
    const { signal } = this.listing.scope;
    for (let failures = 0; !signal.aborted;) {
      const leastWaitMs = await this.#follow().then(
        () => 0,
        (error: unknown) => this.#recover(error),
      );
      failures = performance.now() - (this.#connectedAt ?? Infinity) < HEALTHY_STREAM_MS ? failures + 1 : 0;
      await pause(leastWaitMs + backoffMs(RECONNECT, failures), signal);
    }
  }

  #recover(error: unknown): number {
    if (this.listing.scope.signal.aborted) return 0;
    if (needsRelist(error)) this.#position = undefined;
    else if (!hasCode(error, 404)) this.emit({ is: 'failed', problem: messageOf(error) });
    else {
      const { kind } = this.listing;
      this.emit({
        is: 'failed',
        problem: `${resourceNameOf(kind)} is not served at ${kind.version}`,
        isUnserved: true,
      });
    }
    return error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
  }

  async #list(): Promise<void> {
    // A later listing must not go back in time.
    const mayLag = Boolean(this.listing.query.mayLag) && !this.#hasListed;
    this.emit({ is: 'listing' });
    const version = await eachListed(this.listing, (raw) => this.emit(check(this.listing.kind, raw)), mayLag);
    this.#hasListed = true;
    this.#position = version;
    this.emit({ is: 'listed', version });
  }

  async #follow(): Promise<void> {
    this.#connectedAt = undefined;
    if (this.#position === undefined) await this.#list();
    const { requester, scope, kind, query } = this.listing;
    const attempt = childOf(scope.signal);
    const { limits } = requester;
    // Opening a quiet watch again is a routine check like a ping, and is spaced out as much in a large fleet.
    let silenceMs = (limits.watchSilenceMs * pingIntervalMs(limits)) / limits.pingEveryMs;
    let isOpen = false;
    let timer: NodeJS.Timeout | undefined;
    const expectData = (withinMs = silenceMs): void => {
      clearTimeout(timer);
      timer = setTimeout(() => attempt.abort(new Error('the server does not answer')), withinMs);
    };
    const path = ({ pings }: Channel): string => {
      const seconds = pings ? Math.round(WATCH_SECONDS * (1 + Math.random())) : UNPINGED_WATCH_SECONDS;
      silenceMs = Math.min(silenceMs, (seconds + 5) * 1000);
      const timeoutSeconds = String(seconds);
      return queryPath(kind, query, {
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: this.#position,
        timeoutSeconds,
      });
    };
    const onDrained = (): void => attempt.abort();
    try {
      expectData(Math.min(silenceMs, limits.requestMs));
      const call = { method: 'GET', path, accept: acceptFor(kind, 'object'), onDrained } as const;
      const body = await requester.stream(call, attempt.signal, scope.as);
      expectData();
      isOpen = true;
      this.#connectedAt = performance.now();
      this.emit({ is: 'connected' });
      for await (const line of linesOf(body, expectData)) if (!attempt.signal.aborted) this.#read(line);
    } catch (error) {
      if (!attempt.signal.aborted) throw error;
      // A kind that never changes may get no bookmarks, so silence is a failure only if the next stream cannot begin.
      if (!isOpen) throw attempt.signal.reason;
    } finally {
      clearTimeout(timer);
      attempt.abort();
    }
  }

  #read(line: string): void {
    const { type, object } = watchEventIn(line, this.listing.requester.limits.reply);
    if (type === 'DELETED') this.emit({ is: 'removed', object: storedObject.parse(object) });
    else if (type !== 'BOOKMARK') this.emit(check(this.listing.kind, object));
    this.#position = object.metadata.resourceVersion;
  }
}
