import pLimit from 'p-limit';
import { z } from 'zod';
import { CredentialsUnavailable } from '../../kube/api.js';
import { readStored } from '../../resources/meta.js';
import { MIB } from '../../resources/size.js';
import { describeExit, runProgram, trustedLimits } from '../programs/run.js';
import type { Exec, Profile } from './kubeconfig.js';

/** A replica that starts with hundreds of cloud clusters must not start as many programs at once. */
const limitConcurrency = pLimit(8);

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

/** Runs a kubeconfig's `exec` command, with no terminal. */
export async function runCommand(exec: Exec, profile: Profile, limitMs: number): Promise<CommandCredential> {
  // Failures never quote what the program printed, which may hold a credential.
  const failure = (problem: string): Error =>
    new CredentialsUnavailable(`the credential command ${JSON.stringify(exec.command)} ${problem}`);
  const command = {
    program: exec.command,
    args: exec.args ?? [],
    env: environmentFor(exec, profile),
    discardsStderr: true,
  };
  const exit = await limitConcurrency(() => runProgram(command, trustedLimits(limitMs, MIB)));
  if (exit.is !== 'exited' || exit.status !== 0) throw failure(describeExit(exit));
  const status = readStored(replySchema, exit.stdout)?.status;
  if (status?.token || (status?.clientCertificateData && status.clientKeyData)) return status;
  throw failure('printed no ExecCredential with a token or a client certificate');
}
