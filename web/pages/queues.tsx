import type { VNode } from 'preact';
import type { Viewer } from '../../src/api/console/wire.js';
import { Notice } from '../parts/notice.js';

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
  return <iframe class="board" title="Bull Board" src="queues/" />;
}
