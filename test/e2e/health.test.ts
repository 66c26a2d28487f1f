import { describe, expect, test } from 'vitest';
import * as d from '../support/delivery.js';
import * as o from '../support/objects.js';
import { condition, fleet, hub, IMAGES, podRunning, troupe, until, workload } from './support.js';

const ROLLS_BACK = { annotations: { 'troupe.dev/rollback': 'auto' } };
/** Above the limits that the manual gives, which hold on an idle machine. A revision's own deadline is ten minutes. */
const PATIENCE_MS = 200_000;
const SOUND = podRunning('exec sleep 1d');

const runs = (container: object): object => podRunning('exec sleep 1d', container);
const needsSecret = (name: string): object => runs({ envFrom: [{ secretRef: { name } }] });

function expectCondition(object: object, type: string, test: (found: Record<string, string>) => boolean) {
  const passes = (live: object): boolean => test(condition(live, type) ?? {});
  return hub.expect(object, `has the ${type} that is expected`, passes, PATIENCE_MS);
}

const expectCause = (name: string, cause: RegExp) =>
  expectCondition(o.install(name, name), 'Progressing', ({ message }) => cause.test(message));
const expectReady = (name: string, wanted: string, pattern = /./) =>
  expectCondition(o.addon(name), 'Ready', ({ reason, message }) => reason === wanted && pattern.test(message));

/** Rolls out a sound first revision, and resolves with a function that publishes the next. */
async function installed(name: string, kind: string, options = {}, spec = {}) {
  const manifests = (pod: object): object[] => [workload(kind, `default/${name}`, pod, spec)];
  await fleet.deliver(name, manifests(SOUND), options);
  await expectReady(name, 'Completed');
  return (pod: object, ...more: object[]) => fleet.publish(name, [...manifests(pod), ...more], options);
}

async function podsOf(name: string) {
  const { items } = await hub.request('GET', `/api/v1/namespaces/default/pods?labelSelector=app=${name}`);
  return items.filter(({ metadata }) => !metadata.deletionTimestamp);
}

async function expectSoundAgain(name: string): Promise<void> {
  await expectCondition(o.install(name, name), 'Progressing', ({ reason }) => reason === 'Completed');
  const pods = await podsOf(name);
  expect(pods.map(({ spec }) => spec.containers[0])).toMatchObject(pods.map(() => SOUND.containers[0]));
  expect(pods.map((pod) => condition(pod, 'Ready').status)).toContain('True');
}

describe.concurrent('an upgrade that may still mend names its cause, and does not fail', () => {
  const probe = (action: object): object => ({ readinessProbe: { ...action, periodSeconds: 2 } });
  test.for([
    ['no-node', 'Deployment', { ...SOUND, nodeSelector: { disk: 'none' } }, /Unschedulable: .*node affinity\/selector/],
    ['no-secret', 'Deployment', needsSecret('absent'), /CreateContainerConfigError: .*secret "absent" not found/],
    [
      'no-volume',
      'DaemonSet',
      {
        ...runs({ volumeMounts: [{ name: 'keys', mountPath: '/keys' }] }),
        volumes: [{ name: 'keys', secret: { secretName: 'absent' } }],
      },
      /FailedMount: .*secret "absent" not found/,
    ],
    ['no-account', 'Deployment', { ...SOUND, serviceAccountName: 'absent' }, /ReplicaFailure: .*"absent" not found/],
    ['no-own-account', 'StatefulSet', { ...SOUND, serviceAccountName: 'absent' }, /FailedCreate: .*"absent" not found/],
    [
      'not-found',
      'Deployment',
      podRunning('exec httpd -f -p 80 -h /tmp', probe({ httpGet: { port: 80, path: '/absent' } })),
      /Readiness probe failed: HTTP probe failed with statuscode: 404/,
    ],
    [
      'talkative',
      'Deployment',
      runs(probe({ exec: { command: ['sh', '-c', 'echo hunter2; exit 1'] } })),
      /is not ready: Readiness probe failed$/,
    ],
  ] as const)('%s: a %s', async ([name, kind, pod, cause]) => {
    const upgrade = await installed(name, kind);
    await upgrade(pod);
    expect(condition(await expectCause(name, cause), 'Progressing').reason).toBe('Progressing');
  });
});

