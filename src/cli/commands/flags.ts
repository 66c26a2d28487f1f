import { homedir } from 'node:os';
import type { WorkingCopy } from '../../operations/working-copies.js';
import { InvalidField, isLabelValue } from '../../resources/selectors.js';
import {
  durationFlag,
  type Flag,
  type Flags,
  httpsUrl,
  listOf,
  oneOf,
  textFlag,
  toggle,
  wholeNumber,
} from '../flags.js';
import { REDIS_FLAGS } from '../inspect/flags.js';
import { OUTPUT_FLAGS } from '../output.js';
import { CONTROLLERS, HUB_FLAGS, RUN_FLAGS } from '../settings.js';

/** For a flag that one command line should never get from a variable that was set for another. */
const explicit = <T>(flag: Flag<T>): Flag<T> => ({ ...flag, explicit: true });

function label(pair = '', flag: string): [string, string] {
  const [, key, value] = /^([^=\s]+)=(.*)$/.exec(pair) ?? [];
  if (key !== undefined && value !== undefined && (value === '' || isLabelValue(value))) return [key, value];
  throw new InvalidField(flag, `${JSON.stringify(pair)} is not a label such as env=prod`);
}

export const HUB = {
  kubeconfig: textFlag('<FILE>', 'else the files in KUBECONFIG, or ~/.kube/config'),
  context: textFlag('<NAME>', "the hub's context, if it is not the current one"),
  namespace: { ...HUB_FLAGS.namespace, short: 'n', help: "Troupe's namespace on the hub" },
  requestTimeout: durationFlag('15s', 'how long one request may take', 100),
} satisfies Flags;

export const SHOW = { ...HUB, ...OUTPUT_FLAGS } satisfies Flags;

/** For the commands that render add-ons. */
export const RENDER = {
  ...SHOW,
  helm: RUN_FLAGS.helm,
  git: RUN_FLAGS.git,
  kustomize: RUN_FLAGS.kustomize,
} satisfies Flags;

export const STATUS = { ...SHOW, ...REDIS_FLAGS } satisfies Flags;

const FRONT = {
  server: { value: '<URL>', help: "where Troupe's API is reached", parse: httpsUrl },
  ca: { ...RUN_FLAGS.redisCa, help: "the authority that signed that URL's certificate" },
} satisfies Flags;

export const ADD = {
  ...HUB,
  context: explicit(textFlag('<NAME>', "the MEMBER's context")),
  memberKubeconfig: explicit(textFlag('<FILE>', "the member's kubeconfig, if it is not the hub's")),
  hubContext: HUB.context,
  label: explicit({
    value: '<KEY=VALUE>',
    short: 'l',
    help: 'a label for the cluster',
    repeatable: true,
    parse: (given, flag) => Object.fromEntries(listOf(label)(given, flag)),
  }),
  memberUrl: explicit({ value: '<URL>', help: 'where the hub reaches the member, if not as you do', parse: httpsUrl }),
  clusterRole: {
    value: '<NAME>',
    help: "Troupe's role on the member",
    fallback: 'cluster-admin',
    parse: (given) => given ?? '',
  },
  overwrite: explicit(toggle('let the name stand for another server than it does now')),
  timeout: durationFlag('30s', 'how long to wait for Troupe to reach the cluster; 0 does not wait'),
  tunnel: explicit(toggle('print the manifest of a tunnel agent that dials in, and leave the member alone')),
  server: { ...FRONT.server, help: "with --tunnel: where the tunnel agent reaches Troupe's API" },
  ca: FRONT.ca,
  image: textFlag('<IMAGE>', "with --tunnel: Troupe's image, as the member can pull it (default: troupe:VERSION)"),
} satisfies Flags;

export const LIST = {
  ...SHOW,
  selector: explicit({ ...textFlag('<SELECTOR>', 'a label selector, such as env=prod'), short: 'l' }),
} satisfies Flags;

export const SYNC = {
  ...SHOW,
  timeout: durationFlag('3m', 'how long to wait for the poll; 0 does not wait'),
} satisfies Flags;

export const NOTIFY_TEST = {
  ...SHOW,
  timeout: durationFlag('45s', 'how long to wait for the answer', 100),
} satisfies Flags;

const TTL = textFlag('<DURATION>', 'how long the token lasts, up to 90d');

