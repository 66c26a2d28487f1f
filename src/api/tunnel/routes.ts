import { z } from 'zod';
import { ApiError } from '../../kube/api.js';
import { type CertificateFiles, frontAddressAt } from '../../operations/server-address.js';
import { registerTunnel } from '../../operations/tunnel.js';
import { parseDuration } from '../../resources/amounts.js';
import { pathOf } from '../address.js';
import { SMALL_BODY } from '../bodies.js';
import { HttpError, invalid, parseInput } from '../errors.js';
import { clusterName } from '../identity/tokens.js';
import { yamlReply } from '../proxy/kubeconfigs.js';
import type { ApiRouter } from '../router.js';
import type { TunnelSessions } from './sessions.js';
import { TUNNEL_PATH, TUNNEL_PROTOCOL } from './transport.js';

export interface TunnelRouteOptions extends CertificateFiles {
  readonly namespace: string;
  readonly agentImage?: string | undefined;
  readonly observeOnly: boolean;
}

const request = z.strictObject({
  cluster: clusterName,
  labels: z.record(z.string(), z.string()).optional(),
  ttl: z.string().optional().describe('For how long the registration token works: 1h unless given, and 168h at most.'),
  image: z.string().optional().describe("Troupe's image, if not that of --agent-image."),
});

/** Where tunnel agents dial in, and where their manifests come from. */
export function serveTunnels(router: ApiRouter, sessions: TunnelSessions, options: TunnelRouteOptions): void {
  router.openMount({
    path: TUNNEL_PATH,
    async upgrade(info, incoming, socket, head) {
      if (options.observeOnly) {
        throw new HttpError('Unavailable', 'this replica only observes, and accepts no tunnel agents');
      }
      if (incoming.headers['sec-websocket-protocol'] !== TUNNEL_PROTOCOL) {
        throw new HttpError('BadRequest', `this is where troupe agent connects, with the protocol ${TUNNEL_PROTOCOL}`);
      }
      const cluster = pathOf(info.url).slice(TUNNEL_PATH.length + 1);
      info.note({ cluster, agent: true });
      await sessions.accept(cluster, incoming, { socket, head }).catch((error: unknown) => {
        if (!(error instanceof ApiError)) throw error;
        if (error.code !== 401) throw new HttpError('Unavailable', error.message, { cause: error });
        const counted = router.failedAttempt(incoming);
        if (counted.status !== 401) throw counted;
        info.audit(401);
        throw new HttpError('Unauthorized', error.message);
      });
      info.audit(101);
    },
  });

  router.route({
    method: 'POST',
    path: '/v1/tunnels',
    description: 'Registers a cluster that dials in, and answers with the manifest that installs its agent.',
    input: request,
    beforeBody: () => SMALL_BODY,
    async handle(call) {
      const { cluster, labels, ttl, image = options.agentImage } = parseInput(request, call.body ?? {});
      if (image === undefined) throw invalid('MissingRequired', 'image', 'it is required without --agent-image');
      call.note({ cluster });
      const { manifest, expiresAt, notice } = await registerTunnel(call.hub, {
        ...frontAddressAt(call.base, options),
        ...{ cluster, labels, image, namespace: options.namespace },
        lifetimeMs: ttl === undefined ? undefined : parseDuration(ttl, 'ttl'),
      });
      return yamlReply(`Apply this on ${cluster} before ${expiresAt}.`, notice, manifest);
    },
  });
}
