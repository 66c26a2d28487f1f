import { LRUCache } from 'lru-cache';
import { hasCode, type WatchEvent } from '../../kube/api.js';
import type { KindName } from '../../resources/kind.js';
import { keyOf, type Ref, type Stored } from '../../resources/meta.js';
import { isRoutine } from '../../system/errors.js';
import { codeOf, currentSpan, Span, within } from '../../system/tracing.js';

const OWN_WRITES_KEPT = 2048;

export interface Write {
  readonly kind: KindName;
  readonly ref: Ref;
  readonly method: string;
  readonly path: string;
  /** The member that it goes to. Absent for the hub. */
  readonly cluster: string | undefined;
}

/** A write of this replica's own, which its watch is about to report. */
interface OwnWrite {
  readonly span: Span;
  /** Unknown until the reply has come, and the watch is often faster. */
  version?: string;
}

const objectKeyOf = ({ plural }: KindName, { namespace = '', name }: Ref): string => `${plural} ${namespace} ${name}`;

function versionIn(reply: unknown): string {
  return (reply as Partial<Stored> | null | undefined)?.metadata?.resourceVersion ?? '';
}

/** Puts one connection's writes into traces, and starts traces from its watch events. */
export class RequestTracer {
  #ownWrites: LRUCache<string, OwnWrite> | undefined;

  /** A write that no actor makes, such as the renewal of a Lease, is in no trace. */
  write(write: Write, send: () => Promise<unknown>): Promise<unknown> {
    const cause = currentSpan();
    if (!cause?.author || cause.isQuiet) return send();
    const [path, query = ''] = write.path.split('?');
    const created = write.method === 'POST' && path?.endsWith(`/${write.kind.plural}`) && write.ref.name;
    const detail = `${created ? `${created} ` : ''}on ${write.cluster ?? 'the hub'}${query.includes('dryRun') ? ', dry run' : ''}`;
    const span = Span.begin(cause, { is: 'request', name: `${write.method} ${path ?? ''}`, detail }, cause.author);
    span.keep();
    const ownWrite: OwnWrite = { span };
    if (write.cluster === undefined) {
      (this.#ownWrites ??= new LRUCache({ max: OWN_WRITES_KEPT })).set(objectKeyOf(write.kind, write.ref), ownWrite);
    }
    return within(span, send).then(
      (reply) => {
        ownWrite.version = versionIn(reply);
        span.end();
        return reply;
      },
      (error: unknown) => {
        ownWrite.version = '';
        // An inventory is created before its namespace is known to exist. If a 404 matters, the work fails too.
        const isHarmless = isRoutine(error) || (['POST', 'DELETE'].includes(write.method) && hasCode(error, 404));
        span.end(isHarmless ? { detail: `${detail}, not done: ${codeOf(error)}` } : { failure: codeOf(error) });
        throw error;
      },
    );
  }

  /** Calls the listener with each event as the cause of what follows. The first listing is the work of whoever watches. */
  follow<T extends Stored>(
    { kind, cluster }: Pick<Write, 'kind' | 'cluster'>,
    listener: (event: WatchEvent<T>) => void,
  ): (event: WatchEvent<T>) => void {
    let starter = currentSpan();
    let isListing = false;
    return (event) => {
      if (event.is === 'listing' || event.is === 'listed') isListing = event.is === 'listing';
      if (event.is === 'listed') {
        const cause = starter;
        starter = undefined;
        within(cause, () => listener(event));
      } else if (isListing || !('object' in event)) listener(event);
      else within(this.#causeOf(kind, event, cluster), () => listener(event));
    };
  }

  #causeOf(kind: KindName, event: { readonly is: string; readonly object: Stored }, cluster: string | undefined): Span {
    const { metadata } = event.object;
    const detail = `${keyOf(metadata)} ${event.is === 'removed' ? 'deleted' : 'changed'}`;
    if (cluster !== undefined) return Span.event(kind.kind, `${detail} on ${cluster}`);
    const ownWrite = this.#ownWrites?.peek(objectKeyOf(kind, metadata));
    if (ownWrite && (ownWrite.version ?? metadata.resourceVersion) === metadata.resourceVersion) return ownWrite.span;
    return Span.event(kind.kind, detail, `${metadata.uid} ${metadata.resourceVersion}`);
  }
}
