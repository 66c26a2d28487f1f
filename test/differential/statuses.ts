import type { KubeApi } from '../../src/kube/api.js';
import { list, part, text } from '../../src/resources/fields.js';
import { builtInKind, kindNamed } from '../../src/resources/kind.js';

const Jobs = builtInKind(kindNamed('batch', 'Job'), { status: part({ startTime: text }) });
const Pods = builtInKind(kindNamed('', 'Pod'), { status: part({ phase: text }) });
const Services = builtInKind(kindNamed('', 'Service'), {
  spec: part({ type: text }),
  status: part({ loadBalancer: part({ ingress: list(part({ hostname: text })) }) }),
});

/** These servers have no nodes, so this reports that each Job and Pod has succeeded, and each load balancer is there. */
export function finishEverything(api: KubeApi): void {
  // A conflict means a newer version, which brings another event.
  const ignore = (): undefined => undefined;
  api.watch(Jobs, {}, (event) => {
    if (event.is !== 'put' || event.object.status?.startTime) return;
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: now,
    }));
    api
      .patchStatus(Jobs, event.object, { startTime: now, completionTime: now, succeeded: 1, conditions })
      .catch(ignore);
  });
  api.watch(Pods, {}, (event) => {
    if (event.is !== 'put' || event.object.status?.phase !== 'Pending') return;
    api.patchStatus(Pods, event.object, { phase: 'Succeeded' }).catch(ignore);
  });
  api.watch(Services, {}, (event) => {
    if (event.is !== 'put' || event.object.spec?.type !== 'LoadBalancer') return;
    if (event.object.status?.loadBalancer?.ingress?.length) return;
    api.patchStatus(Services, event.object, { loadBalancer: { ingress: [{ hostname: 'lb.invalid' }] } }).catch(ignore);
  });
}
