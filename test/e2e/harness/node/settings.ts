import { generateKeyPairSync } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { kubeconfigFor } from '../../../../src/cli/dev/lab.js';
import { certificateFor } from '../certificate.js';
import { ADMIN_TOKEN, HUB_URL, IMAGES, NODE_IP, POD_RANGE, REGISTRY_PORT, SERVICE_RANGE } from '../names.js';
import type { Programs } from '../programs.js';

const containerd = (folder: string, { cniPlugins }: Programs): string => `
version = 2
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "${folder}/containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/${IMAGES.pause}"
# A profile would be loaded into the machine's kernel.
disable_apparmor = true
disable_hugetlb_controller = true
# Root in a sandbox may not be allowed to lower a score.
restrict_oom_score_adj = true
cni.bin_dir = "${cniPlugins}"
cni.conf_dir = "${folder}/cni"
registry.config_path = "${folder}/registries"
`;

/** Routed links, because Services on a bridge need a kernel module that the machine may not have loaded. */
const POD_NETWORK = {
  cniVersion: '0.4.0',
  name: 'pods',
  plugins: [{ type: 'ptp', ipam: { type: 'host-local', subnet: POD_RANGE, routes: [{ dst: '0.0.0.0/0' }] } }],
};

const kubelet = (folder: string): object => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: `unix://${folder}/containerd.sock`,
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  clusterDNS: [NODE_IP],
  clusterDomain: 'cluster.local',
  resolvConf: '',
  maxPods: 250,
  // Tests pull missing images side by side, and must not be told of a rate limit instead.
  registryPullQPS: 0,
  serializeImagePulls: false,
  // An image that is collected could not be pulled again, and the machine's memory is not the node's business.
  imageGCHighThresholdPercent: 100,
  evictionHard: { 'memory.available': '0%' },
  // The rest keeps it from changing the machine, or from asking for changes.
  protectKernelDefaults: true,
  failSwapOn: false,
  oomScoreAdj: 0,
  makeIPTablesUtilChains: false,
  volumePluginDir: '/var/lib/volume-plugins',
});

/** containerd 1.6 ignores a file that has no `host`, and would try Docker Hub itself. */
const REGISTRY = `
server = "http://127.0.0.1:${REGISTRY_PORT}"
[host."http://127.0.0.1:${REGISTRY_PORT}"]
`;

const COREFILE = `
cluster.local {
  bind ${NODE_IP}
  kubernetes {
    kubeconfig kubeconfig hub
  }
}
`;

/** Writes the files that the node's programs read. */
export async function writeSettings(folder: string, programs: Programs): Promise<void> {
  const serviceIp = SERVICE_RANGE.replace(/0\/\d+$/, '1');
  const { certificate, key } = await certificateFor(['kubernetes.default.svc', '127.0.0.1', NODE_IP, serviceIp]);
  const accounts = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
  const files = {
    'hub.crt': certificate,
    'hub.key': key,
    'accounts.key': accounts.export({ type: 'sec1', format: 'pem' }),
    'tokens.csv': `${ADMIN_TOKEN},admin,admin,system:masters\n`,
    kubeconfig: kubeconfigFor({ name: 'hub', url: HUB_URL, certificate }, { token: ADMIN_TOKEN }),
    'containerd.toml': containerd(folder, programs),
    'cni/pods.conflist': JSON.stringify(POD_NETWORK),
    'registries/docker.io/hosts.toml': REGISTRY,
    'kubelet.json': JSON.stringify(kubelet(folder)),
    Corefile: COREFILE,
    'resolv.conf': `nameserver ${NODE_IP}\nsearch cluster.local\noptions ndots:3\n`,
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  }
}
