import { describe, expect, test } from 'vitest';
import * as o from '../support/objects.js';
import { fleet, hub, IMAGES, kubectl, NAMESPACE, replicas, until, workload } from './support.js';

async function actorsOn(pod: string, kind: string): Promise<number> {
  const metrics = await kubectl([
    'get',
    '--raw',
    `/api/v1/namespaces/${NAMESPACE}/pods/https:${pod}:8080/proxy/metrics`,
  ]);
  return Number(new RegExp(`^troupe_actors\\{kind="${kind}"\\} (\\d+)$`, 'm').exec(metrics)?.[1]);
}

describe.concurrent('the chart', () => {
  test('runs two replicas and Redis, which became ready without a restart', async () => {
    const { items } = await hub.request('GET', `/api/v1/namespaces/${NAMESPACE}/pods`);
    const containers = items.flatMap(({ status }) => status.containerStatuses);
    expect(containers.map(({ name }) => name).sort()).toEqual(['redis', 'troupe', 'troupe']);
    for (const container of containers) expect(container).toMatchObject({ ready: true, restartCount: 0 });
  });

  test('its replicas share the clusters', async () => {
    const names = ['shared-a', 'shared-b', 'shared-c', 'shared-d'];
    await fleet.register('shared', names);
    for (const name of names) await hub.expectCondition(o.managedCluster(name), 'ManagedClusterConditionAvailable');
    const counts = await until('each replica runs a cluster', async () => {
      const each = await Promise.all((await replicas()).map(({ name }) => actorsOn(name, 'cluster')));
      return each.every((count) => count > 0) && each;
    });
    expect(counts).toHaveLength(2);
  });

  test('an add-on agent on the hub itself is given an address that it can reach, without --hub-url', async () => {
    const script = `
      server=$(sed -n 's/.*"server": "\\(.*\\)".*/\\1/p' /managed/hub-kubeconfig/kubeconfig)
      wget -q -O - --no-check-certificate --header "Authorization: Bearer $(cat /managed/hub-kubeconfig/token)" \\
        --header 'Content-Type: application/json' --post-data '{}' $server/apis/authentication.k8s.io/v1/selfsubjectreviews`;
    // This image has a wget that speaks TLS.
    const containers = [{ name: 'app', image: IMAGES.seaweed, command: ['sleep', 'inf'] }];
    const manifests = [o.namespace('caller'), workload('Deployment', 'caller/caller', { containers })];
    await fleet.deliver('caller', manifests, { spec: { registration: [{ type: 'KubeClient' }] } });
    await fleet.available('caller', ['caller']);
    const review = await kubectl(['-n', 'caller', 'exec', 'deployment/caller', '--', 'sh', '-ec', script]);
    expect(JSON.parse(review).status.userInfo.username).toBe('system:serviceaccount:caller:caller-agent');
  });
});
