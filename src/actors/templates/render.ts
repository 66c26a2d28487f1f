import { z } from 'zod';
import { annotationOf, readStored, type Stored } from '../../resources/meta.js';
import { PRE_DELETE } from '../../resources/ocm/addon.js';
import {
  DEFAULT_INSTALL_NAMESPACE,
  type DeploymentConfigSpec,
  deploymentConfigSpec,
  type TemplateSpec,
} from '../../resources/ocm/configs.js';
import type { Blueprint } from '../shared/revisions.js';
import {
  asManifest,
  describe,
  groupKindOf,
  identityOf,
  idOf,
  type Manifest,
  NAMESPACE,
  parsed,
  RenderError,
} from './manifest.js';
import { adjustPods, type Mount } from './pods.js';
import { substitute } from './variables.js';

export const OBJECT_LIMIT = 2000;
export const SIZE_LIMIT = 8 * 1024 * 1024;

const IMAGE_REGISTRIES = 'open-cluster-management.io/image-registries';
/** Older add-ons mark their hooks with this label. */
const PRE_DELETE_LABEL = 'open-cluster-management.io/addon-pre-delete';
const HUB_KUBECONFIG_FOLDER = '/managed/hub-kubeconfig';
const PROXY_CA = { folder: '/managed/proxy-ca', key: 'ca-bundle.crt' };

const subjects = z.looseObject({ subjects: z.array(z.looseObject({})).nullish() });

export interface Rendering {
  readonly objects: readonly Manifest[];
  /** Jobs and Pods that run at removal. */
  readonly hooks: readonly Manifest[];
  /** Where the add-on's agent runs, and so where its credentials go. */
  readonly namespace: string;
}

export interface Destination {
  readonly addon: string;
  readonly cluster: Stored;
  readonly by: 'push' | 'agent';
}

export const hubKubeconfigSecretOf = (addon: string): string => `${addon}-hub-kubeconfig`;
export const signedSecretOf = (addon: string, signer: string): string =>
  `${addon}-${signer.replaceAll('/', '-')}-client-cert`;

/** All that a rendering takes from the cluster, beside its name. */
export function clusterInputsOf(cluster: Stored): unknown {
  return [cluster.metadata.labels, annotationOf(cluster, IMAGE_REGISTRIES)];
}

function registriesFor(config: DeploymentConfigSpec | undefined, cluster: Stored): DeploymentConfigSpec['registries'] {
  const annotation = annotationOf(cluster, IMAGE_REGISTRIES);
  if (config?.registries?.length || !annotation) return config?.registries;
  const read = readStored(deploymentConfigSpec.pick({ registries: true }), annotation);
  if (!read)
    throw new RenderError(`the cluster's annotation ${IMAGE_REGISTRIES} is not JSON with a list of registries`);
  return read.registries;
}

function credentialMounts(addon: string, { registration = [] }: TemplateSpec): Mount[] {
  return registration.map(({ type, customSigner }) => {
    if (type === 'KubeClient') {
      return {
        name: 'hub-kubeconfig',
        mountPath: HUB_KUBECONFIG_FOLDER,
        source: { secret: { secretName: hubKubeconfigSecretOf(addon) } },
      };
    }
    if (!customSigner) throw new RenderError('spec.registration: a CustomSigner entry has no customSigner');
    const folder = customSigner.signerName.replaceAll('/', '-');
    const secret = { secretName: signedSecretOf(addon, customSigner.signerName) };
    return { name: `cert-${folder.replaceAll('.', '-')}`, mountPath: `/managed/${folder}`, source: { secret } };
  });
}

function proxyParts(
  addon: string,
  config: DeploymentConfigSpec | undefined,
): { env: [string, string][]; mounts: Mount[]; objects: Manifest[] } {
  const { httpProxy, httpsProxy, noProxy, caBundle } = config?.proxyConfig ?? {};
  const env = Object.entries({ HTTP_PROXY: httpProxy, HTTPS_PROXY: httpsProxy, NO_PROXY: noProxy }).flatMap(
    ([name, value]): [string, string][] =>
      value
        ? [
            [name, value],
            [name.toLowerCase(), value],
          ]
        : [],
  );
  if (!caBundle) return { env, mounts: [], objects: [] };
  const metadata = { name: `${addon}-proxy-ca`, namespace: DEFAULT_INSTALL_NAMESPACE };
  const objects = [
    {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata,
      data: { [PROXY_CA.key]: Buffer.from(caBundle, 'base64').toString() },
    },
  ];
  if (env.length === 0) return { env, mounts: [], objects };
  const mount = { name: 'proxy-ca-bundle', mountPath: PROXY_CA.folder, source: { configMap: { name: metadata.name } } };
  return { env: [...env, ['CA_BUNDLE_FILE_PATH', `${PROXY_CA.folder}/${PROXY_CA.key}`]], mounts: [mount], objects };
}

