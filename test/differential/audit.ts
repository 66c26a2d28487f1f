import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { idOf, isHook, type Manifest } from './series.js';

/** The server's own record of what the tools write, less their bookkeeping and the statuses that stand in for nodes. */
export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  omitManagedFields: true,
  rules: [
    { level: 'None', namespaces: ['troupe-system'] },
    {
      level: 'None',
      resources: [
        { group: '', resources: ['*/status'] },
        ...['apps', 'batch'].map((group) => ({ group, resources: ['*/status'] })),
      ],
    },
    { level: 'RequestResponse', users: ['admin'], verbs: ['create', 'update', 'patch'] },
  ],
};

interface AuditEvent {
  readonly requestURI: string;
  readonly verb: string;
  readonly responseStatus?: { readonly code: number };
  readonly responseObject?: Manifest;
}

export interface Write {
  readonly id: string;
  readonly path: string;
  readonly isCreation: boolean;
  readonly isHook: boolean;
  readonly resourceVersion: number;
  readonly namespace: string | undefined;
}

const isBookkeeping = ({ kind, metadata, type }: Manifest): boolean =>
  type === 'helm.sh/release.v1' || !metadata.uid || (kind === 'Namespace' && metadata.name === 'troupe-system');

function writesIn(line: string): Write[] {
  const { requestURI, verb, responseStatus, responseObject: object } = JSON.parse(line) as AuditEvent;
  const { pathname, searchParams } = new URL(requestURI, 'https://localhost');
  if (!object || (responseStatus?.code ?? 500) >= 300 || searchParams.has('dryRun') || isBookkeeping(object)) return [];
  const { name, namespace, resourceVersion } = object.metadata;
  const path = verb === 'create' ? `${pathname}/${name}` : pathname;
  const isCreation = responseStatus?.code === 201;
  return [
    { id: idOf(object), path, namespace, isCreation, isHook: isHook(object), resourceVersion: Number(resourceVersion) },
  ];
}

export class AuditLog {
  readonly #writes: Write[] = [];
  #offset = 0;

  constructor(private readonly file: string) {}

  /** All that have been logged, in the order that they were stored. */
  writes(): readonly Write[] {
    const log = openSync(this.file, 'r');
    const buffer = Buffer.alloc(fstatSync(log).size - this.#offset);
    readSync(log, buffer, 0, buffer.length, this.#offset);
    closeSync(log);
    const whole = buffer.subarray(0, buffer.lastIndexOf('\n') + 1);
    this.#offset += whole.length;
    this.#writes.push(...whole.toString().split('\n').filter(Boolean).flatMap(writesIn));
    return this.#writes.toSorted((a, b) => a.resourceVersion - b.resourceVersion);
  }
}
