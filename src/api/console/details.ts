import { whyInvalid } from '../../domain/rollout/undo-target.js';
import { controlStateOf, readAddon, servedKind } from '../../operations/addon-controls.js';
import { readHeldRemoval } from '../../operations/held-removal.js';
import { isDnsLabel } from '../../resources/marks.js';
import { Installs } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { lastAppliedIn } from '../../resources/ocm/references.js';
import { messageOf } from '../../system/errors.js';
import type { Inspector } from '../../system/inspector.js';
import type { Call, Input } from '../contract.js';
import { HttpError } from '../errors.js';
import { LIST_ACTORS } from '../rest/actors.js';
import { undoFor } from './actions.js';
import { revisionLinesOf } from './history.js';
import { versionOf } from './version.js';
import type { Detail, Hold, ReplicaCard, RolloutDetail } from './wire.js';

const redisProblemOf = (cause: unknown): string => `Redis cannot be read: ${messageOf(cause)}`;

/** For `.catch`. An outage of Redis is something that the viewer should hear of by name. */
export function throwRedisUnavailable(cause: unknown): never {
  throw new HttpError('Unavailable', redisProblemOf(cause), { cause });
}

/** It does not throw for Redis, so that the rest of the page still loads while that is down. */
async function ownersOf(call: Call, inspector: Inspector, actors: readonly string[]): Promise<Detail['owners']> {
  if (!(await call.may(LIST_ACTORS))) return { is: 'known', byActor: {} };
  try {
    const running = (await inspector.actors()).filter(({ id }) => actors.includes(id));
    return { is: 'known', byActor: Object.fromEntries(running.map(({ id, replica }) => [id, replica])) };
  } catch (error) {
    return { is: 'unknown', why: redisProblemOf(error) };
  }
}

export async function detailOf(call: Call, inspector: Inspector, cluster = '', addon?: string): Promise<Detail> {
  if (![cluster, ...(addon ?? cluster).split('.')].every(isDnsLabel)) {
    throw new HttpError('NotFound', 'no cluster or add-on can have this name');
  }
  const owners = await ownersOf(call, inspector, [`cluster/${cluster}`, `addon/${addon ?? ''}`]);
  if (addon === undefined) {
    const record = await call.hub.get(ManagedClusters, { name: cluster });
    return { conditions: record?.status?.conditions ?? [], applied: '', owners };
  }
  const install = await call.hub.get(await servedKind(call.hub, Installs), { namespace: cluster, name: addon });
  const { conditions = [], configReferences } = install?.status ?? {};
  return { conditions, applied: versionOf(lastAppliedIn(configReferences)), owners };
}

export async function rolloutOf(call: Call & Input, inspector: Inspector, name = ''): Promise<RolloutDetail> {
  const addon = await readAddon(call.hub, name);
  return {
    revisions: revisionLinesOf(addon),
    undo: undoFor(addon, call.query),
    isSpecInvalid: whyInvalid(addon) !== undefined,
    state: controlStateOf(addon),
    owners: await ownersOf(call, inspector, [`addon/${name}`]),
  };
}

export async function holdOf(call: Call, name = ''): Promise<Hold> {
  const hold = await readHeldRemoval(call.hub, name);
  if (!hold) throw new HttpError('NotFound', `no removal of ${name} is held any more`);
  return hold;
}

export async function replicasOf(inspector: Inspector): Promise<ReplicaCard[]> {
  const [replicas, actors, queues] = await Promise.all([inspector.replicas(), inspector.actors(), inspector.queues()]);
  return replicas.map((replica) => ({
    ...replica,
    actors: actors.filter(({ session }) => session === replica.session).map(({ id }) => id),
    backlog: queues.find(({ session }) => session === replica.session)?.depth ?? 0,
  }));
}
