import type { IncomingMessage } from 'node:http';
import { networkInterfaces } from 'node:os';
import type { Duplex } from 'node:stream';
import type { ClusterComponent } from '../actors/cluster/component.js';
import { connectThrough } from '../adapters/kubernetes/connect.js';
import type { ApiSetup } from '../api/contract.js';
import { type Advertised, type Listening, ownOrigin } from '../api/peers/address.js';
import { followPeerKey } from '../api/peers/key.js';
import { PEER_PATH, PEER_PROTOCOL } from '../api/peers/link.js';
import { PeerRouter } from '../api/peers/router.js';
import { proxyMount } from '../api/proxy/handler.js';
import { serveKubeconfigs } from '../api/proxy/kubeconfigs.js';
import { ApiRouter } from '../api/router.js';
import { serveTunnels } from '../api/tunnel/routes.js';
import type { Connection } from '../kube/api.js';
import type { CertificateFiles } from '../operations/server-address.js';
import type { Client, Setup } from './config.js';

export interface GatewaySettings extends CertificateFiles {
  readonly listen: Omit<Listening, 'isSecure'>;
  readonly advertise: Advertised | undefined;
  readonly agentImage: string | undefined;
}

/** One replica's part in the proxy and the tunnels. Other replicas need it even where the API is switched off. */
export class Gateway implements Client {
  readonly #peerRouter: PeerRouter;

  constructor(
    private readonly setup: Setup,
    private readonly settings: GatewaySettings,
  ) {
    const { runtime, redis } = setup.services;
    this.#peerRouter = new PeerRouter({ ...setup, directory: runtime });
    if (!redis) return;
    const listening = { ...settings.listen, isSecure: settings.tlsCert !== undefined };
    const origin = ownOrigin(listening, settings.advertise, networkInterfaces);
    setup.log.info({ origin }, 'other replicas reach this one here');
    followPeerKey(setup, (key) => this.#peerRouter.peers.join(origin, key));
  }

  takeUpgrade({ url, headers }: IncomingMessage, socket: Duplex): boolean {
    return url === PEER_PATH && headers.upgrade === PEER_PROTOCOL && this.#peerRouter.peers.accept(socket);
  }

  componentFor(cluster: string): ClusterComponent {
    return this.#peerRouter.componentFor(cluster);
  }

  /** An observer needs no guard on it: it takes no tunnel agents and knows no other replica, so this leads nowhere. */
  connectThroughTunnel(cluster: string): Connection {
    return connectThrough(this.#peerRouter.tunnelTo(cluster), cluster);
  }

  serve(router: ApiSetup): void {
    if (!(router instanceof ApiRouter)) throw new Error("the proxy needs the server's own router");
    const { namespace, services } = this.setup;
    const observeOnly = services.options.observeOnly ?? false;
    router.mount(proxyMount(this.#peerRouter, router.hub.own));
    serveKubeconfigs(router, this.settings);
    serveTunnels(router, this.#peerRouter.sessions, { ...this.settings, namespace, observeOnly });
  }
}
