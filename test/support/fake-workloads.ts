import { z } from 'zod';
import type { KubeApi } from '../../src/kube/api.js';
import { integer, list, part, text } from '../../src/resources/fields.js';
import { builtInKind, kindNamed, type ObjectOf } from '../../src/resources/kind.js';

/** An image with this tag cannot be pulled. */
const MISSING_TAG = ':no-such-tag';

const pod = part({ spec: part({ containers: list(z.object({ image: text })) }) });
const fields = {
  spec: part({ replicas: integer.optional(), template: pod }),
  status: z.object({ observedGeneration: integer.optional() }).optional(),
};
const WORKLOADS = ['Deployment', 'StatefulSet', 'DaemonSet'].map((kind) =>
  builtInKind(kindNamed('apps', kind), fields),
);

const Claims = builtInKind(kindNamed('', 'PersistentVolumeClaim'), { status: part({ phase: text }) });

type Workload = ObjectOf<(typeof WORKLOADS)[number]>;

export function readyStatus(kind: string, { metadata, spec }: Workload): object {
  const [observedGeneration, replicas] = [metadata.generation, spec?.replicas ?? 1];
  if (kind !== 'DaemonSet') {
    return {
      observedGeneration,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: replicas,
      availableReplicas: replicas,
    };
  }
  return {
    observedGeneration,
    desiredNumberScheduled: 1,
    currentNumberScheduled: 1,
    updatedNumberScheduled: 1,
    numberReady: 1,
    numberAvailable: 1,
  };
}

function statusOf(kind: string, workload: Workload): object {
  const missing = workload.spec?.template?.spec?.containers?.find(({ image }) => image?.endsWith(MISSING_TAG));
  const ready = { ...readyStatus(kind, workload), conditions: null };
  if (!missing) return ready;
  const stuck = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
  const none =
    kind === 'DaemonSet' ? { numberReady: 0, numberAvailable: 0 } : { readyReplicas: 0, availableReplicas: 0 };
  return { ...ready, ...none, conditions: [stuck] };
}

/** A member without nodes never runs a pod, so this reports each workload and claim as its controller would in the end. */
export function fakeWorkloadStatus(api: KubeApi): void {
  api.watch(Claims, {}, (event) => {
    if (event.is !== 'put' || event.object.status?.phase !== 'Pending') return;
    api.patchStatus(Claims, event.object, { phase: 'Bound' }).catch(() => undefined);
  });
  for (const kind of WORKLOADS) {
    api.watch(kind, {}, (event) => {
      if (event.is !== 'put' || event.object.status?.observedGeneration === event.object.metadata.generation) return;
      // A conflict means a newer version, which brings another event.
      api.patchStatus(kind, event.object, statusOf(kind.kind, event.object)).catch(() => undefined);
    });
  }
}
