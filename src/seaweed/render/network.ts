import { Ingresses, ServiceMonitors, Services } from '../kinds.js';
import { type Labels, labelsOf, MANAGED_BY } from '../labels.js';
import { ADMIN_PORT, FILER_PORT, GRPC_OFFSET, MASTER_PORT, S3_PORT, VOLUME_PORT } from '../spec/ports.js';
import { hasEmbeddedS3, type IngressSpec, type ValidSeaweed } from '../spec/schema.js';
import type { Child, Fields } from './child.js';
import { isGateway, portsOf, type Server } from './pod.js';

const UNREADY_ENDPOINTS = { 'service.alpha.kubernetes.io/tolerate-unready-endpoints': 'true' };

interface Backend {
  readonly service: string;
  readonly port: number;
}

interface Endpoints {
  readonly selector?: Labels;
  /** True by default except for a gateway, because servers have to find each other before any of them can be ready. */
  readonly includesUnready?: boolean;
}

export function serviceOf(
  name: string,
  server: Server,
  { selector = server.labels, includesUnready = !isGateway(server) }: Endpoints = {},
): Child {
  const { service } = server.settings;
  const keepsAnnotation = includesUnready && (!service || server.component === 'admin');
  const targetOf = (port: number): number => (port === server.ports.metrics && server.scrapedAt?.port) || port;
  return {
    kind: Services,
    name,
    labels: { ...server.labels, ...selector },
    annotations: keepsAnnotation ? { ...UNREADY_ENDPOINTS, ...service?.annotations } : service?.annotations,
    fields: {
      type: service?.type || 'ClusterIP',
      selector,
      ports: portsOf(server).map(({ name, port }) => ({ name, protocol: 'TCP', port, targetPort: targetOf(port) })),
      publishNotReadyAddresses: includesUnready || undefined,
    },
    extras: { clusterIP: service?.clusterIP || undefined, loadBalancerIP: service?.loadBalancerIP || undefined },
  };
}

export function peerServiceOf(server: Server): Child {
  return { ...serviceOf(`${server.name}-peer`, { ...server, settings: {} }), immutable: { clusterIP: 'None' } };
}

export function monitorsOf({ name, component, labels, ports, scrapedAt }: Server): Child[] {
  if (!ports.metrics) return [];
  const endpoints = [{ port: `${component}-metrics`, path: scrapedAt?.path ?? '/metrics' }];
  const fields = { selector: { matchLabels: labels }, endpoints };
  return [{ kind: ServiceMonitors, name, labels, fields }];
}

function ruleOf(host: string | undefined, { service, port }: Backend, path = '/'): Fields {
  const backend = { service: { name: service, port: { number: port } } };
  return { host, http: { paths: [{ path, pathType: 'Prefix', backend }] } };
}

function backendsOf({ name, spec: { filer, s3 } }: ValidSeaweed): Record<'filer' | 's3', Backend | undefined> {
  const embedded = hasEmbeddedS3(filer) ? { service: `${name}-filer`, port: S3_PORT } : undefined;
  return {
    filer: filer && { service: `${name}-filer`, port: FILER_PORT },
    s3: s3 ? { service: `${name}-s3`, port: s3.port ?? S3_PORT } : embedded,
  };
}

/** The one Ingress of `hostSuffix`. `servers` are the volume servers that have a Service of their own. */
export function sharedIngressOf(seaweed: ValidSeaweed, servers: readonly string[]): Child[] {
  const { name, spec } = seaweed;
  const volumes = servers.map((service) => [service, { service, port: VOLUME_PORT }] as const);
  const rules = [...Object.entries(backendsOf(seaweed)), ...volumes].flatMap(([host, backend]) =>
    backend && spec.hostSuffix ? [ruleOf(`${host}.${spec.hostSuffix}`, backend)] : [],
  );
  if (rules.length === 0) return [];
  return [{ kind: Ingresses, name: `${name}-ingress`, labels: labelsOf(name, 'ingress'), fields: { rules } }];
}

/** Volume servers have no Service in common but the headless one of their workload, `volumeSet`. */
export function componentIngressesOf(seaweed: ValidSeaweed, volumeSet: string | undefined): Child[] {
  const { name, spec } = seaweed;
  const { filer, s3 } = backendsOf(seaweed);
  const routes: [component: string, IngressSpec | undefined, Backend | undefined][] = [
    ['master', spec.master.ingress, { service: `${name}-master`, port: MASTER_PORT }],
    ['volume', spec.volume?.ingress, volumeSet ? { service: `${volumeSet}-peer`, port: VOLUME_PORT } : undefined],
    ['filer', spec.filer?.ingress, filer],
    ['filer-grpc', spec.filer?.grpcIngress, filer && { ...filer, port: FILER_PORT + GRPC_OFFSET }],
    ['s3', spec.s3?.ingress?.enabled ? spec.s3.ingress : spec.filer?.s3Ingress, s3],
    ['admin', spec.admin?.ingress, { service: `${name}-admin`, port: ADMIN_PORT }],
  ];
  return routes.flatMap(([component, ingress, backend]) => {
    if (!ingress?.enabled || !backend) return [];
    const tls = ingress.tls?.map(({ hosts, secretName }) => ({ hosts, secretName: secretName || undefined }));
    return {
      kind: Ingresses,
      name: `${name}-${component}-ingress`,
      labels: { ...labelsOf(name, component), [MANAGED_BY]: 'seaweedfs-operator-component' },
      annotations: ingress.annotations,
      fields: { rules: [ruleOf(ingress.host || undefined, backend, ingress.path || undefined)], tls },
      extras: { ingressClassName: ingress.className || undefined },
    };
  });
}
