import type { Logger } from 'pino';
import { shortened } from '../resources/conditions.js';
import { Events } from '../resources/core.js';
import { sha256 } from '../resources/hash.js';
import { apiVersionOf, type KindName } from '../resources/kind.js';
import { keyOf, type Stored, timestampOf } from '../resources/meta.js';
import { messageOf } from '../system/errors.js';
import { ignoring, type KubeApi } from './api.js';

const REMEMBERED = 256;

export interface Warning {
  readonly kind: KindName;
  readonly object: Stored;
  readonly reason: string;
  readonly message: string;
  /** What makes it the same warning, if the message may change meanwhile. */
  readonly key?: string | undefined;
}

/** Tells users what is wrong, through an Event and the log. The same warning is given once, even across restarts. */
export class Warnings {
  readonly #given = new Set<string>();

  constructor(
    private readonly api: KubeApi,
    private readonly log: Logger,
  ) {}

  /** Never rejects: a warning that cannot be stored must not stop the work that it is about. */
  async give({ kind, object: { metadata }, reason, message, key = message }: Warning): Promise<void> {
    const id = sha256(`${metadata.uid} ${reason} ${key}`).slice(0, 16);
    if (this.#given.has(id)) return;
    if (this.#given.size >= REMEMBERED) this.#given.clear();
    this.#given.add(id);
    this.log.warn({ kind: kind.kind, object: keyOf(metadata), reason, cause: message }, 'an object needs attention');

    const { name, namespace, uid } = metadata;
    // kubectl looks in `default` for the Events of objects without a namespace.
    const ref = { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${id}`, namespace: namespace ?? 'default' };
    const now = timestampOf(new Date());
    try {
      if (await this.api.get(Events, ref)) return;
      const event = {
        metadata: ref,
        involvedObject: { apiVersion: apiVersionOf(kind), kind: kind.kind, name, namespace, uid },
        type: 'Warning',
        reason,
        message: shortened(message),
        source: { component: 'troupe' },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      };
      await this.api.create(Events, event).catch(ignoring(409));
    } catch (error) {
      this.#given.delete(id);
      this.log.debug({ cause: messageOf(error) }, 'could not store an Event');
    }
  }
}
