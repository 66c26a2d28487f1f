import { AGENT_NAMESPACE, frontUrl, isVerifiable } from '../operations/front-address.js';
import { InvalidField } from '../resources/selectors.js';
import { dnsLabel, type Flag, listOf, optionalText, type Values } from './flags.js';
import { certificateFile } from './gateway-flags.js';
import { RUN_FLAGS } from './settings.js';

function server(text = '', flag: string): URL {
  const url = frontUrl(text, flag);
  if (isVerifiable(url)) return url;
  throw new InvalidField(flag, 'it must be https, or the agent could not verify the hub');
}

export const AGENT_FLAGS = {
  server: {
    value: '<URLS>',
    help: "Troupe's https address; several are tried in turn",
    repeatable: true,
    parse: (text, flag) => listOf(server)(text ?? '', flag),
  },
  cluster: { value: '<NAME>', help: "this cluster's name on the hub", parse: dnsLabel("a cluster's name") },
  tokenFile: { value: '<FILE>', help: 'holds the registration token, which is needed once', parse: optionalText },
  ca: {
    value: '<FILE>',
    help: "the authority of Troupe's certificate (default: the system's)",
    parse: certificateFile,
  },
  kubeconfig: {
    value: '<FILE>',
    help: "this cluster; else KUBECONFIG, the pod's ServiceAccount or ~/.kube/config",
    parse: optionalText,
  },
  namespace: {
    value: '<NAME>',
    help: 'where in this cluster the agent keeps its key',
    fallback: AGENT_NAMESPACE,
    parse: dnsLabel('a namespace name'),
  },
  logLevel: RUN_FLAGS.logLevel,
} satisfies Record<string, Flag<unknown>>;

export type AgentSettings = Values<typeof AGENT_FLAGS>;
