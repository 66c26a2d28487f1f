import { digestOf } from '../../index.js';
import { CronJobs, Jobs } from '../kinds.js';
import { labelsOf } from '../labels.js';
import { podSecurityOf } from '../security/pods.js';
import { VOLUME_PORT } from '../spec/ports.js';
import type { Common, ValidSeaweed } from '../spec/schema.js';
import { type Child, type Fields, ordinals, type PodTemplate } from './child.js';
import { addressOf, inShell, mastersOf, quoted, weedOf } from './command.js';
import { imageOf, type Mount, sharedPodSpecOf } from './pod.js';

/** weed spends at least ten seconds on each volume that it moves. */
const JOB_DEADLINE_SECONDS = 6 * 3600;
/** How many times, a second apart, a Job asks whether a server has become empty. */
const CHECKS = 10;
/** `weed shell` exits with 0 even when a command fails, so failures are detected in its output. */
const FAILURES = '/error: |^unknown command|^flag provided but not defined/';

/** Runs commands of `weed shell`, and fails if one does. The commands and `options` are quoted already. */
export function weedShell(seaweed: ValidSeaweed, commands: string, options = '', failures = FAILURES): string {
  const shell = `${weedOf(seaweed)} shell -master=${mastersOf(seaweed)}${options && ` ${options}`} 2>&1 || echo 'error: weed shell failed'`;
  return `printf '%s\\n' ${commands} | { ${shell}; } | awk '{ print } ${failures} { failed = 1 } END { exit failed }'`;
}

/** Runs one command under the masters' lock. */
const locked = (seaweed: ValidSeaweed, command: string): string => weedShell(seaweed, `lock ${quoted(command)} unlock`);

/** Fails unless, within a few tries, one of the pages matches the pattern. */
function confirm(urls: readonly string[], pattern: string, failure: string): string {
  return [
    'seen=',
    `for _ in ${ordinals(CHECKS).join(' ')}; do`,
    `  for url in ${urls.map(quoted).join(' ')}; do`,
    `    if wget -q -T 10 -O - "$url" | grep -Eq ${quoted(pattern)}; then seen=yes; break 2; fi`,
    '  done',
    '  sleep 1',
    'done',
    `[ -n "$seen" ] || { echo ${quoted(`error: ${failure}`)}; exit 1; }`,
  ].join('\n');
}

/** The master favours an empty server for new volumes, so the last check runs after the server has left. */
function drainScriptOf(seaweed: ValidSeaweed, server: string): string {
  const masters = mastersOf(seaweed).split(',');
  return [
    locked(seaweed, `volumeServer.evacuate -node ${server} -apply`),
    confirm(
      masters.map((master) => `http://${master}/dir/status`),
      `"Url":"${server.replaceAll('.', '\\.')}",[^{}]*"Volumes":0,"EcShards":0,`,
      `no master lists ${server} as empty`,
    ),
    locked(seaweed, `volumeServer.leave -node ${server} -apply`),
    // A volume that the master had already assigned to it may still arrive.
    'sleep 2',
    confirm(
      [`http://${server}/status`],
      '"Volumes":(null|\\[])',
      `${server} has left the cluster, and does not say that it is empty. Delete its pod, so that it joins again`,
    ),
  ].join('\n');
}

interface JobPod {
  /** The component whose image and scheduling settings the pod uses. */
  readonly basedOn: Common;
  readonly memoryLimit: string;
  readonly container?: Fields;
  readonly mounts?: readonly Mount[];
}

/** A Job that is not retried. By default its pod uses the masters' image and scheduling settings. */
export function jobSpecOf(
  seaweed: ValidSeaweed,
  component: string,
  script: string,
  { basedOn, memoryLimit, container: more, mounts: own = [] }: JobPod = {
    basedOn: seaweed.spec.master,
    memoryLimit: '512Mi',
  },
): Fields {
  const { labels, annotations, imagePullPolicy } = seaweed.spec;
  const mounts = [...own, ...podSecurityOf(seaweed).mounts];
  const volumeMounts = mounts.map(({ name, mountPath, readOnly }) => ({
    name,
    mountPath,
    ...(readOnly && { readOnly }),
  }));
  const container = {
    name: component,
    image: imageOf(seaweed, basedOn),
    imagePullPolicy: basedOn.imagePullPolicy || imagePullPolicy || undefined,
    command: inShell(script),
    securityContext: basedOn.containerSecurityContext,
    // A namespace with a ResourceQuota rejects pods without these.
    resources: { requests: { cpu: '10m', memory: '64Mi' }, limits: { cpu: '1', memory: memoryLimit } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    ...(mounts.length > 0 && { volumeMounts }),
    ...more,
  };
  return {
    backoffLimit: 0,
    activeDeadlineSeconds: JOB_DEADLINE_SECONDS,
    template: {
      metadata: { labels: { ...labels, ...labelsOf(seaweed.name, component) }, annotations },
      spec: {
        ...sharedPodSpecOf(seaweed, basedOn),
        restartPolicy: 'Never',
        enableServiceLinks: false,
        containers: [container],
        ...(mounts.length > 0 && { volumes: mounts.map(({ name, source }) => ({ name, ...source })) }),
      },
    },
  };
}

export function drainJobOf(seaweed: ValidSeaweed, set: string, ordinal: number): Child {
  const server = addressOf(seaweed, set, ordinal, VOLUME_PORT);
  return {
    kind: Jobs,
    name: `${set}-${ordinal}-drain`,
    labels: labelsOf(seaweed.name, 'drain'),
    fields: {},
    immutable: jobSpecOf(seaweed, 'drain', drainScriptOf(seaweed, server)),
  };
}

/** Runs `weed version` with the image of a workload's pods, where and as whom those would run. */
export function trialJobOf(seaweed: ValidSeaweed, workload: string, { spec }: PodTemplate): Child {
  const [main] = spec.containers ?? [];
  const { imagePullSecrets, schedulerName, tolerations, nodeSelector, serviceAccountName } = spec;
  const basedOn = {
    ...{ imagePullSecrets, schedulerName, tolerations, nodeSelector, serviceAccountName },
    ...{ podSecurityContext: spec.securityContext, containerSecurityContext: main?.securityContext },
  } as Common;
  const container = { image: main?.image, imagePullPolicy: main?.imagePullPolicy };
  const immutable = jobSpecOf(seaweed, 'trial', 'weed version', { basedOn, memoryLimit: '512Mi', container });
  // With the longest name of a workload, this has the 63 characters that fit in a label.
  const name = `${workload}-try-${digestOf(immutable).slice(0, 6)}`;
  return { kind: Jobs, name, labels: labelsOf(seaweed.name, 'trial'), fields: {}, immutable };
}

export function balancerOf(seaweed: ValidSeaweed, schedule: string, suspend: boolean): Child {
  const labels = labelsOf(seaweed.name, 'balance');
  return {
    kind: CronJobs,
    name: `${seaweed.name}-balance`,
    labels,
    fields: { schedule, suspend, concurrencyPolicy: 'Forbid' },
    template: { metadata: { labels }, spec: jobSpecOf(seaweed, 'balance', locked(seaweed, 'volume.balance -apply')) },
  };
}
