import { addAbortSignal } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { ApiError, type KubeApi, PortForwardFailed, type Ref } from '../../../index.js';
import { flagOf, type WeedPod, WeedPods } from '../../filer/pods.js';
import { Pods } from '../../kinds.js';
import { CHILD_SELECTOR, COMPONENT, INSTANCE } from '../../labels.js';
import { S3_PORT } from '../../spec/ports.js';
import type { Unconfirmed } from './inventory.js';
import { markerKey, type Sort } from './markers.js';
import { pending, type Problem } from './plan/planning.js';

const ANSWER_WITHIN_MS = 5000;
/** The pauses between questions to a gateway that does not have a change yet. */
const PAUSES_MS = [50, 100, 200, 400, 800, 1600];
const MAX_ANSWER_LENGTH = 4096;

/** A pod that serves S3, by its own command, which may be older than the spec. */
export interface Gateway {
  readonly pod: Ref;
  readonly port: number;
  readonly isReady: boolean;
  readonly hasConfigFile: boolean;
  readonly hasIam: boolean;
}

function gatewayOf({ metadata, spec, status }: WeedPod): Gateway[] {
  const component = metadata.labels?.[COMPONENT];
  const container = spec.containers.find(({ name }) => name === component) ?? spec.containers[0];
  const isEmbedded = component === 'filer';
  const command = [...(container?.command ?? []), ...(container?.args ?? [])].join(' ');
  if (metadata.deletionTimestamp || (isEmbedded && !/\s'?--?s3(=true)?'?(\s|$)/.test(command))) return [];
  const flag = (name: string): string | undefined => flagOf(container, isEmbedded ? `s3.${name}` : name);
  return [
    {
      pod: { namespace: metadata.namespace, name: metadata.name },
      port: Number(flag('port')) || S3_PORT,
      isReady: status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false,
      hasConfigFile: (flag('config') ?? flag('iam.config')) !== undefined,
      hasIam: flag('iam') !== 'false',
    },
  ];
}

export async function listGateways(api: KubeApi, { namespace, name }: Ref): Promise<Gateway[]> {
  const labelSelector = `${CHILD_SELECTOR},${INSTANCE}=${name},${COMPONENT} in (s3,filer)`;
  return (await api.list(WeedPods, { namespace, labelSelector })).flatMap(gatewayOf);
}

/** Sends a request with a wrong signature. The error tells a known access key from an unknown one. */
async function knows(api: KubeApi, { pod, port }: Gateway, accessKey: string): Promise<boolean> {
  const socket = await api.portForward(pod, port);
  addAbortSignal(AbortSignal.timeout(ANSWER_WITHIN_MS), socket);
  try {
    const date = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
    const credential = `${accessKey}/${date.slice(0, 8)}/us-east-1/s3/aws4_request`;
    const authorization = `AWS4-HMAC-SHA256 Credential=${credential}, SignedHeaders=host;x-amz-date, Signature=${'0'.repeat(64)}`;
    socket.write(`GET / HTTP/1.0\r\nHost: localhost\r\nX-Amz-Date: ${date}\r\nAuthorization: ${authorization}\r\n\r\n`);
    let answer = '';
    for await (const chunk of socket) {
      answer += String(chunk);
      // A container runtime may report the end of the connection a second late.
      if (answer.includes('</Error>') || answer.length > MAX_ANSWER_LENGTH) break;
    }
    const status = /^HTTP\/1\.\d (\d+)/.exec(answer)?.[1];
    // A port that `extraArgs` has switched to HTTPS answers 400, and cannot be asked.
    return (
      status === '400' || (status === '403' && answer.includes('</Error>') && !answer.includes('InvalidAccessKeyId'))
    );
  } finally {
    socket.destroy();
  }
}

/** Why not every gateway is known to have the changes of each sort. */
export type Lag = Partial<Record<Sort, Problem>>;

async function lagOf(api: KubeApi, gateway: Gateway, unconfirmed: Unconfirmed): Promise<Lag> {
  const { pod, hasConfigFile, hasIam } = gateway;
  const lag: Lag = {};
  for (const sort of ['users', 'policies'] as const) {
    const revision = unconfirmed[sort]?.revision;
    if (revision === undefined || (await knows(api, gateway, markerKey('loaded', sort, revision)))) continue;
    const wasPushed = hasConfigFile && (await knows(api, gateway, markerKey('pushed', sort, revision)));
    // With `iam` on, weed 4.18 does not apply a policy that is pushed to it.
    if (wasPushed && (sort === 'users' || !hasIam)) continue;
    lag[sort] = wasPushed
      ? pending(
          'GatewayRestartNeeded',
          `The gateway ${pod.name} has a configSecret, with which its weed loads policies only when it starts. Restart it, set iam: false, or upgrade weed`,
        )
      : pending('GatewayBehind', `The gateway ${pod.name} has not loaded the change yet. Its log may say why`);
  }
  return lag;
}

/** One that starts or reconnects loads everything. With a `configSecret`, weed 4.18 does so only when it starts. */
async function catchesUp(api: KubeApi, { pod, hasConfigFile }: Gateway): Promise<boolean> {
  if (!hasConfigFile) return true;
  const containers = (await api.get(Pods, pod))?.status?.containerStatuses ?? [];
  const own = containers.find(({ name }) => name === 's3' || name === 'filer');
  return !own?.state || Boolean(own.state.waiting ?? own.state.terminated);
}

async function lagAfter(
  pausesMs: readonly number[],
  api: KubeApi,
  gateway: Gateway,
  unconfirmed: Unconfirmed,
): Promise<Lag> {
  try {
    let lag = await lagOf(api, gateway, unconfirmed);
    for (const pause of pausesMs) {
      if (!lag.users && !lag.policies) break;
      await setTimeout(pause);
      lag = await lagOf(api, gateway, unconfirmed);
    }
    return lag;
  } catch (error) {
    const isOfConnection =
      error instanceof ApiError || error instanceof PortForwardFailed || (error instanceof Error && 'code' in error);
    if (!isOfConnection) throw error;
    if (!gateway.isReady && (await catchesUp(api, gateway))) return {};
    const problem = pending(
      'GatewayUnreachable',
      `Cannot ask the gateway ${gateway.pod.name} whether it has the change: ${error.message}`,
    );
    return { ...(unconfirmed.users && { users: problem }), ...(unconfirmed.policies && { policies: problem }) };
  }
}

/** Asks every gateway. A change that has only just been made is given a few seconds. */
export async function lagOfAll(
  api: KubeApi,
  gateways: readonly Gateway[],
  unconfirmed: Unconfirmed,
  isRecent: boolean,
): Promise<Lag> {
  const lags = await Promise.all(
    gateways.map((gateway) => lagAfter(isRecent ? PAUSES_MS : [], api, gateway, unconfirmed)),
  );
  return lags.reduce((all, lag) => ({ ...lag, ...all }), {});
}
