import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { ALLOWABLE_FIELDS, type Allowance } from '../adapters/kubernetes/kubeconfig-policy.js';
import { LOG_LEVELS } from '../adapters/telemetry/logger.js';
import { InvalidField } from '../resources/selectors.js';
import { messageOf } from '../system/errors.js';
import {
  dnsLabel,
  duration,
  type Flag,
  hostAndPort,
  httpsUrl,
  listOf,
  matching,
  oneOf,
  optionalText,
  toggle,
  urlWith,
  type Values,
  wholeNumber,
} from './flags.js';
import { GATEWAY_FLAGS } from './gateway-flags.js';

export const CONTROLLERS = ['clusters', 'placements', 'addons', 'seaweed'] as const;

const ALLOWANCE_FORMS = [...ALLOWABLE_FIELDS, 'exec:COMMAND', 'env:NAME'].join(', ');

function fileContent(file: string | undefined, flag: string): Buffer | undefined {
  try {
    return file === undefined ? undefined : readFileSync(file);
  } catch (error) {
    throw new InvalidField(flag, messageOf(error));
  }
}

const namespaceName = dnsLabel('a namespace name');

/** Takes a field's name as the kubeconfig spells it too: `client-key` for `clientKey`. */
function allowance(text = '', flag: string): Allowance {
  if (/^(exec:\S.*|env:\w+)$/.test(text)) return text as Allowance;
  const camelCase = text.replace(/-(\w)/g, (_, letter: string) => letter.toUpperCase());
  const field = ALLOWABLE_FIELDS.find((each) => each === camelCase);
  if (field) return field;
  throw new InvalidField(flag, `${JSON.stringify(text)} is not one of ${ALLOWANCE_FORMS}`);
}

function onByDefault(help: string): Flag<'on' | 'off'> {
  return { value: '<on|off>', help, fallback: 'on', parse: oneOf(['on', 'off']) };
}

function secretsOf(product: string): Flag<string[]> {
  const help = `also register the clusters in ${product} Secrets in these namespaces`;
  return { value: '<NAMESPACES>', help, repeatable: true, parse: listOf(namespaceName) };
}

export const HUB_FLAGS = {
  kubeconfig: {
    value: '<FILE>',
    help: "the hub; else KUBECONFIG, the pod's ServiceAccount or ~/.kube/config",
    parse: optionalText,
  },
  namespace: {
    value: '<NAME>',
    help: 'where remote-cluster Secrets, revisions and Leases are',
    fallback: 'troupe-system',
    parse: namespaceName,
  },
} satisfies Record<string, Flag<unknown>>;

export const RUN_FLAGS = {
  ...HUB_FLAGS,
  hubUrl: {
    value: '<URL>',
    help: "where add-on agents reach the hub (default: the hub kubeconfig's server)",
    parse: httpsUrl,
  },
  redis: {
    value: '<URL>',
    help: 'the Redis that replicas share; without it, one replica runs alone',
    parse: optionalText,
  },
  redisPrefix: {
    value: '<TEXT>',
    help: 'starts every Redis key',
    fallback: 'troupe',
    parse: matching(/^[\w.:{}-]{1,64}$/, 'up to 64 letters, digits and _.:{}-'),
  },
  redisCa: { value: '<FILE>', help: "the authority that signed Redis's TLS certificate", parse: fileContent },
  redisSentinelPassword: { value: '<TEXT>', help: 'the password of the Sentinels themselves', parse: optionalText },
  replicaId: {
    value: '<NAME>',
    help: 'names this replica in logs (default: the host name)',
    parse: (text, flag) => matching(/^[\w.:-]{1,253}$/, 'a name of letters, digits and _.:-')(text ?? hostname(), flag),
  },
  listen: {
    value: '<HOST:PORT>',
    help: 'serves the API, /healthz, /readyz and /metrics',
    fallback: '127.0.0.1:8080',
    parse: hostAndPort,
  },
  tlsCert: { value: '<FILE>', help: 'serve HTTPS with this certificate, which is reloaded', parse: optionalText },
  tlsKey: { value: '<FILE>', help: "that certificate's private key", parse: optionalText },
  publicUrl: {
    value: '<URL>',
    help: 'where users and tunnel agents reach the API (default: as each request says)',
    parse: urlWith('http', 'https'),
  },
  ...GATEWAY_FLAGS,
  controllers: {
    value: '<LIST>',
    help: 'the controllers to run',
    fallback: CONTROLLERS.join(','),
    parse: listOf(oneOf(CONTROLLERS)),
  },
  api: onByDefault('serve the REST API, the cluster proxy and the console'),
  apiOnly: toggle('run no controller, and only serve the API'),
  localCluster: toggle('register the hub itself as the cluster "local"'),
  argocdSecrets: secretsOf("Argo CD's"),
  clusterApiSecrets: secretsOf("Cluster API's"),
  multiclusterRuntimeSecrets: secretsOf("multicluster-runtime's"),
  allowKubeconfig: {
    value: '<LIST>',
    help: `what a Secret's kubeconfig may use: ${ALLOWANCE_FORMS}`,
    repeatable: true,
    parse: listOf(allowance),
  },
  commandEnv: {
    value: '<LIST>',
    help: "the variables of this process that a member's credential command inherits",
    repeatable: true,
    parse: listOf(matching(/^[A-Za-z_]\w*$/, 'the name of a variable')),
  },
  probeInterval: {
    value: '<DURATION>',
    help: 'how often each cluster is probed',
    fallback: '10s',
    parse: duration(100),
  },
  removalGrace: {
    value: '<DURATION>',
    help: 'how long an install must be unselected, an add-on deleted or a Secret gone, before it counts',
    fallback: '5s',
    parse: duration(0),
  },
  removalGuard: onByDefault('hold removals that look like accidents'),
  removalHoldCount: {
    value: '<N>',
    help: 'hold when more installs than this would go within 10 minutes…',
    fallback: '10',
    parse: wholeNumber(1_000_000),
  },
  removalHoldPercent: {
    value: '<N>',
    help: "…and more than this percentage of the add-on's installs",
    fallback: '25',
    parse: wholeNumber(100),
  },
  deletionWarning: onByDefault('install the admission policy by which kubectl says why a deletion waits'),
  helm: {
    value: '<PROGRAM>',
    help: 'pulls and renders charts',
    fallback: 'helm',
    parse: matching(/\S/, 'the name or path of a program'),
  },
  hookDeadline: {
    value: '<DURATION>',
    help: 'how long a removal waits for its hooks, and a chart for each of its own',
    fallback: '10m',
    parse: duration(0),
  },
  observeOnly: toggle('write nothing, and log what would have been written'),
  logLevel: { value: '<LEVEL>', help: LOG_LEVELS.join(', '), fallback: 'info', parse: oneOf(LOG_LEVELS) },
} satisfies Record<string, Flag<unknown>>;

export type HubSettings = Values<typeof HUB_FLAGS>;
export type Settings = Values<typeof RUN_FLAGS>;
