import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { Viewer } from '../../src/api/console/wire.js';
import { usePolled } from '../data/api.js';
import { LISTING_FAILED, LISTING_PATH } from '../data/board.js';
import { Await, Notice } from '../parts/notice.js';
import { NoReplica } from './replicas.js';

/** Bull Board shows a failure to list the queues as no queues, so it is on the page only while they can be listed. */
function Board(): VNode {
  const { value, failure } = usePolled<{ readonly queues: readonly unknown[] }>(`queues/${LISTING_PATH}`);
  // If Bull Board meets a failure first, the answer before it no longer counts.
  const [outdated, setOutdated] = useState<typeof value>(undefined);
  useLayoutEffect(() => {
    const onFailure = (): void => setOutdated(value);
    addEventListener(LISTING_FAILED, onFailure);
    return () => removeEventListener(LISTING_FAILED, onFailure);
  }, [value]);
  return (
    <Await loaded={failure || value === outdated ? { failure } : { value }} what="the queues">
      {({ queues }) => (queues.length > 0 ? <iframe class="board" title="Bull Board" src="queues/" /> : <NoReplica />)}
    </Await>
  );
}

export function QueuesPage({ viewer }: { readonly viewer: Viewer }): VNode {
  if (!viewer.isAdministrator) {
    return (
      <Notice icon="lock" tone="warn" title="The queues are for administrators">
        <p>They need every verb on every resource of the hub.</p>
      </Notice>
    );
  }
  if (!viewer.hasQueues) {
    return (
      <Notice icon="pulse" title="There are no queues">
        <p>This replica runs without Redis, so its mail never leaves the process.</p>
      </Notice>
    );
  }
  return <Board />;
}
