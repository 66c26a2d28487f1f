// What an end-to-end test works with. All files share one node and one install, so each test uses names of its own.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll } from 'vitest';
import { connectTo } from '../../src/adapters/kubernetes/connect.js';
import { profileFromFile } from '../../src/adapters/kubernetes/hub-profile.js';
import { runTool } from '../../src/cli/dev/processes.js';
import { childOf } from '../../src/system/signals.js';
import { condition, Fleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { TestServer } from '../support/server.js';
import { ADMIN_TOKEN, FOLDER_VARIABLE, HUB_URL, IMAGES, NAMESPACE } from './harness/names.js';

export { condition, until } from '../support/fleet.js';
export { IMAGES, NAMESPACE, TROUPE_HOST, TROUPE_URL } from './harness/names.js';

const folder = process.env[FOLDER_VARIABLE];
if (!folder) throw new Error('these tests need a node: run them with `npm run e2e`');

/** A path in the run's folder, which is removed with the node. */
export const inRunFolder = (name: string): string => path.join(folder, name);

/** Runs kubectl as the hub's administrator. It resolves with the output, and rejects if kubectl fails. */
export const kubectl = (args: readonly string[], input?: string): Promise<string> =>
  runTool({ program: 'kubectl', args, input, env: process.env });

export interface Result {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
  /** Both streams. */
  readonly text: string;
}

/** Runs the image's own CLI against the hub. It resolves whatever the exit code is. */
export function troupe(...args: string[]): Promise<Result> {
  const command = ['--max-opt=1', inRunFolder('app/dist/cli/main.js'), ...args];
  return new Promise((resolve) => {
    execFile('node', command, { timeout: 280_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code ?? -1) : 0, stdout, stderr, text: stdout + stderr }),
    );
  });
}

const file = inRunFolder('kubeconfig');
const connection = connectTo(profileFromFile(file));
const api = connection.api.within({ signal: childOf().signal, assertEntitled: () => undefined });
const certificate = readFileSync(inRunFolder('hub.crt'), 'utf8');

/** The node's API server. It is the hub, and also the member behind every cluster that a test registers. */
export const hub = new TestServer(
  { adminToken: ADMIN_TOKEN },
  { name: 'hub', url: HUB_URL, certificate, file, api, kubectl },
);

/** For `register`, `publish`, `deliver` and `available`, as in the integration tests. */
export const fleet = Object.assign(new Fleet(), { hub, members: [hub] });

afterAll(() => {
  hub.close();
  connection.close();
});

/** Waits until the object's `Ready` is true for its present spec. */
export function untilReady(object: object, withinMs: number): Promise<unknown> {
  const isReady = (live) => {
    const ready = condition(live, 'Ready');
    return ready?.status === 'True' && ready.observedGeneration === live.metadata.generation;
  };
  return hub.expect(object, 'is ready', isReady, withinMs);
}

/** The pods of Troupe's replicas. */
export async function replicas(): Promise<{ name: string; ip: string }[]> {
  const { spec } = await hub.get(o.deployment(`${NAMESPACE}/troupe`));
  const labelSelector = Object.entries(spec.selector.matchLabels).map((pair) => pair.join('='));
  const pods = await hub.list(o.manifest('v1', 'Pod', 'any'), {
    namespace: NAMESPACE,
    labelSelector: labelSelector.join(),
  });
  return pods.map(({ metadata, status }) => ({ name: metadata.name, ip: status.podIP }));
}

/** A pod's spec that runs a script in busybox. It is given no time to stop, because a shell ignores SIGTERM. */
export function podRunning(script: string, container: object = {}): object {
  return {
    terminationGracePeriodSeconds: 0,
    containers: [{ name: 'app', image: IMAGES.busybox, command: ['sh', '-c', script], ...container }],
  };
}

/** A Deployment, DaemonSet or StatefulSet of that pod, with the label `app: NAME`. `key` is NAMESPACE/NAME. */
export function workload(kind: string, key: string, pod: object, spec: object = {}): object {
  const labels = { app: path.basename(key) };
  return o.manifest('apps/v1', kind, key, {
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod }, ...spec },
  });
}
