import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { loadAll } from 'js-yaml';
import { freePort } from '../../src/cli/dev/processes.js';
import { locateTool } from '../../src/cli/dev/programs.js';
import * as o from './objects.js';

export const CHART = fileURLToPath(new URL('../../deploy/chart', import.meta.url));
export const HOME = 'troupe-system';
export const ACCOUNT = `system:serviceaccount:${HOME}:troupe`;

/** Runs the real helm, with `values` as its values file if they are given. */
export function helm(args, values) {
  const all = [...args, '--namespace', HOME, ...(values ? ['--values', '-'] : [])];
  const call = promisify(execFile)(locateTool('helm', console.log), all);
  call.child.stdin.on('error', () => undefined).end(JSON.stringify(values ?? {}));
  return call;
}

export async function render(values) {
  const { stdout } = await helm(['template', 'troupe', CHART], values);
  return loadAll(stdout).flatMap((document) => document ?? []);
}

/** The arguments and variables that a kubelet would give the first container of a workload. */
async function startOf(hub, workload, fields = {}) {
  const [container] = (await hub.get(workload)).spec.template.spec.containers;
  const env = {};
  const expand = (text) => text.replace(/\$\$|\$\((\w+)\)/g, (all, name) => (name ? (env[name] ?? all) : '$'));
  for (const { name, value, valueFrom: { secretKeyRef, fieldRef } = {} } of container.env) {
    if (secretKeyRef) {
      env[name] = atob((await hub.get(o.secret(`${HOME}/${secretKeyRef.name}`))).data[secretKeyRef.key]);
    } else env[name] = fieldRef ? fields[fieldRef.fieldPath] : expand(value);
  }
  return { args: container.args.map(expand), env };
}

/** These servers have no nodes, so this starts the release's Redis as its pod would, on another port. */
export async function startRedisPod({ lab, hub }) {
  const { args } = await startOf(hub, o.manifest('apps/v1', 'StatefulSet', `${HOME}/troupe-redis`));
  return lab.startRedis(undefined, args);
}

/** Starts a replica as its pod would, with its ServiceAccount's token. Only addresses and paths are changed. */
export async function startTroupePod({ lab, hub }, name, { release = 'troupe', redis } = {}) {
  const { args, env } = await startOf(hub, o.deployment(`${HOME}/${release}`), { 'status.podIP': '127.0.0.1' });
  const { token } = await hub.api.requestToken({ namespace: HOME, name: release }, 3600);
  const listen = `127.0.0.1:${await freePort()}`;
  const child = lab.processes.start(
    name,
    [...lab.troupe, ...args.map((arg) => arg.replace(/^(--listen=).*/, `$1${listen}`))],
    {
      ...env,
      HOME: lab.folder,
      TROUPE_KUBECONFIG: lab.write(`${name}.kubeconfig`, hub.kubeconfig({ user: { token } })),
      TROUPE_REPLICA_ID: name,
      TROUPE_REDIS: env.TROUPE_REDIS?.replace(`troupe-redis.${HOME}.svc:6379`, `127.0.0.1:${redis?.port}`),
    },
  );
  return lab.ready({ url: `http://${listen}`, child });
}

/** How many requests the server's authorizer has turned away. */
export async function refusals(hub) {
  const metrics = await hub.kubectl(['get', '--raw', '/metrics']);
  return Number(/^authorization_attempts_total\{result="no-opinion"\} (\d+)$/m.exec(metrics)?.[1] ?? 0);
}
