import { beforeAll, expect, test } from 'vitest';
import { EXAMPLES } from '../../src/cli/dev/tour.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

// A member as `troupe dev` starts it.

const fleet = useFleet({ flags: ['--removal-grace=0s'] });
beforeAll(() => fleet.lab.startWorkloads(fleet.member));

const podsOf = async (app, namespace = 'default') =>
  (await fleet.member.request('GET', `/api/v1/namespaces/${namespace}/pods?labelSelector=app=${app}`)).items;

function workload(kind, name, image, fields) {
  const { spec, ...deployment } = o.deployment(`default/${name}`, image, fields);
  return { ...deployment, kind, spec };
}

const rolledOut = ({ kind, metadata }) =>
  fleet.member.kubectl(['rollout', 'status', `${kind}/${metadata.name}`, '--timeout=90s']);

test.concurrent('an example that was removed can be installed again', async () => {
  const { hub, member } = fleet;
  await hub.put(o.remoteSecret('east', { east: member.kubeconfig() }, { env: 'prod' }));
  await hub.kubectl(['apply', '-f', EXAMPLES]);
  await fleet.available('hello', ['east']);
  const [first] = await podsOf('hello', 'hello');

  await hub.kubectl(['delete', '-f', `${EXAMPLES}/hello.yaml`]);
  await member.expectGone(o.namespace('hello'));
  await hub.kubectl(['apply', '-f', EXAMPLES]);
  await fleet.available('hello', ['east']);
  const pods = await podsOf('hello', 'hello');
  expect(pods.map(({ status }) => status.phase)).toEqual(['Running']);
  expect(pods[0].metadata.uid).not.toBe(first.metadata.uid);
});

test.concurrent.for(['Deployment', 'DaemonSet', 'StatefulSet'])('a %s replaces its pods', async (kind) => {
  const name = kind.toLowerCase();
  for (const image of ['app:1', 'app:2']) await rolledOut(await fleet.member.put(workload(kind, name, image)));
  const pods = await until('one pod is left', () => podsOf(name).then((all) => all.length === 1 && all));
  expect(pods[0].status.containerStatuses).toMatchObject([{ image: 'app:2', ready: true }]);
});

test.concurrent('a Job completes, and a claim is bound', async () => {
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'task', image: 'task:1' }] } };
  const job = await fleet.member.put(o.manifest('batch/v1', 'Job', 'default/task', { spec: { template } }));
  await fleet.member.expectCondition(job, 'Complete');

  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const claim = await fleet.member.put(o.manifest('v1', 'PersistentVolumeClaim', 'default/data', { spec }));
  const { status } = await fleet.member.expect(claim, 'is bound', (live) => live.status.phase === 'Bound');
  expect(status.capacity).toEqual({ storage: '1Gi' });
});

test.concurrent.for([
  ['containers', 'containerStatuses'],
  ['initContainers', 'initContainerStatuses'],
])("an image that does not exist keeps its pod waiting, in a kubelet's words: %s", async ([field, statuses]) => {
  const name = field.toLowerCase();
  const deployment = workload('Deployment', name, 'app:1');
  deployment.spec.template.spec[field] = [{ name: 'bad', image: 'nginx:no-such-tag' }];
  await fleet.member.put(deployment);
  const { status } = await until('it has a status', async () =>
    (await podsOf(name)).find((pod) => pod.status[statuses]),
  );
  expect(status.phase).toBe('Pending');
  expect(status.conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'False' }));
  expect(status[statuses][0].state.waiting).toEqual({
    reason: 'ErrImagePull',
    message: expect.stringMatching(/code = NotFound .* docker\.io\/library\/nginx:no-such-tag: not found$/),
  });
});
