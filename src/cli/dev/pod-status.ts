import { z } from 'zod';
import { list, part, text } from '../../resources/fields.js';
import { builtInKind, kindNamed, type ObjectOf } from '../../resources/kind.js';

/** An image with this tag cannot be pulled. */
const MISSING_TAG = ':no-such-tag';

const container = z.object({ name: z.string(), image: z.string(), restartPolicy: text });
export const Pods = builtInKind(kindNamed('', 'Pod'), {
  spec: part({ nodeName: text, restartPolicy: text, initContainers: list(container), containers: list(container) }),
  status: part({ startTime: text }),
});
export type Pod = ObjectOf<typeof Pods>;
type Container = z.infer<typeof container>;

const cannotBePulled = ({ image }: Container): boolean => image.endsWith(MISSING_TAG);

/** An image without a registry is on Docker Hub. */
function qualified(image: string): string {
  if (!image.includes('/')) return `docker.io/library/${image}`;
  return /^(localhost|[^/]*[.:][^/]*)\//.test(image) ? image : `docker.io/${image}`;
}

/** In the words of a kubelet with containerd. */
function pullFailure(image: string): object {
  const name = qualified(image);
  const message = `rpc error: code = NotFound desc = failed to pull and unpack image "${name}": failed to resolve reference "${name}": ${name}: not found`;
  return { reason: 'ErrImagePull', message };
}

/** What a kubelet would report in the end: a server is ready, a task has succeeded, or an image cannot be pulled. */
export function podStatus({ spec }: Pod, now: string): object {
  const { initContainers = [], containers = [], restartPolicy } = spec ?? {};
  const blockedAt = initContainers.findIndex(cannotBePulled);
  const isInitialized = blockedAt < 0;
  const isStuck = !isInitialized || containers.some(cannotBePulled);
  const isTask = restartPolicy !== 'Always';

  const stateOf = (each: Container, hasItsTurn: boolean, ends: boolean): object => {
    if (!hasItsTurn) return { waiting: { reason: 'PodInitializing' } };
    if (cannotBePulled(each)) return { waiting: pullFailure(each.image) };
    if (ends) return { terminated: { reason: 'Completed', exitCode: 0, startedAt: now, finishedAt: now } };
    return { running: { startedAt: now } };
  };
  const statusOf = ({ name, image }: Container, state: object): object => {
    const started = 'running' in state;
    return { name, image, imageID: '', restartCount: 0, started, ready: started, state };
  };
  const condition = (type: string, holds: boolean, reason: string): object => ({
    type,
    lastTransitionTime: now,
    ...(holds ? { status: 'True' } : { status: 'False', reason }),
  });
  const whyUnready = isStuck ? 'ContainersNotReady' : 'PodCompleted';
  const phaseOnceStarted = isTask ? 'Succeeded' : 'Running';
  return {
    phase: isStuck ? 'Pending' : phaseOnceStarted,
    startTime: now,
    conditions: [
      condition('PodScheduled', true, ''),
      condition('Initialized', isInitialized, 'ContainersNotInitialized'),
      ...['ContainersReady', 'Ready'].map((type) => condition(type, !isStuck && !isTask, whyUnready)),
    ],
    initContainerStatuses: initContainers.map((each, i) =>
      statusOf(each, stateOf(each, isInitialized || i <= blockedAt, isTask || each.restartPolicy !== 'Always')),
    ),
    containerStatuses: containers.map((each) => statusOf(each, stateOf(each, isInitialized, isTask))),
  };
}
