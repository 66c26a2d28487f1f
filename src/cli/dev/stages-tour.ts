import path from 'node:path';
import { isTrue } from '../../resources/conditions.js';
import { Addons, Installs } from '../../resources/ocm/addon.js';
import { until } from './processes.js';
import type { Say } from './programs.js';
import { ADDON, EXAMPLES, type Fleet } from './tour.js';

/** Puts a stage for the cluster `staging` in front of the add-on's clusters, and rejects unless it arrives there. */
export async function stagesTour({ hub }: Fleet, say: Say): Promise<void> {
  say(`Giving ${ADDON} two stages: staging, and then production, which needs an approval`);
  const output = await hub.kubectl(['apply', '-f', path.join(EXAMPLES, 'stages')]);
  console.log(`\n$ kubectl apply -f examples/stages\n${output}`);
  await until(`${ADDON} is available on staging`, async () =>
    isTrue(await hub.api.get(Installs, { namespace: 'staging', name: ADDON }), 'Available'),
  );
  await until(`${ADDON} is ready`, async () => isTrue(await hub.api.get(Addons, { name: ADDON }), 'Ready'));
  say(`The add-on ${ADDON} is available on staging`);
}
