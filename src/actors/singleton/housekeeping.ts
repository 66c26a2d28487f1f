import { ignoring, type KubeApi } from '../../kube/api.js';
import type { Hub } from '../../kube/hub.js';
import { examples } from '../../resources/examples.js';
import { metadataOf } from '../../resources/kind.js';
import { isForgotten, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { finalizersWithout, hasFinalizer, isDeleting } from '../../resources/meta.js';
import type { Artifacts } from '../../sources/artifacts.js';
import type { ActorContext, Behaviour } from '../../system/actor.js';
import { grouped } from '../../system/grouped.js';
import type { Backplane } from '../../system/ports.js';
import { type Outcome, settled } from '../../system/work-queue.js';
import { recur, type Singleton } from './kind.js';
import { dropStrayIdentities, isAddonGone, StrayRevisions } from './strays.js';

const QUEUE_SWEEP_MS = 10_000;
const LEFTOVER_SWEEP_MS = 10 * 60_000;
const EVERYWHERE = '*';

/** The key is a cluster's namespace. */
type SweeperEvent =
  { readonly is: 'add-on deleted' } | { readonly is: 'cluster forgotten' | 'namespace deleting'; readonly key: string };

interface SweeperOptions {
  readonly hub: Hub;
  readonly artifacts: Artifacts;
  readonly every: (context: ActorContext, periodMs: number, job: () => void) => void;
}

/** Drops the queues of replicas and actors that are gone. */
export function queueSweeper({ scheduler, transport, jobs }: Backplane): Singleton {
  return (context) => {
    const queue = context.queue({
      name: 'sweep queues',
      run: () => Promise.all([transport.sweep(), jobs.sweep()]).then(() => settled),
    });
    recur(context, scheduler, QUEUE_SWEEP_MS, () => queue.add('all'));
    return {};
  };
}

/** Takes the finalizer off the installs whose add-on is gone, since no AddonActor will. */
async function dropStrayFinalizers(api: KubeApi, hub: Hub, namespace: string | undefined): Promise<Outcome> {
  const kind = metadataOf(hub.addonApi.installs);
  const installs = (await api.list(kind, { namespace }).catch(ignoring(404))) ?? [];
  const held = installs.filter((install) => hasFinalizer(install, WITHDRAW_FINALIZER));
  for (const [addon, group] of grouped(held, ({ metadata }) => metadata.name)) {
    if (!(await isAddonGone(api, hub, addon))) continue;
    for (const install of group) {
      const metadata = { finalizers: finalizersWithout(install, WITHDRAW_FINALIZER) };
      await api.patch(kind, install, { metadata }).catch(ignoring(404));
    }
  }
  return settled;
}

/** Tidies up after add-ons that went without their actor's help. Nothing is uninstalled from any member. */
export function leftoverSweeper(
  context: ActorContext<SweeperEvent>,
  { hub, artifacts, every }: SweeperOptions,
): Behaviour<SweeperEvent> {
  const { signal } = context;
  const api = hub.api.within(context);
  const strayRevisions = new StrayRevisions(api, hub, artifacts.revisions);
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
      context.log.info({ objects: examples(dropped) }, 'removed the identities of add-on agents that are gone');
    }
    return settled;
  };
  const identities = context.queue({ name: 'drop agent identities', run: dropIdentities });
  const sweep = (namespace: string): Promise<Outcome> =>
    namespace === EVERYWHERE
      ? // An identity stays while its install does, so the installs come first.
        dropStrayFinalizers(api, hub, undefined).finally(() => identities.add(EVERYWHERE))
      : dropStrayFinalizers(api, hub, namespace);
  const installs = context.queue({ name: 'drop stray finalizers', run: sweep });
  hub.addons.subscribe(({ after }) => {
    if (!after) context.notify({ is: 'add-on deleted' });
  }, signal);
  // Both of these wait for every install in one namespace.
  hub.clusters.subscribe(({ key, after }) => {
    if (after && isForgotten(after)) context.notify({ is: 'cluster forgotten', key });
  }, signal);
  hub.namespaces.subscribe(({ key, after }) => {
    if (after && isDeleting(after)) context.notify({ is: 'namespace deleting', key });
  }, signal);
  every(context, LEFTOVER_SWEEP_MS, () => {
    installs.add(EVERYWHERE);
    unused.add(EVERYWHERE);
  });
  installs.add(EVERYWHERE);
  return { receive: (event) => installs.add(event.is === 'add-on deleted' ? EVERYWHERE : event.key) };
}
