import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { hasCode, type KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import { Secrets } from '../../resources/core.js';
import { OWN_LABELS } from '../../resources/marks.js';
import { backoffMs } from '../../system/backoff.js';
import { pause } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';

const PEER_KEY_SECRET = 'troupe-peer-key';
const KEY_BYTES = 32;
const RETRY = { firstMs: 200, longestMs: 30_000 };

/** What the parts that forward requests between replicas need from the server. */
export interface ReplicaContext {
  readonly hub: KubeApi;
  readonly namespace: string;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/**
 * Follows the key by which replicas know each other. It is on the hub, so Redis cannot give it away. Whichever replica
 * finds it missing makes it, so deleting the Secret rotates it.
 */
export function followPeerKey({ hub, namespace, log, signal }: ReplicaContext, onKey: (key: Buffer) => void): void {
  const ref = { namespace, name: PEER_KEY_SECRET };
  // Only one creation can succeed, and nothing is ever overwritten, so this needs no lock.
  const api = hub.within({ signal, assertEntitled: () => undefined });
  const query = { namespace, fieldSelector: `metadata.name=${PEER_KEY_SECRET}` };
  let isCreating = false;

  const create = async (): Promise<void> => {
    isCreating = true;
    for (let tries = 1; !signal.aborted && !cache.get(ref); tries++) {
      const data = { 'key.v1': randomBytes(KEY_BYTES).toString('base64') };
      await api.create(Secrets, { metadata: { ...ref, labels: OWN_LABELS }, data }).catch((error: unknown) => {
        // On a new hub the namespace comes a moment later.
        if (hasCode(error, 404, 409) || signal.aborted) return;
        log.warn({ ...ref, cause: messageOf(error) }, 'cannot make the key that forwarding between replicas needs');
      });
      await pause(backoffMs(RETRY, tries), signal);
    }
    isCreating = false;
  };

  const look = (): void => {
    const secret = cache.get(ref);
    const key = Buffer.from(secret?.data?.['key.v1'] ?? '', 'base64');
    if (key.length >= KEY_BYTES) onKey(key);
    else if (secret) log.warn(ref, 'the key that forwarding between replicas needs is damaged; delete its Secret');
    else if (cache.synced && !isCreating) void create();
  };

  const cache = Cache.watch(api, { kind: Secrets, query, project: whole, onState: () => look() });
  cache.subscribe(look, signal);
}
