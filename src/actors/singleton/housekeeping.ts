import { ignoring, type KubeApi } from '../../resources/api.js';
import { metadataOf } from '../../resources/kind.js';
import { isForgotten, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { finalizersWithout, hasFinalizer } from '../../resources/meta.js';
import type { Backplane, Scheduler } from '../../system/ports.js';
import { type Outcome, settled } from '../../system/work-queue.js';
import type { Hub } from '../shared/hub.js';
import type { Revisions } from '../shared/revisions.js';
import { recur, type Singleton } from './kind.js';

const QUEUE_SWEEP_MS = 10_000;
const LEFTOVER_SWEEP_MS = 10 * 60_000;

/** Drops the mail queues of replicas that are gone. */
export function queueSweeper({ scheduler, transport }: Backplane): Singleton {
  return (context) => {
    const queue = context.queue({ name: 'sweep queues', run: () => transport.sweep().then(() => settled) });
    recur(context, scheduler, QUEUE_SWEEP_MS, () => queue.add('all'));
  };
}

/** Tidies up after add-ons that went without their actor's help. Nothing is withdrawn from any member. */
export function leftoverSweeper(hub: Hub, revisions: Revisions, scheduler: Scheduler): Singleton {
  const isGone = async (api: KubeApi, name: string): Promise<boolean> =>
    !hub.addons.get(name) && !(await api.get(metadataOf(hub.dialect.addons), { name }));

  async function releaseInstalls(api: KubeApi, namespace: string | undefined): Promise<void> {
    const kind = metadataOf(hub.dialect.installs);
    for (const install of await api.list(kind, { namespace })) {
      if (!hasFinalizer(install, WITHDRAW_FINALIZER) || !(await isGone(api, install.metadata.name))) continue;
      await api
        .patch(kind, install, { metadata: { finalizers: finalizersWithout(install, WITHDRAW_FINALIZER) } })
        .catch(ignoring(404));
    }
  }

  async function dropRevisions(api: KubeApi): Promise<void> {
    for (const addon of await revisions.owners())
      if (await isGone(api, addon)) await revisions.prune(api, addon, () => new Set(), 0);
  }

  return (context) => {
    const api = hub.api.within(context);
    const run = async (chore: string): Promise<Outcome> => {
      await (chore === ':revisions'
        ? dropRevisions(api)
        : releaseInstalls(api, chore === ':installs' ? undefined : chore));
      return settled;
    };
    const queue = context.queue({ name: 'sweep leftovers', run });
    hub.addons.subscribe(({ after }) => {
      if (!after) queue.add(':installs');
    }, context.signal);
    hub.clusters.subscribe(({ key, after }) => {
      if (after && isForgotten(after)) queue.add(key);
    }, context.signal);
    recur(context, scheduler, LEFTOVER_SWEEP_MS, () => {
      queue.add(':installs');
      queue.add(':revisions');
    });
    queue.add(':installs');
  };
}