function inNamespace(manifest: Manifest, namespace: string): Manifest {
  return { ...manifest, metadata: { ...manifest.metadata, namespace } };
}

function moved(manifest: Manifest, namespace: string): Manifest {
  const kind = groupKindOf(manifest);
  if (kind === NAMESPACE) return { ...manifest, metadata: { ...manifest.metadata, name: namespace } };
  const placed = manifest.metadata.namespace ? inNamespace(manifest, namespace) : manifest;
  if (!/^(Cluster)?RoleBinding\.rbac\./.test(kind)) return placed;
  const listed = parsed(subjects, manifest, describe(identityOf(manifest))).subjects;
  return listed ? { ...placed, subjects: listed.map((subject) => ({ ...subject, namespace })) } : placed;
}

function isHook({ kind, metadata: { annotations = {}, labels = {} } }: Manifest): boolean {
  return (kind === 'Job' || kind === 'Pod') && (PRE_DELETE in annotations || PRE_DELETE_LABEL in labels);
}

/** Moving every Namespace to one name can repeat it. Any other repeat is a mistake. */
function withoutRepeats(manifests: readonly Manifest[]): Manifest[] {
  const byId = new Map<string, Manifest>();
  for (const manifest of manifests) {
    const identity = identityOf(manifest);
    if (!byId.has(idOf(identity))) byId.set(idOf(identity), manifest);
    else if (groupKindOf(manifest) !== NAMESPACE) throw new RenderError(`the template has ${describe(identity)} twice`);
  }
  return [...byId.values()];
}

/** What a template and a config come to on one cluster. Throws `RenderError`. */
export function render({ template, config }: Blueprint, { addon, cluster, by }: Destination): Rendering {
  const sources = template.agentSpec.workload?.manifests ?? [];
  if (sources.length === 0)
    throw new RenderError('the template has no manifests. To uninstall, deselect the cluster or delete the add-on');
  if (sources.length > OBJECT_LIMIT)
    throw new RenderError(`the template has ${sources.length} objects, and the limit is ${OBJECT_LIMIT}`);
  const tooLarge = new RenderError('the rendered manifests are larger than the limit of 8 MiB');

  const target = config && (config.agentInstallNamespace ?? DEFAULT_INSTALL_NAMESPACE);
  const overridable: [string, string][] = template.registration
    ? [['HUB_KUBECONFIG', `${HUB_KUBECONFIG_FOLDER}/kubeconfig`]]
    : [];
  const fixed: [string, string][] = [
    ['CLUSTER_NAME', cluster.metadata.name],
    ...(target ? [['INSTALL_NAMESPACE', target] as [string, string]] : []),
  ];
  const custom = (config?.customizedVariables ?? []).map(({ name, value = '' }): [string, string] => [name, value]);
  const values = new Map([...overridable, ...custom, ...fixed]);
  let size = 0;
  const count = (length: number): void => {
    if ((size += length) > 2 * SIZE_LIMIT) throw tooLarge;
  };
  const filled = sources.map((source, i) =>
    asManifest(substitute(source, { values, clusterLabels: cluster.metadata.labels, count }), i),
  );

  const proxy = proxyParts(addon, config);
  const changes = {
    env: [...[...overridable, ...fixed].map(([name]) => [name, values.get(name) ?? ''] as const), ...proxy.env],
    mounts: [...credentialMounts(addon, template), ...proxy.mounts],
    config,
    registries: registriesFor(config, cluster),
    withoutRepeats: by === 'push',
  };
  const placed = filled.map((manifest) => adjustPods(target ? moved(manifest, target) : manifest, changes));
  const namespace =
    target ||
    (placed.find(({ kind }) => kind === 'Deployment' || kind === 'DaemonSet')?.metadata.namespace ??
      DEFAULT_INSTALL_NAMESPACE);
  const all = withoutRepeats([...placed, ...proxy.objects.map((object) => inNamespace(object, namespace))]);
  if (Buffer.byteLength(JSON.stringify(all)) > SIZE_LIMIT) throw tooLarge;
  return { objects: all.filter((manifest) => !isHook(manifest)), hooks: all.filter(isHook), namespace };
}
