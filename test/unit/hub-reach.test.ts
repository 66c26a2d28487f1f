import { expect, test } from 'vitest';
import { whyUnreachable } from '../../src/registration/hub-reach.js';

const hub = { list: () => Promise.resolve([{ metadata: { name: 'kube-system', uid: 'hub' } }]) };
const IN_CLUSTER = { origin: 'in-cluster', server: 'https://10.96.0.1' };
const LOOPBACK = { origin: 'kubeconfig', server: 'https://127.0.0.1:6443' };
const FAR = { id: 'far', server: 'https://far.example' };

test.for([
  ['in-cluster', IN_CLUSTER, FAR],
  ['in-cluster', IN_CLUSTER, { id: undefined, server: undefined }],
  ['loopback', LOOPBACK, FAR],
])(
  'an agent elsewhere cannot use the %s address, and the cause names the flag (%#)',
  async ([kind, address, cluster]) => {
    expect(await whyUnreachable(hub, address, cluster)).toContain(`${kind} address ${address.server}: set --hub-url`);
  },
);

test.for([
  ['the in-cluster address, on the hub itself', IN_CLUSTER, { ...FAR, id: 'hub' }],
  ['loopback, when its cluster is on loopback too', LOOPBACK, { ...FAR, server: 'https://localhost:6444' }],
  ['whatever --hub-url says', { ...LOOPBACK, origin: 'flag' }, FAR],
  ['any other address', { origin: 'kubeconfig', server: 'https://hub.example' }, FAR],
])('an agent is given %s', async ([, address, cluster]) => {
  expect(await whyUnreachable(hub, address, cluster)).toBeUndefined();
});
