import type { KubeApi, Ref } from '../../index.js';
import type { FilerClient } from './client.js';
import { FilerUnreachable } from './errors.js';

/** Connects to a filer of the Seaweed, or throws `FilerUnreachable`. The caller closes the client. */
export function connect(_api: KubeApi, seaweed: Ref): Promise<FilerClient> {
  return Promise.reject(new FilerUnreachable('ConnectionFailed', `Troupe cannot connect to ${seaweed.name} yet`));
}
