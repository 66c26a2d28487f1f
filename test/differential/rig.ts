import path from 'node:path';
import { kubeconfigFor, Lab } from '../../src/cli/dev/lab.js';
import { locatePrograms } from '../../src/cli/dev/programs.js';
import type { KubeApi } from '../../src/kube/api.js';
import { childOf } from '../../src/system/signals.js';
import { fakeWorkloadStatus } from '../support/fake-workloads.js';
import { Cluster } from './cluster.js';
import { locateHelm } from './helm-versions.js';
import { Repository } from './repository.js';
import type { Reference } from './series.js';
import { finishEverything } from './statuses.js';

export const MEMBER = 'member';
export const PLACEMENT = { name: 'all', namespace: 'default' };
const OCM = 'cluster.open-cluster-management.io';

/** An API server for each reference tool, and Troupe with a hub and a member. */
export interface Rig {
  readonly lab: Lab;
  readonly hub: Cluster;
  readonly member: Cluster;
  readonly references: Readonly<Record<Reference, Cluster>>;
  readonly helm: { readonly helm3: string; readonly helm4: string };
  readonly repository: Repository;
  close(options?: { keepLogs: boolean }): Promise<void>;
}

async function register({ lab, hub, member }: Rig): Promise<void> {
  const metadata = { name: MEMBER, namespace: 'troupe-system', labels: { 'istio/multiCluster': 'true' } };
  const stringData = { [MEMBER]: kubeconfigFor(member.server, { token: lab.adminToken }) };
  await hub.merge({ apiVersion: 'v1', kind: 'Secret', metadata, stringData });
  await hub.merge({
    apiVersion: `${OCM}/v1beta2`,
    kind: 'ManagedClusterSetBinding',
    metadata: { name: 'global', namespace: PLACEMENT.namespace },
    spec: { clusterSet: 'global' },
  });
  await hub.merge({ apiVersion: `${OCM}/v1beta1`, kind: 'Placement', metadata: PLACEMENT, spec: {} });
}

export async function startRig(): Promise<Rig> {
  const helm = { helm3: locateHelm(3), helm4: locateHelm(4) };
  const lab = new Lab(locatePrograms(console.log), [process.execPath, '--max-opt=1', path.resolve('dist/cli/main.js')]);
  const start = (name: string): Promise<Cluster> => Cluster.start(lab, name);
  const startHub = async (): Promise<Cluster> => {
    const hub = await start('hub');
    // A series may rename most of its objects at once, which would be held for a person's approval.
    const flags = ['--helm', helm.helm4, '--removal-grace', '0s', '--removal-guard', 'off'];
    await lab.ready(await lab.startReplica('troupe', hub.server, flags));
    return hub;
  };
  const clusters = await Promise.all([startHub(), start(MEMBER), start('helm3'), start('helm4'), start('kubectl')]);
  const [hub, member, helm3, helm4, kubectl] = clusters;
  const repository = new Repository(lab.folder);
  const closing = childOf();
  const apiOf = ({ server }: Cluster): KubeApi =>
    server.api.within({ signal: closing.signal, assertEntitled: () => undefined });
  const close: Rig['close'] = async (options) => {
    closing.abort();
    for (const each of [repository, ...clusters]) each.close();
    await lab.close(options);
  };
  const rig = { lab, hub, member, references: { helm3, helm4, kubectl }, helm, repository, close };
  fakeWorkloadStatus(apiOf(member));
  for (const each of [member, helm3, helm4, kubectl]) finishEverything(apiOf(each));
  await Promise.all([repository.open(), register(rig)]);
  return rig;
}
