import { readFileSync } from 'node:fs';
import { isTrue } from '../../resources/conditions.js';
import { ConfigMaps, Secrets } from '../../resources/core.js';
import { ADDON_LABEL, REMOTE_SECRET_LABEL } from '../../resources/marks.js';
import { Addons, Installs } from '../../resources/ocm/addon.js';
import { CLUSTER_AVAILABLE, ManagedClusters } from '../../resources/ocm/cluster.js';
import { packageFile } from '../../system/package-file.js';
import type { ApiServer, Lab, Running } from './lab.js';
import { until } from './processes.js';
import type { Say, Tools } from './programs.js';

export const EXAMPLES = packageFile('examples');
export const ADDON = 'hello';
/** The example's Placement selects `env=prod`. */
const MEMBERS: Readonly<Record<string, string>> = { east: 'prod', west: 'prod', staging: 'staging' };
/** It is left for the user to register. */
export const SPARE = 'north';

export interface Fleet {
  readonly hub: ApiServer;
  readonly members: readonly ApiServer[];
  readonly spare: ApiServer;
  readonly redis: Running;
  readonly replicas: readonly Running[];
}

export async function startFleet(lab: Lab, tools: Tools, say: Say): Promise<Fleet> {
  say(`Starting etcd, a hub, ${Object.keys(MEMBERS).length + 1} member API servers and Redis on loopback`);
  const [hub, redis, members, spare] = await Promise.all([
    lab.startApiServer('hub'),
    lab.startRedis(),
    Promise.all(Object.keys(MEMBERS).map((name) => lab.startApiServer(name))),
    lab.startApiServer(SPARE),
  ]);
  say("Starting Kubernetes' controllers. Each cluster's node is simulated, so no container really runs");
  await Promise.all([...members, spare].map((member) => lab.startWorkloads(member)));

  say('Starting two Troupe replicas, which install the CRDs');
  const toolFlags = Object.entries(tools).flatMap(([name, program]) => [`--${name}`, program]);
  const starting = ['replica-a', 'replica-b'].map(async (id) =>
    lab.ready(await lab.startReplica(id, hub, [...toolFlags, '--redis', redis.url])),
  );
  const replicas = await Promise.all(starting);
  // The garbage collector would notice CRDs that come after it only 30 s later.
  await lab.startWorkloads(hub);
  return { hub, members, spare, redis, replicas };
}

async function register({ hub, members }: Fleet): Promise<void> {
  for (const { name, file } of members) {
    const [env, kubeconfig] = [MEMBERS[name], readFileSync(file, 'utf8')];
    const metadata = { name, namespace: 'troupe-system', labels: { [REMOTE_SECRET_LABEL]: 'true', env } };
    await hub.api.create(Secrets, { metadata, stringData: { [name]: kubeconfig } });
  }
  await until('every member is available', async () => {
    const clusters = await hub.api.list(ManagedClusters);
    return clusters.filter((cluster) => isTrue(cluster, CLUSTER_AVAILABLE)).length === members.length;
  });
}

async function actorsOn({ url }: Running): Promise<string> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  return [...metrics.matchAll(/^troupe_actors\{kind="(\w+)"\} (\d+)$/gm)]
    .map(([, kind = '', count = '']) => `${count} ${kind}`)
    .join(', ');
}

/** Registers the members, applies the examples, and rejects unless the add-on arrives on exactly the selected ones. */
export async function tour(fleet: Fleet, say: Say): Promise<void> {
  const { hub, members, replicas } = fleet;
  const show = async (...args: string[]): Promise<void> => {
    const output = await hub.kubectl(args.map((arg) => (arg === 'examples/' ? EXAMPLES : arg)));
    console.log(`\n$ kubectl ${args.join(' ')}\n${output}`);
  };
  say('Registering each member with a kubeconfig Secret');
  await register(fleet);
  await show('get', 'managedclusters', '-L', 'env');

  say('Applying a Placement for env=prod, a template and an add-on');
  await show('apply', '-f', 'examples/');
  for (const [name, env] of Object.entries(MEMBERS)) {
    if (env !== 'prod') continue;
    await until(`${ADDON} is available on ${name}`, async () =>
      isTrue(await hub.api.get(Installs, { namespace: name, name: ADDON }), 'Available'),
    );
    say(`The add-on ${ADDON} is available on ${name}`);
  }
  await until(`${ADDON} is ready`, async () => isTrue(await hub.api.get(Addons, { name: ADDON }), 'Ready'));
  await show('get', 'managedclusteraddons', '-A');

  for (const { name, api } of members) {
    const [map] = await api.list(ConfigMaps, { labelSelector: `${ADDON_LABEL}=${ADDON}` });
    const isSelected = MEMBERS[name] === 'prod';
    if (isSelected !== (map !== undefined)) {
      throw new Error(`${name} ${isSelected ? 'lacks' : 'should not have'} the add-on`);
    }
    say(
      map
        ? `On ${name}, the add-on's page says: ${map.data?.['index.html']?.trim() ?? ''}`
        : `On ${name}, which is not selected, there is nothing`,
    );
  }
  for (const replica of replicas) say(`Actors on ${replica.child.name}: ${await actorsOn(replica)}`);
}
