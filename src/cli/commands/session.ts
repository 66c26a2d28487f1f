import { faultIn } from '../../actors/cluster/faults.js';
import { connectTo } from '../../adapters/kubernetes/connect.js';
import { chooseContext, type Chosen } from '../../adapters/kubernetes/contexts.js';
import type { Profile } from '../../adapters/kubernetes/kubeconfig.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { childOf } from '../../system/signals.js';
import type { Values } from '../flags.js';
import type { HUB } from './flags.js';

export type HubFlags = Values<typeof HUB>;

export interface Session extends Chosen {
  readonly server: string;
  /** It cannot write. */
  readonly reader: KubeApi;
  readonly writer: KubeApi;
}

/** Resolves once the server has answered, so that the commonest failures are told in the same words everywhere. */
export async function connect(profile: Profile, timeoutMs: number): Promise<Omit<Session, keyof Chosen>> {
  const { api, server } = connectTo(profile);
  const scope = { signal: childOf().signal, timeoutMs };
  const reader = api.within(scope);
  try {
    await reader.version().catch(ignoring(403));
  } catch (error) {
    throw new Error(faultIn(error, server).message, { cause: error });
  }
  return { server, reader, writer: api.within({ ...scope, assertEntitled: () => undefined }) };
}

export async function open(flags: Omit<HubFlags, 'namespace'>): Promise<Session> {
  const chosen = chooseContext(flags, process.env);
  return { ...chosen, ...(await connect(chosen.profile, flags.requestTimeout)) };
}
