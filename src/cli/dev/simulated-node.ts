import { profileFromFile } from '../../adapters/kubernetes/hub-profile.js';
import { objectPath } from '../../adapters/kubernetes/paths.js';
import { DEFAULT_LIMITS, Requester } from '../../adapters/kubernetes/requester.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { Nodes } from '../../resources/core.js';
import { part, quantities, text } from '../../resources/fields.js';
import { builtInKind, type Kind, kindNamed, type ObjectOf } from '../../resources/kind.js';
import { isDeleting, type Stored } from '../../resources/meta.js';
import { messageOf } from '../../system/errors.js';
import { onAbort } from '../../system/signals.js';
import { type Pod, Pods, podStatus } from './pod-status.js';
import { until } from './processes.js';

const NODE = 'simulated';
const CAPACITY = { cpu: '4', memory: '16Gi', pods: '110' };

interface Server {
  readonly name: string;
  /** A kubeconfig for its administrator. */
  readonly file: string;
  readonly api: KubeApi;
}

const Claims = builtInKind(kindNamed('', 'PersistentVolumeClaim'), {
  spec: part({ resources: part({ requests: quantities.optional() }) }),
  status: part({ phase: text }),
});

/**
 * Gives a server one node, and writes what a scheduler, a kubelet and a volume provisioner would, until the signal
 * aborts. No container runs. Kubernetes' own controllers do the rest.
 */
export async function simulateNode(server: Server, signal: AbortSignal): Promise<void> {
  const scope = { signal, assertEntitled: () => undefined };
  const api = server.api.within(scope);
  // `KubeApi` can neither bind a pod nor delete one without a grace period.
  const requester = new Requester(profileFromFile(server.file), DEFAULT_LIMITS);
  onAbort(signal, () => requester.close());

  const advancePod = async (pod: Pod): Promise<void> => {
    const { name, uid } = pod.metadata;
    const path = objectPath(Pods, pod.metadata);
    if (isDeleting(pod)) {
      await requester.json({ method: 'DELETE', path, body: { gracePeriodSeconds: 0, preconditions: { uid } } }, scope);
    } else if (!pod.spec?.nodeName) {
      const body = { apiVersion: 'v1', kind: 'Binding', metadata: { name, uid }, target: { name: NODE } };
      await requester.json({ method: 'POST', path: `${path}/binding`, body }, scope);
    } else if (!pod.status?.startTime) {
      await api.patchStatus(Pods, pod, podStatus(pod, new Date().toISOString()));
    }
  };
  const bindClaim = async (claim: ObjectOf<typeof Claims>): Promise<void> => {
    if (claim.status?.phase !== 'Pending') return;
    await api.patchStatus(Claims, claim, { phase: 'Bound', capacity: claim.spec?.resources?.requests });
  };
  const follow = <T extends Stored>(kind: Kind<T>, step: (object: T) => Promise<void>): void =>
    api.watch(kind, {}, (event) => {
      if (event.is !== 'put') return;
      // A conflict means a newer version, which brings another event.
      const isSettled = async (): Promise<true> => {
        if (!signal.aborted) await step(event.object).catch(ignoring(404, 409));
        return true;
      };
      until(`${server.name} takes the change to ${kind.kind} ${event.object.metadata.name}`, isSettled).catch(
        (error: unknown) => console.error(messageOf(error)),
      );
    });

  const node = await api.create(Nodes, {
    metadata: { name: NODE, labels: { 'kubernetes.io/hostname': NODE, 'kubernetes.io/os': 'linux' } },
    status: { capacity: CAPACITY, conditions: [{ type: 'Ready', status: 'True', reason: 'KubeletReady' }] },
  });
  // The API server taints every new node as not ready, which would keep DaemonSets off it.
  await api.patch(Nodes, node, { spec: { taints: null } });
  follow(Pods, advancePod);
  follow(Claims, bindClaim);
}
