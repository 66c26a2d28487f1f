import { randomBytes } from 'node:crypto';
import { ApiError, hasCode, type KubeApi } from '../kube/api.js';
import { conditionOf } from '../resources/conditions.js';
import { isDnsSubdomain } from '../resources/marks.js';
import { annotationOf } from '../resources/meta.js';
import { type Notifier, Notifiers, TEST_REQUESTED } from '../resources/notifier.js';
import { pause } from '../system/clock.js';

/** A replica may write the status between the read and the write. */
const TRIES = 8;
const LOOK_EVERY_MS = 200;

export interface TestResult {
  readonly notifier: string;
  readonly result: 'delivered' | 'failed' | 'pending';
  /** Why it failed. */
  readonly message?: string;
}

async function readNotifier(api: KubeApi, name: string): Promise<Notifier> {
  const notifier = isDnsSubdomain(name) ? await api.get(Notifiers, { name }) : undefined;
  if (!notifier) throw new ApiError(404, `there is no Notifier ${JSON.stringify(name)}`);
  return notifier;
}

/** Asks for a test message. A replica sends it, so the caller needs only `get` and `patch`, and never sees the address. */
export async function requestTest(api: KubeApi, name: string): Promise<Notifier> {
  const annotations = { [TEST_REQUESTED]: randomBytes(8).toString('hex') };
  for (let tries = 1; ; tries++) {
    try {
      return await api.patch(Notifiers, await readNotifier(api, name), { metadata: { annotations } });
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
    }
  }
}

/** A Notifier whose test gets through has failed all the same if it would tell nothing else. */
export async function awaitTest(api: KubeApi, requested: Notifier, until: AbortSignal): Promise<TestResult> {
  const { name } = requested.metadata;
  // Someone else's later request replaces this one, and its answer is as good.
  const requests = new Set<string | undefined>();
  for (let notifier = requested; ; notifier = await readNotifier(api, name)) {
    requests.add(annotationOf(notifier, TEST_REQUESTED));
    const [test, ready] = [notifier.status?.test, conditionOf(notifier, 'Ready')];
    if (test && requests.has(test.request)) {
      const message = test.failure ?? (ready?.status === 'False' ? ready.message : undefined);
      return { notifier: name, ...(message === undefined ? { result: 'delivered' } : { result: 'failed', message }) };
    }
    if (until.aborted) return { notifier: name, result: 'pending' };
    await pause(LOOK_EVERY_MS, until);
  }
}
