import { poolsOf } from '../spec/pools.js';
import type { ValidSeaweed } from '../spec/schema.js';

export const commonNameOf = ({ name }: ValidSeaweed): string => `${name}.seaweedfs`;

/**
 * The SeaweedFS operator's names, and those that pods advertise, which have no `.svc`. A DaemonSet's pods advertise
 * their IP addresses, which no shared certificate can list. weed checks a peer's CA and never its name.
 */
export function dnsNamesOf({ name, namespace, spec }: ValidSeaweed): string[] {
  const sets = [`${name}-master`, `${name}-volume`, `${name}-filer`, ...poolsOf(name, spec).map((pool) => pool.name)];
  const domains = [namespace, `${namespace}.svc`, `${namespace}.svc.cluster.local`];
  const names = [
    'localhost',
    ...sets.flatMap((set) => [set, `${set}-peer`]),
    ...['admin', 'worker', 's3'].map((component) => `${name}-${component}`),
    ...domains.flatMap((domain) => sets.map((set) => `*.${set}-peer.${domain}`)),
    ...domains.slice(1).map((domain) => `*.${domain}`),
    ...['master', 'filer', 'admin', 's3'].map((component) => `${name}-${component}.${namespace}`),
  ];
  return [...new Set(names)];
}
