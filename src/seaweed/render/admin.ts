import path from 'node:path';
import { labelsOf } from '../labels.js';
import { credentialsInput } from '../spec/admin-login.js';
import { extraFlagOf } from '../spec/extra-args.js';
import { ADMIN_PORT, GRPC_OFFSET } from '../spec/ports.js';
import type { Admin, ValidSeaweed } from '../spec/schema.js';
import type { Child } from './child.js';
import { flags, mastersOf, quoted } from './command.js';
import { statefulSetOf } from './components.js';
import { monitorsOf, peerServiceOf, serviceOf } from './network.js';
import { httpGet, type Mount, type Server } from './pod.js';

const CREDENTIALS = '/etc/sw/admin';
const DATA = '/data';

/** The keys of the Secret, which are also the names of weed's flags, and the variable that weed documents for each. */
const VARIABLES = {
  adminUser: 'WEED_ADMIN_USER',
  adminPassword: 'WEED_ADMIN_PASSWORD',
  readOnlyUser: 'WEED_ADMIN_READONLY_USER',
  readOnlyPassword: 'WEED_ADMIN_READONLY_PASSWORD',
};

/**
 * Hands the credentials to weed in its environment, because anyone on the node can read a command line. Each is also
 * exported under its flag's name in upper case: before 4.18, weed reads only that, and would otherwise ask for no login.
 */
function loginScriptOf(secret: string): string[] {
  const failure = `error: the Secret ${secret} is missing or has no adminPassword, and the admin would let anyone in`;
  return [
    'load() {',
    `  [ -f "${CREDENTIALS}/$1" ] || return 0`,
    // Editors add line ends and byte order marks, which no one could type at the login.
    `  value=$(tr -d '\\r' < "${CREDENTIALS}/$1")`,
    `  value=\${value#"$(printf '\\357\\273\\277')"}`,
    '  [ -z "$value" ] || export "$2=$value" "$3=$value"',
    '}',
    ...Object.entries(VARIABLES).map(([key, variable]) => `load ${key} ${variable} ${key.toUpperCase()}`),
    `[ -n "$ADMINPASSWORD" ] || { echo ${quoted(failure)} >&2; exit 1; }`,
  ];
}

/** Optional, so that a missing Secret fails the script above with a message, and does not just keep the pod pending. */
const credentialsMountOf = (seaweed: ValidSeaweed, secretName: string): Mount => ({
  name: 'admin-credentials',
  mountPath: CREDENTIALS,
  readOnly: true,
  source: { secret: { secretName, optional: true } },
  reads: credentialsInput(seaweed, secretName),
});

function serverOf(seaweed: ValidSeaweed, admin: Admin): Server {
  const { metricsPort, volumeMounts = [] } = admin;
  const secret = admin.credentialsSecret?.name;
  const routeOf = (route: string): string => path.posix.join('/', extraFlagOf(admin, 'urlPrefix') ?? '', route);
  const health = httpGet(routeOf('health'), ADMIN_PORT);
  const hasDisk = volumeMounts.some(({ mountPath }) => path.posix.resolve('/', mountPath) === DATA);
  return {
    name: `${seaweed.name}-admin`,
    component: 'admin',
    settings: admin,
    labels: labelsOf(seaweed.name, 'admin'),
    // Before 4.29, weed refuses the flag for a metrics port. It ignores the variable of a flag that it does not know.
    prologue: [...(secret ? loginScriptOf(secret) : []), ...(metricsPort ? [`export METRICSPORT=${metricsPort}`] : [])],
    flags: flags({ port: ADMIN_PORT, master: mastersOf(seaweed), dataDir: hasDisk ? DATA : undefined }),
    ports: { http: ADMIN_PORT, grpc: ADMIN_PORT + GRPC_OFFSET, metrics: metricsPort },
    // Every version serves its metrics there too.
    scrapedAt: { port: ADMIN_PORT, path: routeOf('metrics') },
    probeActions: { readiness: health, liveness: health },
    mounts: secret ? [credentialsMountOf(seaweed, secret)] : [],
  };
}

export function adminChildren(seaweed: ValidSeaweed, admin: Admin): Child[] {
  const server = serverOf(seaweed, admin);
  return [
    peerServiceOf(server),
    serviceOf(server.name, server),
    // It has no claims, and so no policy for them.
    { ...statefulSetOf(seaweed, server, 1, []), fields: { replicas: 1 } },
    ...monitorsOf(server),
  ];
}
