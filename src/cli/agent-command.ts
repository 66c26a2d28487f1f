import type { Command } from 'commander';
import { LOG_LEVELS } from '../adapters/telemetry/logger.js';
import { AGENT_NAMESPACE, frontUrl, isVerifiable } from '../operations/front-address.js';
import { InvalidField } from '../resources/selectors.js';
import { addCommand } from './command.js';
import { type Flag, listOf, matching, oneOf, optionalText, type Values } from './flags.js';
import { certificateFile } from './gateway-flags.js';

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

function server(text = '', flag: string): URL {
  const url = frontUrl(text, flag);
  if (isVerifiable(url)) return url;
  throw new InvalidField(flag, 'it must be https, or the agent could not verify the hub');
}

const AGENT_FLAGS = {
  server: {
    value: '<URLS>',
    help: "Troupe's https address; several are tried in turn",
    repeatable: true,
    parse: (text, flag) => listOf(server)(text ?? '', flag),
  },
  cluster: { value: '<NAME>', help: "this cluster's name on the hub", parse: matching(DNS_LABEL, "a cluster's name") },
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
    parse: matching(DNS_LABEL, 'a namespace name'),
  },
  logLevel: { value: '<LEVEL>', help: LOG_LEVELS.join(', '), fallback: 'info', parse: oneOf(LOG_LEVELS) },
} satisfies Record<string, Flag<unknown>>;

export type AgentSettings = Values<typeof AGENT_FLAGS>;

export function addAgentCommand(program: Command): void {
  addCommand(program, {
    usage: 'agent',
    summary: 'run in a cluster that accepts no inbound connection, and keep a tunnel open to the hub',
    details: 'The manifest from `troupe cluster add --tunnel` runs this with the right flags.',
    examples: {
      'Beside the cluster, not in it':
        'troupe agent --server https://troupe.example.com --cluster edge --token-file token --kubeconfig edge.yaml',
    },
    flags: AGENT_FLAGS,
    run: async (settings) => (await import('./agent.js')).agent(settings),
  });
}
