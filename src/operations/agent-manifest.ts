import { addressOf } from '../adapters/kubernetes/kubeconfig.js';
import { RBAC_GROUP } from '../resources/access.js';
import { InvalidField } from '../resources/selectors.js';
import { digestOfPassword } from '../resources/tunnel.js';
import { toYaml } from '../resources/yaml.js';
import { TUNNEL_AGENT as NAME } from '../resources/marks.js';
import { AGENT_NAMESPACE, authorityDataOf, isVerifiable, type ServerAddress } from './server-address.js';

const MOUNT = '/etc/troupe';

export interface AgentInstall extends ServerAddress {
  readonly cluster: string;
  /** Troupe's own image, whose entry point is `troupe`. */
  readonly image: string;
}

function podOf({ cluster, server, image, certificateAuthority }: AgentInstall): object {
  const flags = [
    `--server=${addressOf(server)}`,
    `--cluster=${cluster}`,
    `--token-file=${MOUNT}/token`,
    ...(certificateAuthority === undefined ? [] : [`--ca=${MOUNT}/ca.crt`]),
  ];
  const container = {
    name: 'agent',
    image,
    // The kubelet would expand `$(NAME)`.
    args: ['agent', ...flags.map((flag) => flag.replaceAll('$', () => '$$'))],
    resources: { requests: { cpu: '20m', memory: '128Mi' }, limits: { memory: '512Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'registration', mountPath: MOUNT, readOnly: true }],
  };
  return {
    serviceAccountName: NAME,
    securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [container],
    volumes: [{ name: 'registration', secret: { secretName: NAME } }],
  };
}

/** What installs the agent on a member, as YAML for `kubectl apply`. It holds the registration token. */
export function agentManifest(install: AgentInstall, token: string): string {
  if (!isVerifiable(install.server)) {
    throw new InvalidField('server', `an agent cannot verify ${addressOf(install.server)}, which is not https`);
  }
  if (!/^\w[\w.:/@-]{0,511}$/.test(install.image)) {
    throw new InvalidField('image', `${JSON.stringify(install.image)} is not the name of an image`);
  }
  const labels = { 'app.kubernetes.io/name': NAME };
  const metadata = { name: NAME, namespace: AGENT_NAMESPACE, labels };
  // A new token starts a new pod.
  const annotations = { 'checksum/token': digestOfPassword(token).slice(0, 16) };
  const objects = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: AGENT_NAMESPACE, labels } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      apiVersion: `${RBAC_GROUP}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: NAME, labels },
      roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', name: NAME, namespace: AGENT_NAMESPACE }],
    },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata,
      data: { token: Buffer.from(token).toString('base64'), 'ca.crt': authorityDataOf(install) },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: {
        replicas: 1,
        selector: { matchLabels: labels },
        template: { metadata: { labels, annotations }, spec: podOf(install) },
      },
    },
  ];
  return objects.map((object) => `---\n${toYaml(object)}`).join('');
}
