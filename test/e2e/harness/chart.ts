import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { certificateFor } from './certificate.js';
import { IMAGES, NAMESPACE, TROUPE_HOST } from './names.js';
import type { KubeNode } from './node/node.js';

const [repository, tag] = IMAGES.troupe.split(':');

const VALUES = {
  image: { repository, tag },
  replicas: 2,
  controllers: ['clusters', 'placements', 'addons', 'seaweed'],
  redis: { bundled: { image: IMAGES.redis } },
  api: { enabled: true },
  tlsSecret: 'troupe-tls',
};

/** Lets the tests' Placements, which are in `default`, select every cluster. */
const BINDING = {
  apiVersion: 'cluster.open-cluster-management.io/v1beta2',
  kind: 'ManagedClusterSetBinding',
  metadata: { name: 'global', namespace: 'default' },
  spec: { clusterSet: 'global' },
};

/** Installs Troupe as a user would, in a namespace that admits only `restricted` pods, and waits until it is ready. */
export async function installChart(node: KubeNode): Promise<void> {
  const write = (name: string, content: string): string => {
    writeFileSync(path.join(node.folder, name), content);
    return path.join(node.folder, name);
  };
  const kubectl = (...args: string[]): Promise<string> => node.run(['kubectl', ...args]);
  const { certificate, key } = await certificateFor([TROUPE_HOST]);
  const tls = [`--cert=${write('troupe.crt', certificate)}`, `--key=${write('troupe.key', key)}`];
  await kubectl('create', 'namespace', NAMESPACE);
  await kubectl('label', 'namespace', NAMESPACE, 'pod-security.kubernetes.io/enforce=restricted');
  await kubectl('-n', NAMESPACE, 'create', 'secret', 'tls', VALUES.tlsSecret, ...tls);
  const values = write('values.json', JSON.stringify(VALUES));
  await node.run(['helm', 'install', 'troupe', 'deploy/chart', '-n', NAMESPACE, '--values', values]);
  await kubectl('-n', NAMESPACE, 'rollout', 'status', 'deployment/troupe', '--timeout=3m');
  await kubectl('apply', '-f', write('binding.json', JSON.stringify(BINDING)));
}
