import { z } from 'zod';
import type { KubeApi } from '../../resources/api.js';
import { integer, part } from '../../resources/fields.js';
import { builtInKind, type ObjectOf } from '../../resources/kind.js';

const fields = {
  spec: part({ replicas: integer.optional() }),
  status: z.object({ observedGeneration: integer.optional() }).optional(),
};
const workloads = (kind: string): ReturnType<typeof builtInKind<typeof fields>> =>
  builtInKind({ group: 'apps', version: 'v1', kind, plural: `${kind.toLowerCase()}s`, namespaced: true }, fields);

export function readyStatus(kind: string, { metadata, spec }: ObjectOf<ReturnType<typeof workloads>>): object {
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

/** A member without nodes never runs a pod, so this reports each workload as its controller would once all were ready. */
export function standInForNodes(api: KubeApi): void {
  for (const kind of ['Deployment', 'StatefulSet', 'DaemonSet'].map(workloads)) {
    api.watch(kind, {}, (event) => {
      if (event.is !== 'put' || event.object.status?.observedGeneration === event.object.metadata.generation) return;
      // A conflict means a newer version, which brings another event.
      api.patchStatus(kind, event.object, readyStatus(kind.kind, event.object)).catch(() => undefined);
    });
  }
}
