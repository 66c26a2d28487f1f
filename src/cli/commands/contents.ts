import { HelmProgram } from '../../adapters/helm/program.js';
import type { KubeApi } from '../../kube/api.js';
import { Contents } from '../../operations/contents.js';

export function contentsOf(hub: KubeApi, { namespace, helm = 'helm' }: { namespace: string; helm?: string }): Contents {
  return new Contents(hub, namespace, new HelmProgram(helm));
}
