import { spawn } from 'node:child_process';
import pLimit from 'p-limit';
import { z } from 'zod';
import { CredentialsUnavailable } from '../../kube/api.js';
import { readStored } from '../../resources/meta.js';
import type { Exec, Profile } from './kubeconfig.js';

const OUTPUT_LIMIT = 1024 * 1024;
/** A replica that starts with hundreds of cloud clusters must not start as many programs at once. */
const inTurn = pLimit(8);

const replySchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

export type CommandCredential = z.infer<typeof replySchema>['status'];

function environmentFor(exec: Exec, { server, cluster, environment }: Profile): NodeJS.ProcessEnv {
  const spec = {
    interactive: false,
    cluster: exec.provideClusterInfo ? { ...cluster, server: server.href } : undefined,
  };
  const apiVersion = exec.apiVersion ?? 'client.authentication.k8s.io/v1beta1';
  return {
    ...environment,
    ...Object.fromEntries(exec.env?.map(({ name, value }) => [name, value]) ?? []),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
  };
}

/** Failures never quote what the program printed, which may hold a credential. */
function failure({ command }: Exec, problem: string): CredentialsUnavailable {
  return new CredentialsUnavailable(`the credential command ${JSON.stringify(command)} ${problem}`);
}

function outputOf(exec: Exec, env: NodeJS.ProcessEnv, limitMs: number): Promise<string> {
  return new Promise((resolve, reject) => {
    // In a process group of its own, so that what it starts can be ended with it.
    const child = spawn(exec.command, exec.args ?? [], { env, detached: true, stdio: ['ignore', 'pipe', 'ignore'] });
    const abandon = (problem: string): void => {
      clearTimeout(timer);
      reject(failure(exec, problem));
      try {
        child.stdout.destroy();
        if (child.pid) process.kill(-child.pid, 'SIGKILL');
      } catch {
        // It has ended by itself.
      }
    };
    const timer = setTimeout(() => abandon(`did not finish within ${limitMs / 1000} s`), limitMs);
    child.on('error', ({ code }: NodeJS.ErrnoException) => abandon(`could not be started (${String(code)})`));
    let output = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      output += text;
      if (output.length > OUTPUT_LIMIT) abandon('printed more than 1 MiB');
    });
    child.on('close', (code, signal) => {
      clearTimeout(timer);
      if (code === 0) resolve(output);
      else reject(failure(exec, `ended with ${signal ?? `status ${String(code)}`}`));
    });
  });
}

/** Runs a kubeconfig's `exec` command, with no shell and no terminal. */
export async function runCommand(exec: Exec, profile: Profile, limitMs: number): Promise<CommandCredential> {
  const output = await inTurn(() => outputOf(exec, environmentFor(exec, profile), limitMs));
  const status = readStored(replySchema, output)?.status;
  if (status?.token || (status?.clientCertificateData && status.clientKeyData)) return status;
  throw failure(exec, 'printed no ExecCredential with a token or a client certificate');
}
