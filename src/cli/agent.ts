import { readFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { connectTo } from '../adapters/kubernetes/connect.js';
import { hubProfile } from '../adapters/kubernetes/hub-profile.js';
import { createLogger } from '../adapters/telemetry/logger.js';
import { Agent } from '../api/tunnel/agent.js';
import { InvalidField } from '../resources/selectors.js';
import { isPassword } from '../resources/tunnel.js';
import { messageOf } from '../system/errors.js';
import { childOf } from '../system/signals.js';
import type { AgentSettings } from './agent-command.js';
import { interruption } from './interruption.js';

async function tokenIn(file: string | undefined): Promise<string | undefined> {
  if (file === undefined) return undefined;
  const text = await readFile(file, 'utf8').catch((error: unknown) => {
    throw new InvalidField('--token-file', messageOf(error));
  });
  if (isPassword(text.trim())) return text.trim();
  throw new InvalidField('--token-file', `${file} does not hold a registration token`);
}

export async function agent(settings: AgentSettings): Promise<void> {
  const { cluster, namespace, tokenFile, ca } = settings;
  const log = createLogger(settings.logLevel, hostname()).child({ cluster });
  const stopping = childOf();
  void interruption().then(() => stopping.abort());
  await tokenIn(tokenFile);
  const member = connectTo(hubProfile(settings.kubeconfig, process.env));
  log.info({ member: member.server }, 'started');
  await new Agent({
    ...{ cluster, namespace, member, log, servers: settings.server, signal: stopping.signal },
    certificateAuthority: async () => (ca === undefined ? undefined : readFile(ca, 'utf8')),
    // A token is needed only once, so a file that has gone since the start keeps no agent from dialling again.
    registrationToken: () => tokenIn(tokenFile).catch(() => undefined),
  }).run();
  member.close();
  log.info('stopped');
}
