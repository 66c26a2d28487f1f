import { type Manifest, RenderError } from '../domain/manifest.js';
import type { DeploymentConfigSpec, TemplateSpec } from '../resources/ocm/configs.js';

// What an add-on's pods get beyond their manifests: credentials for the hub, and proxy settings.

const HUB_KUBECONFIG_FOLDER = '/managed/hub-kubeconfig';
export const HUB_KUBECONFIG = `${HUB_KUBECONFIG_FOLDER}/kubeconfig`;
const PROXY_CA = { folder: '/managed/proxy-ca', key: 'ca-bundle.crt' };

export type Pair = readonly [name: string, value: string];

export interface Additions {
  readonly env: readonly Pair[];
  readonly mounts: readonly { readonly name: string; readonly mountPath: string; readonly source: object }[];
  /** They have no namespace yet. */
  readonly objects: readonly Manifest[];
}

export const hubKubeconfigSecretOf = (addon: string): string => `${addon}-hub-kubeconfig`;
export const signedSecretOf = (addon: string, signer: string): string =>
  `${addon}-${signer.replaceAll('/', '-')}-client-cert`;

export function credentialMounts(addon: string, { registration = [] }: TemplateSpec): Additions['mounts'] {
  return registration.map(({ type, customSigner }) => {
    if (type === 'KubeClient') {
      const secret = { secretName: hubKubeconfigSecretOf(addon) };
      return { name: 'hub-kubeconfig', mountPath: HUB_KUBECONFIG_FOLDER, source: { secret } };
    }
    if (!customSigner) throw new RenderError('spec.registration: a CustomSigner entry has no customSigner');
    const folder = customSigner.signerName.replaceAll('/', '-');
    const secret = { secretName: signedSecretOf(addon, customSigner.signerName) };
    return { name: `cert-${folder.replaceAll('.', '-')}`, mountPath: `/managed/${folder}`, source: { secret } };
  });
}

export function proxyParts(addon: string, config: DeploymentConfigSpec | undefined): Additions {
  const { httpProxy, httpsProxy, noProxy, caBundle } = config?.proxyConfig ?? {};
  const env = Object.entries({ HTTP_PROXY: httpProxy, HTTPS_PROXY: httpsProxy, NO_PROXY: noProxy }).flatMap(
    ([name, value]) => (value ? [name, name.toLowerCase()].map((variant): Pair => [variant, value]) : []),
  );
  if (!caBundle) return { env, mounts: [], objects: [] };
  const name = `${addon}-proxy-ca`;
  const data = { [PROXY_CA.key]: Buffer.from(caBundle, 'base64').toString() };
  const objects = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data }];
  if (env.length === 0) return { env, mounts: [], objects };
  const mount = { name: 'proxy-ca-bundle', mountPath: PROXY_CA.folder, source: { configMap: { name } } };
  return { env: [...env, ['CA_BUNDLE_FILE_PATH', `${PROXY_CA.folder}/${PROXY_CA.key}`]], mounts: [mount], objects };
}
