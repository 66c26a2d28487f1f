import { labelsOf } from '../labels.js';
import { secretInput } from '../spec/inputs.js';
import { FILER_PORT, SFTP_PORT } from '../spec/ports.js';
import type { Sftp, ValidSeaweed } from '../spec/schema.js';
import type { Child } from './child.js';
import { flags } from './command.js';
import { deploymentOf } from './components.js';
import { monitorsOf, serviceOf } from './network.js';
import type { Mount, Server } from './pod.js';

const USERS = '/etc/sw';
const HOST_KEYS = '/etc/sw/ssh';

function mountsOf(seaweed: ValidSeaweed, { userStoreSecret: users, hostKeysSecret: hostKeys }: Sftp): Mount[] {
  const mountOf = (name: string, mountPath: string, secret: { secretName: string; items?: object }): Mount[] => [
    { name, mountPath, readOnly: true, source: { secret }, reads: secretInput(seaweed, { name: secret.secretName }) },
  ];
  const items = users?.key && [{ key: users.key, path: users.key }];
  return [
    ...(users?.name && items ? mountOf('sftp-userstore', USERS, { secretName: users.name, items }) : []),
    ...(hostKeys?.name ? mountOf('sftp-hostkeys', HOST_KEYS, { secretName: hostKeys.name }) : []),
  ];
}

export function sftpChildren(seaweed: ValidSeaweed, sftp: Sftp): Child[] {
  const { replicas = 1, port = SFTP_PORT, metricsPort, authMethods, maxAuthTries } = sftp;
  const userStoreFile = sftp.userStoreSecret?.key && `${USERS}/${sftp.userStoreSecret.key}`;
  const hostKeysFolder = sftp.hostKeysSecret?.name && HOST_KEYS;
  const connect = { tcpSocket: { port } };
  const server: Server = {
    name: `${seaweed.name}-sftp`,
    component: 'sftp',
    settings: sftp,
    labels: labelsOf(seaweed.name, 'sftp'),
    flags: [
      ...flags({ port, filer: `${seaweed.name}-filer:${FILER_PORT}`, metricsPort }),
      ...flags({ userStoreFile, hostKeysFolder, authMethods, maxAuthTries }),
    ],
    ports: { sftp: port, metrics: metricsPort },
    probeActions: { readiness: connect, liveness: connect },
    mounts: mountsOf(seaweed, sftp),
  };
  return [serviceOf(server.name, server), deploymentOf(seaweed, server, replicas), ...monitorsOf(server)];
}
