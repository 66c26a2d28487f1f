import { pino } from 'pino';
import { Tenancy } from '../actors/shared/tenancy.js';
import { dialectOf } from '../actors/singleton/crds.js';
import { connectTo } from '../adapters/kubernetes/connect.js';
import { hubProfile } from '../adapters/kubernetes/hub-profile.js';
import { hasCode, ignoring, type KubeApi } from '../resources/api.js';
import { type Kind, metadataOf } from '../resources/kind.js';
import { WITHDRAW_FINALIZER } from '../resources/marks.js';
import { finalizersWithout, hasFinalizer, type Stored } from '../resources/meta.js';
import { pause, systemClock as clock } from '../system/clock.js';
import { childOf } from '../system/signals.js';
import { CONTROLLERS, type HubSettings } from './settings.js';

/** Longer than a stopped deployment's Leases last. */
const WAIT_MS = 20_000;
const TRIES = 5;

async function releaseOne(api: KubeApi, kind: Kind, listed: Stored): Promise<void> {
  let object: Stored | undefined = listed;
  for (let tries = 1; object; tries++) {
    try {
      await api
        .patch(kind, object, { metadata: { finalizers: finalizersWithout(object, WITHDRAW_FINALIZER) } })
        .catch(ignoring(404));
      return;
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
      object = await api.get(kind, listed.metadata);
    }
  }
}

/** Takes Troupe's finalizers off the hub once no replica runs. It connects to no member. */
export async function release({ kubeconfig, namespace }: HubSettings): Promise<void> {
  const connection = connectTo(hubProfile(kubeconfig, process.env));
  const dialect = await dialectOf(connection.api);
  const done = childOf();
  const tenancy = new Tenancy({
    api: connection.api,
    namespace,
    controllers: CONTROLLERS,
    identity: 'troupe release',
    clock,
    log: pino({ enabled: false }),
  });
  const keeping = tenancy.keep(done.signal);
  console.log(`Making sure that no replica is running on ${connection.server}. This can take 15 seconds.`);
  for (const deadline = clock.now() + WAIT_MS; !tenancy.held;) {
    if (clock.now() > deadline)
      throw new Error(`stop every replica first, or it would put the finalizers back: ${tenancy.problem ?? ''}`);
    await pause(100, done.signal);
  }
  const assertEntitled = (): void => {
    if (!tenancy.held) throw new Error(tenancy.problem);
  };
  const api = connection.api.within({ signal: done.signal, assertEntitled });
  for (const kind of [dialect.installs, dialect.addons].map(metadataOf)) {
    const held = (await api.list(kind)).filter((object) => hasFinalizer(object, WITHDRAW_FINALIZER));
    await Promise.all(held.map((object) => releaseOne(api, kind, object)));
    console.log(`Released ${held.length} ${kind.plural}.`);
  }
  done.abort();
  await keeping;
  await tenancy.release();
  console.log('No finalizer of Troupe is left, and no member was touched.');
}
