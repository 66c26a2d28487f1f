import { hostname } from 'node:os';
import { connectTo } from '../adapters/kubernetes/connect.js';
import { hubProfile } from '../adapters/kubernetes/hub-profile.js';
import { createLogger } from '../adapters/telemetry/logger.js';
import { TunnelAgent } from '../api/tunnel/agent.js';
import { authorityInFile, textOfFile } from '../operations/server-address.js';
import { checked, InvalidField } from '../resources/selectors.js';
import { isPassword } from '../resources/tunnel.js';
import { childOf } from '../system/signals.js';
import { interruption } from './interruption.js';
import type { AgentSettings } from './settings.js';

function tokenIn(file: string | undefined): string | undefined {
  const token = file && textOfFile(file, '--token-file').trim();
  if (token === undefined || isPassword(token)) return token;
  throw new InvalidField('--token-file', 'it must hold a registration token, and nothing else');
}

export async function runTunnelAgent(settings: AgentSettings): Promise<void> {
  const { cluster, namespace, tokenFile, ca } = settings;
  const log = createLogger(settings.logLevel, hostname()).child({ cluster });
  const stopping = childOf();
  void interruption().then(() => stopping.abort());
  tokenIn(tokenFile);
  const member = connectTo(hubProfile(settings.kubeconfig, process.env));
  log.info({ member: member.server }, 'started');
  await new TunnelAgent({
    ...{ cluster, namespace, member, log, servers: settings.server, signal: stopping.signal },
    environment: process.env,
    certificateAuthority: () => ca && authorityInFile(ca, '--ca'),
    // The token is needed only for the first connection, so a file that has since gone must not prevent a reconnect.
    registrationToken: () => checked(() => tokenIn(tokenFile)).value,
  }).run();
  member.close();
  log.info('stopped');
}