describe.concurrent('an upgrade that will not mend is rolled back, and its cause is remembered', () => {
  const crashes = (script: string): object =>
    podRunning(`echo hunter2; ${script}`, { terminationMessagePolicy: 'FallbackToLogsOnError' });
  test.for([
    ['image', 'Deployment', runs({ image: IMAGES.missing }), /(ErrImagePull|ImagePullBackOff): .*busybox:no-such-tag/],
    ['node-image', 'DaemonSet', runs({ image: IMAGES.missing }), /cannot pull busybox:no-such-tag: .*not found/],
    ['set-image', 'StatefulSet', runs({ image: IMAGES.missing }), /cannot pull busybox:no-such-tag: .*not found/],
    ['node-crash', 'DaemonSet', crashes('exit 3'), /exited with code 3/],
    ['set-crash', 'StatefulSet', crashes('exit 4'), /exited with code 4/],
    ['late-crash', 'Deployment', crashes('sleep 5; exit 5'), /exited with code 5/],
    ['no-program', 'Deployment', runs({ command: ['absent'] }), /executable file not found/],
  ] as const)('%s: a %s', async ([name, kind, pod, cause]) => {
    const upgrade = await installed(name, kind, ROLLS_BACK, kind === 'StatefulSet' ? { replicas: 2 } : {});
    await upgrade(pod);
    await expectReady(name, 'RolledBack', cause);
    await until('the sound pods are back', () => expectSoundAgain(name).then(() => true), PATIENCE_MS);

    const { text: history } = await troupe('rollout', 'history', name);
    const events = (await hub.eventsAbout(o.addon(name))).join('\n');
    for (const text of [history, events]) expect(text).toMatch(cause);
    expect(history + events + JSON.stringify(await hub.get(o.addon(name)))).not.toContain('hunter2');
  });
});

test.concurrent('`rollout status` and `explain` give the cause of a halt', async () => {
  const upgrade = await installed('told', 'Deployment');
  await upgrade(runs({ image: IMAGES.missing }));
  await expectReady('told', 'TooManyFailures');
  const status = await troupe('rollout', 'status', 'told');
  expect(status.code).toBe(1);
  for (const { text } of [status, await troupe('explain', 'told', 'told')]) {
    expect(text).toMatch(
      /(ErrImagePull|ImagePullBackOff): container app of pod told-\S+ cannot pull busybox:no-such-tag/,
    );
  }
});

test.concurrent('a fix that leaves a Deployment unchanged does not inherit its missed deadline', async () => {
  const deployment = (pod: object): object =>
    workload('Deployment', 'default/mended', pod, { progressDeadlineSeconds: 45 });
  const install = await fleet.deliver('mended', [deployment(SOUND)]);
  await expectReady('mended', 'Completed');
  await fleet.publish('mended', [deployment(needsSecret('mended'))]);
  await expectReady('mended', 'TooManyFailures', /progress deadline.*secret "mended" not found/);

  const missedAt = Date.parse(condition(await hub.get(deployment(SOUND)), 'Progressing').lastUpdateTime);
  await until('its time, which is in whole seconds, has passed', () => Date.now() > missedAt + 1000);
  await fleet.publish(
    'mended',
    [deployment(needsSecret('mended')), o.secret('default/mended', { A: 'b' })],
    ROLLS_BACK,
  );
  await expectReady('mended', 'Completed');
  expect(condition(await hub.get(install), 'Available').status).toBe('True');
  expect(await podsOf('mended')).toMatchObject([{ spec: { containers: [{ envFrom: [{}] }] } }]);
});

test.concurrent('a container that crashes until what it needs is there fails nothing', async () => {
  const upgrade = await installed('patient', 'Deployment', ROLLS_BACK);
  const pod = podRunning('echo >> /tries/all; [ $(wc -l < /tries/all) -gt 2 ] && exec sleep 1d', {
    volumeMounts: [{ name: 'tries', mountPath: '/tries' }],
  });
  await upgrade({ ...pod, volumes: [{ name: 'tries', emptyDir: {} }] });
  await expectCondition(o.install('patient', 'patient'), 'Available', ({ message }) =>
    /exited with code 1/.test(message),
  );
  await expectCondition(o.install('patient', 'patient'), 'Available', ({ status }) => status === 'True');
  await expectReady('patient', 'Completed');
  expect(await podsOf('patient')).toMatchObject([{ status: { containerStatuses: [{ restartCount: 2 }] } }]);
});

test.concurrent('a hook that keeps failing says how often, and with which exit code', async () => {
  const template = { spec: { ...podRunning('exit 7'), restartPolicy: 'Never' } };
  const hook = o.manifest('batch/v1', 'Job', 'default/leaving', { spec: { template, backoffLimit: 0 } });
  const install = await fleet.deliver('leaving', [o.marker('leaving'), d.annotated(hook, d.PRE_DELETE)]);
  await expectReady('leaving', 'Completed');
  await hub.delete(o.addon('leaving'));
  const { message } = await hub.expectCondition(install, 'Removing', { message: /after \d failures/ });
  expect(message).toMatch(/BackoffLimitExceeded.*exited with code 7/);
});
