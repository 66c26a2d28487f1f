import { ApiError, keyOf, type KubeApi, metadataOf, type Ref } from '../../index.js';
import { Claims, ConfigMaps, Seaweeds, Secrets, StatefulSets } from '../kinds.js';
import { CHILD_SELECTOR, COMPONENT, INSTANCE } from '../labels.js';
import { holdsSave } from '../plan/migration.js';
import { saveClaimNameOf } from '../render/migration.js';
import { Channel } from './channel.js';
import type { FilerClient, Volume } from './client.js';
import { FilerRefusal, FilerUnreachable } from './errors.js';
import { GrpcFilerService } from './filer-service.js';
import { GrpcIamService } from './iam-service.js';
import type { Source } from './pod-files.js';
import { type ReadData, securityOf } from './pod-security.js';
import { type Component, grpcPortOf, isControlledBy, readyPodsOf, type WeedPod, WeedPods } from './pods.js';
import { listVolumes } from './volumes.js';

/** A pod stays ready for a while after its node has gone. */
const FILERS_TRIED = 3;
const CONNECT_MS = 10_000;

function asForbidden(error: unknown): never {
  throw error instanceof ApiError && error.code === 403 ? new FilerUnreachable('Forbidden', error.message) : error;
}

/** Finds the pods of one Seaweed, and connects to them. It reads each Secret once, so it serves one reconcile. */
export class Connector {
  readonly #data = new Map<string, ReturnType<ReadData>>();

  constructor(
    private readonly api: KubeApi,
    private readonly seaweed: Ref,
  ) {}

  async connect(): Promise<FilerClient> {
    const pods = await this.#servingFilers();
    let failure = new FilerUnreachable('NoReadyFiler', `The Seaweed ${keyOf(this.seaweed)} has no ready filer`);
    for (const pod of pods.slice(0, FILERS_TRIED)) {
      try {
        return await this.#clientOf(pod);
      } catch (error) {
        if (!(error instanceof FilerUnreachable)) throw error;
        if (pod === pods[0]) failure = error;
      }
    }
    throw failure;
  }

  async #clientOf(pod: WeedPod): Promise<FilerClient> {
    const { name, uid } = pod.metadata;
    const channel = await this.#open(pod, 'filer');
    try {
      const filer = new GrpcFilerService(channel);
      await filer.ping(CONNECT_MS);
      // A port-forward names its pod without a uid. One that has replaced it since may be empty.
      if (!(await this.#servingFilers()).some(({ metadata }) => metadata.uid === uid)) {
        throw new FilerUnreachable('NoReadyFiler', `The pod ${keyOf(pod.metadata)} is no longer ready`);
      }
      const iam = new GrpcIamService(channel);
      return { pod: name, iam, filer, volumes: () => this.#volumes(), close: () => channel.close() };
    } catch (error) {
      channel.close();
      throw error;
    }
  }

  async #volumes(): Promise<Volume[]> {
    const causes = new Set<string>();
    for (const pod of await this.#readyPods('master')) {
      let channel: Channel | undefined;
      try {
        return await listVolumes((channel = await this.#open(pod, 'master')));
      } catch (error) {
        if (!(error instanceof FilerUnreachable || error instanceof FilerRefusal)) throw error;
        causes.add(error.message);
      } finally {
        channel?.close();
      }
    }
    throw new FilerUnreachable(
      'ConnectionFailed',
      `No master lists the volumes: ${[...causes].join('; ') || 'none is ready'}`,
    );
  }

  /** The claim is read last, so that a pod which was started during a migration is always seen as part of it. */
  async #servingFilers(): Promise<WeedPod[]> {
    const pods = await this.#readyPods('filer');
    const { namespace } = this.seaweed;
    const [claim] = await this.api
      .list(Claims, { namespace, fieldSelector: `metadata.name=${saveClaimNameOf(this.seaweed)}` })
      .catch(asForbidden);
    if (!holdsSave(claim)) return pods;
    throw new FilerUnreachable(
      'FilerMigrating',
      `The Seaweed ${keyOf(this.seaweed)} is migrating its filers' metadata`,
    );
  }

  async #readyPods(component: Component): Promise<WeedPod[]> {
    const { api, seaweed } = this;
    const { name, namespace } = seaweed;
    const [owner, set, pods] = await Promise.all([
      api.get(metadataOf(Seaweeds), seaweed),
      api.get(StatefulSets, { namespace, name: `${name}-${component}` }),
      api.list(WeedPods, {
        namespace,
        labelSelector: `${CHILD_SELECTOR},${INSTANCE}=${name},${COMPONENT}=${component}`,
      }),
    ]).catch(asForbidden);
    return owner && set && isControlledBy(set, owner) ? readyPodsOf(set, pods) : [];
  }

  async #open(pod: WeedPod, component: Component): Promise<Channel> {
    const security = await securityOf(pod, component, (source) => {
      const id = `${source.kind} ${source.name}`;
      const read = this.#data.get(id) ?? this.#read(source).catch(asForbidden);
      this.#data.set(id, read);
      return read;
    });
    return Channel.open(this.api, pod.metadata, grpcPortOf(pod, component), security);
  }

  async #read({ kind, name }: Source): ReturnType<ReadData> {
    const live = await this.api.get(kind === 'Secret' ? Secrets : ConfigMaps, {
      name,
      namespace: this.seaweed.namespace,
    });
    const encoding = kind === 'Secret' ? 'base64' : 'utf8';
    const entries = Object.entries(live?.data ?? {});
    return live && Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, encoding).toString()]));
  }
}
