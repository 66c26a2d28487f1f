import { ignoring, type KubeApi } from '../../kube/api.js';
import type { Hub } from '../../kube/hub.js';
import { examples } from '../../resources/examples.js';
import { metadataOf } from '../../resources/kind.js';
import { isForgotten, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { finalizersWithout, hasFinalizer, isDeleting } from '../../resources/meta.js';
import type { Revisions } from '../../sources/revisions.js';
import type { ActorContext } from '../../system/actor.js';
import type { Backplane } from '../../system/ports.js';
import { type Outcome, settled } from '../../system/work-queue.js';
import { recur, type Singleton } from './kind.js';
import { dropStrayIdentities } from './stray-identities.js';
import { StrayRevisions } from './stray-revisions.js';

const QUEUE_SWEEP_MS = 10_000;
const LEFTOVER_SWEEP_MS = 10 * 60_000;
const EVERYWHERE = '*';

export interface Household {
  readonly hub: Hub;
  readonly revisions: Revisions;
  readonly every: (context: ActorContext, periodMs: number, job: () => void) => void;
}

/** Drops the mail queues of replicas that are gone. */
export function queueSweeper({ scheduler, transport }: Backplane): Singleton {
  return (context) => {
    const queue = context.queue({ name: 'sweep queues', run: () => transport.sweep().then(() => settled) });
    recur(context, scheduler, QUEUE_SWEEP_MS, () => queue.add('all'));
  };
}

/** Releases the installs whose add-on is gone, since no AddonActor will. */
async function releaseStrays(api: KubeApi, hub: Hub, namespace: string | undefined): Promise<Outcome> {
  const kind = metadataOf(hub.addonApi.installs);
  const installs = (await api.list(kind, { namespace }).catch(ignoring(404))) ?? [];
  const held = installs.filter((install) => hasFinalizer(install, WITHDRAW_FINALIZER));
  const gone = new Set(await goneAmong(api, hub, new Set(held.map(({ metadata }) => metadata.name))));
  for (const install of held.filter(({ metadata }) => gone.has(metadata.name))) {
    const metadata = { finalizers: finalizersWithout(install, WITHDRAW_FINALIZER) };
    await api.patch(kind, install, { metadata }).catch(ignoring(404));
  }
  return settled;
}

async function goneAmong(api: KubeApi, hub: Hub, addons: Iterable<string>): Promise<string[]> {
  const gone: string[] = [];
  for (const name of addons) {
    if (!hub.addons.get(name) && !(await api.get(metadataOf(hub.addonApi.addons), { name }))) gone.push(name);
  }
  return gone;
}

/** Tidies up after add-ons that went without their actor's help. Nothing is withdrawn from any member. */
export function leftoverSweeper(context: ActorContext, { hub, revisions, every }: Household): void {
  const { signal } = context;
  const api = hub.api.within(context);
  const strayRevisions = new StrayRevisions(api, hub, revisions);
  const dropRevisions = async (): Promise<Outcome> => {
    const dropped = await strayRevisions.sweep(context.clock.now());
    if (dropped.length > 0) {
      context.log.info({ addons: examples(dropped) }, 'removed the revisions of add-ons that are gone');
    }
    return settled;
  };
  const unused = context.queue({ name: 'drop revisions', run: dropRevisions });
  const dropIdentities = async (): Promise<Outcome> => {
    const dropped = await dropStrayIdentities(api, hub, Date.now());
    if (dropped.length > 0) {
      context.log.info({ objects: examples(dropped) }, 'removed the identities of agents that are gone');
    }
    return settled;
  };
  const identities = context.queue({ name: 'drop agent identities', run: dropIdentities });
  const release = (namespace: string): Promise<Outcome> =>
    namespace === EVERYWHERE
      ? // An identity stays while its install does, so the installs come first.
        releaseStrays(api, hub, undefined).finally(() => identities.add(EVERYWHERE))
      : releaseStrays(api, hub, namespace);
  const installs = context.queue({ name: 'release stray installs', run: release });
  hub.addons.subscribe(({ after }) => {
    if (!after) installs.add(EVERYWHERE);
  }, signal);
  // Both of these wait for every install in one namespace.
  hub.clusters.subscribe(({ key, after }) => {
    if (after && isForgotten(after)) installs.add(key);
  }, signal);
  hub.namespaces.subscribe(({ key, after }) => {
    if (after && isDeleting(after)) installs.add(key);
  }, signal);
  every(context, LEFTOVER_SWEEP_MS, () => {
    installs.add(EVERYWHERE);
    unused.add(EVERYWHERE);
  });
  installs.add(EVERYWHERE);
}
