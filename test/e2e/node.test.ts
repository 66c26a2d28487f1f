import { expect, test } from 'vitest';
import * as o from '../support/objects.js';
import { hub, IMAGES, podRunning, until } from './support.js';

test('the node fails to pull a missing image as it would from a real registry', async () => {
  const pod = o.manifest('v1', 'Pod', 'default/missing-image', { spec: podRunning('true', { image: IMAGES.missing }) });
  await hub.put(pod);
  const failure = await until('the pull has failed', async () =>
    (await hub.eventsAbout(pod)).find((event) => event.includes('Failed to pull')),
  );
  expect(failure).toMatch(/busybox:no-such-tag: not found$/);
});