export const KUBECONFIG = {
  ...HUB,
  ...FRONT,
  ttl: { ...TTL, fallback: '12h' },
  token: textFlag('<TOKEN>', 'a token of yours to put in it, instead of a new one'),
} satisfies Flags;

export const TOKEN = {
  ...SHOW,
  ttl: { ...TTL, fallback: '30d' },
  cluster: explicit(textFlag('<NAME>', "makes it good only for this cluster's proxy")),
  description: explicit(textFlag('<TEXT>', 'what it is for')),
} satisfies Flags;

const placement = explicit(textFlag('<NAME>', "only this Placement's clusters: NAME, or NAMESPACE/NAME"));
const yes = explicit({ ...toggle('do not ask'), short: 'y' });

export const PAUSE = { ...SHOW, placement } satisfies Flags;

export const FOLLOW = {
  ...PAUSE,
  watch: { ...toggle('keep looking until it ends'), short: 'w', fallback: 'true' },
  timeout: durationFlag('1h', 'how long to keep looking; 0 is for ever'),
} satisfies Flags;

const revision = wholeNumber(999_999_999);

export const RESUME = {
  ...PAUSE,
  expectRevision: explicit({
    value: '<N>',
    help: 'refuse unless this is the newest revision in "rollout history"',
    parse: (given, flag) => (given === undefined ? undefined : revision(given, flag)),
  }),
} satisfies Flags;

export const UNDO = {
  ...RENDER,
  ...RESUME,
  toRevision: explicit({
    value: '<N>',
    help: 'a revision from "rollout history" (default: the last good one)',
    // As for kubectl, 0 stands for the default.
    parse: (given, flag) => revision(given ?? '0', flag) || undefined,
  }),
  yes,
  dryRun: explicit(toggle('only show what would change')),
} satisfies Flags;

export const PROMOTE = {
  ...RENDER,
  to: explicit({
    value: '<STAGE>',
    help: 'the stage that awaits approval',
    parse(given, flag) {
      if (given) return given;
      throw new InvalidField(flag, 'name the stage to promote to. troupe rollout status lists them');
    },
  }),
  yes,
  id: explicit(textFlag('<ID>', 'do not ask, and approve only the revision that has this id')),
  dryRun: explicit(toggle('only show what would change, and the annotation that approves it from Git')),
} satisfies Flags;

export const APPROVE = {
  ...RENDER,
  yes,
  id: explicit(textFlag('<ID>', 'do not ask, and approve only the hold with this id')),
  dryRun: explicit(toggle('only show what would go')),
} satisfies Flags;

function workingCopy(given = '', flag: string): WorkingCopy {
  const [, name, folder = '.'] = /^([a-z0-9][-a-z0-9.]*)(?:=(.+))?$/s.exec(given) ?? [];
  if (name === undefined) {
    throw new InvalidField(flag, `${JSON.stringify(given)} is not NAME=DIR, with a Source's name`);
  }
  // A shell leaves the tilde alone after an equals sign.
  return { name, folder: folder.replace(/^~(?=\/|$)/, () => homedir()) };
}

export const DIFF = {
  ...RENDER,
  output: {
    ...OUTPUT_FLAGS.output,
    help: 'table, wide, json, yaml, or markdown for a pull request',
    parse: oneOf(['table', 'wide', 'json', 'yaml', 'markdown']),
  },
  source: explicit({
    value: '<NAME=DIR>',
    help: "a working copy that takes the place of a Source's commit; NAME alone takes the current folder",
    repeatable: true,
    parse: listOf(workingCopy),
  }),
  filename: explicit({
    value: '<FILE>',
    short: 'f',
    help: 'a YAML or JSON file, a folder of them, or - for standard input',
    repeatable: true,
    parse: listOf((given = '') => given),
  }),
  kustomization: explicit({
    value: '<DIR>',
    short: 'k',
    help: "a kustomization that builds the hub's objects",
    repeatable: true,
    parse: listOf((given = '') => given),
  }),
  recursive: { ...toggle('read the folders within a folder too'), short: 'R' },
} satisfies Flags;

export const DOCTOR = {
  ...RENDER,
  as: textFlag('<USER>', "whose rights to check (default: the chart's ServiceAccount if there is one, or else yours)"),
  controllers: {
    value: '<LIST>',
    help: 'the controllers to check for (default: those that run, or else the usual ones)',
    parse: listOf(oneOf(CONTROLLERS)),
  },
  ...REDIS_FLAGS,
} satisfies Flags;
