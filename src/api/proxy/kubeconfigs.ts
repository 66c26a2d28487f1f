import type { z } from 'zod';
import { assertProxyAccess, proxyKubeconfig } from '../../operations/proxy-kubeconfig.js';
import { type CertificateFiles, frontAddressAt } from '../../operations/server-address.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { SMALL_BODY } from '../bodies.js';
import { type Call, Reply } from '../contract.js';
import { HttpError, parseInput } from '../errors.js';
import { clusterName, createTokenFor, tokenRequest } from '../identity/tokens.js';
import type { ApiRouter } from '../router.js';
import { proxyAccess } from './handler.js';

/** A file that was just made, with what its user should know in comments at the top. */
export function yamlReply(remark: string, notice: string | undefined, yaml: string): Reply {
  const comments = `# ${remark}\n${notice ? `# Note: ${notice}.\n` : ''}`;
  return new Reply(201, comments + yaml, { 'content-type': 'application/yaml; charset=utf-8' });
}

const limits = tokenRequest.pick({ ttl: true });
const request = limits.extend({ cluster: clusterName });
const description = 'A kubeconfig for the proxy, with a new API token that is good for this cluster alone.';

/** The route is for those who may use a cluster's proxy, but not read its ManagedCluster as an action needs. */
export function serveKubeconfigs(router: ApiRouter, files: CertificateFiles): void {
  const generate = async (call: Call, { cluster, ttl }: z.infer<typeof request>): Promise<Reply> => {
    call.note({ cluster });
    await call.authorize(proxyAccess(cluster));
    const access = { ...frontAddressAt(call.base, files), clusters: [cluster] };
    assertProxyAccess(access);
    const hub = router.hub.own;
    if (!(await hub.get(ManagedClusters, { name: cluster }))) {
      throw new HttpError('NotFound', `there is no cluster named ${cluster}`, { field: 'cluster' });
    }
    const { token, id, expiresAt, notice } = await createTokenFor(hub, call, {
      cluster,
      ttl,
      description: 'kubeconfig',
    });
    call.note({ createdTokenId: id });
    return yamlReply(`The token ${id} expires at ${expiresAt}.`, notice, proxyKubeconfig({ ...access, token }));
  };

  router.route({
    method: 'POST',
    path: '/v1/kubeconfigs',
    description,
    input: request,
    beforeBody: () => SMALL_BODY,
    handle: (call) => generate(call, parseInput(request, call.body ?? {})),
  });
  router.action({
    kind: ManagedClusters,
    name: 'kubeconfig',
    description,
    input: limits,
    run: (call, { metadata }, { ttl }) => generate(call, { cluster: metadata.name, ttl }),
  });
}
