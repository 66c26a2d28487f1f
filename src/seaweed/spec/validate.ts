import path from 'node:path';
import { parseQuantity } from '../../index.js';
import { securityProblems } from '../security/validate.js';
import { hasGroups, hasHostPaths, poolsOf } from './pools.js';
import {
  ADMIN_PORT,
  FILER_PORT,
  GRPC_OFFSET,
  ICEBERG_PORT,
  MASTER_PORT,
  S3_PORT,
  SFTP_PORT,
  VOLUME_PORT,
} from './ports.js';
import { hasEmbeddedS3, type Spec, spec as specSchema, type ValidSeaweed } from './schema.js';
import { sizeProblemIn, totalSizeProblems } from './size.js';
import { unknownSecurityIn } from './unsupported.js';

/** The StatefulSet controller puts the name plus 11 characters into a pod label, which holds 63. */
const MAX_WORKLOAD_NAME_LENGTH = 52;
const MAX_GROUPS = 100;

export interface Refusal {
  readonly is: 'refused';
  readonly reason: 'InvalidSpec' | 'SecurityUnsupported';
  readonly message: string;
}

type ValidationResult = { readonly is: 'valid'; readonly seaweed: ValidSeaweed } | Refusal;

function* nameProblems(name: string, spec: Spec): Iterable<string> {
  const room = MAX_WORKLOAD_NAME_LENGTH - '-master'.length;
  if (!/^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name) || name.length > room) {
    yield `metadata.name: Services are named after it, so it must begin with a letter, hold no dot, and have at most ${room} characters`;
  }
  for (const group of Object.keys(spec.volumeTopology ?? {})) {
    const field = `spec.volumeTopology.${group}`;
    if (!/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(group)) yield `${field}: the name must be a DNS label`;
    else if (`${name}-volume-${group}`.length > MAX_WORKLOAD_NAME_LENGTH) {
      yield `${field}: ${name}-volume-${group} must have at most ${MAX_WORKLOAD_NAME_LENGTH} characters`;
    }
  }
}

function* componentProblems(spec: Spec): Iterable<string> {
  const { image, master, filer, s3 } = spec;
  if (!image?.trim()) yield 'spec.image: is required';
  else if (/\s/.test(image)) yield 'spec.image: must not hold white space';
  if (!master) yield 'spec.master: is required';
  else if (master.replicas % 2 === 0) yield 'spec.master.replicas: must be odd, or weed does not start';
  if (!spec.volume && !hasGroups(spec)) yield 'spec.volume: is required';
  if (s3 && !filer) yield 'spec.s3: needs spec.filer';
  if (s3 && hasEmbeddedS3(filer)) yield 'spec.s3: excludes an enabled spec.filer.s3';
  if (master?.persistence?.enabled && master.persistence.existingClaim && master.replicas > 1) {
    yield 'spec.master.persistence.existingClaim: masters cannot share a claim, so spec.master.replicas must be 1';
  }
  for (const [name, settings] of Object.entries({ master, filer })) {
    if (settings?.config?.trim() && settings.configSecret) {
      yield `spec.${name}.config: excludes spec.${name}.configSecret`;
    }
  }
  if (spec.admin?.credentialsSecret && !spec.admin.credentialsSecret.name) {
    yield 'spec.admin.credentialsSecret: needs a name';
  }
  // Starting without the identities would open the gateway to everyone.
  const identities = { s3: s3?.configSecret, 'filer.s3': hasEmbeddedS3(filer) ? filer?.s3?.configSecret : undefined };
  for (const [name, secret] of Object.entries(identities)) {
    if (secret && !(secret.name && secret.key)) yield `spec.${name}.configSecret: needs both name and key`;
  }
}

function* storageProblems(name: string, spec: Spec): Iterable<string> {
  const { volume } = spec;
  if (volume?.kind === 'DaemonSet' && !hasHostPaths(volume)) yield 'spec.volume.hostPath: a DaemonSet needs it';
  if (volume?.kind === 'DaemonSet' && hasGroups(spec)) {
    yield 'spec.volume.kind: a DaemonSet excludes spec.volumeTopology';
  }
  const paths = (volume?.hostPath ?? []).map((each) => path.posix.join(each.path, '/'));
  for (const [i, each] of paths.entries()) {
    if (!volume?.hostPath?.[i]?.path.startsWith('/')) yield `spec.volume.hostPath[${i}].path: must be an absolute path`;
    else if (paths.indexOf(each) < i) yield `spec.volume.hostPath[${i}].path: repeats an earlier path`;
  }
  for (const { group, settings } of poolsOf(name, spec)) {
    if (hasHostPaths(settings) || parseQuantity(settings.requests?.storage ?? 0)) continue;
    const field = group === undefined ? 'spec.volume' : `spec.volumeTopology.${group}`;
    yield `${field}.requests.storage: is required, and must be more than 0. It is the size of each volume server's claim, and has no default`;
  }
}

function* portProblems({ master, volume, volumeTopology = {}, filer, s3, admin, sftp }: Spec): Iterable<string> {
  const withGrpc = (port: number): number[] => [port, port + GRPC_OFFSET];
  const embedded = hasEmbeddedS3(filer) ? [...withGrpc(S3_PORT), filer?.iceberg?.port ?? ICEBERG_PORT] : [];
  const servers = [
    ['master', master, withGrpc(MASTER_PORT)],
    ['volume', volume, withGrpc(VOLUME_PORT)],
    ['filer', filer, [...withGrpc(FILER_PORT), ...embedded]],
    ['s3', s3, withGrpc(s3?.port ?? S3_PORT)],
    ['admin', admin, withGrpc(ADMIN_PORT)],
    ['sftp', sftp, [sftp?.port ?? SFTP_PORT]],
    ...Object.entries(volumeTopology).map(
      ([name, group]) => [`volumeTopology.${name}`, group, withGrpc(VOLUME_PORT)] as const,
    ),
  ] as const;
  for (const [name, settings, taken] of servers) {
    if (taken.some((port) => port === settings?.metricsPort)) {
      yield `spec.${name}.metricsPort: weed uses that port already`;
    }
  }
}

export function fieldAt(steps: readonly PropertyKey[]): string {
  return `spec${steps.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('')}`;
}

export const invalid = (problems: readonly string[]): Refusal => ({
  is: 'refused',
  reason: 'InvalidSpec',
  message: problems.join('; '),
});

/** Validates a Seaweed. Each reported problem begins with the path of a field. */
export function validateSpec({ name, namespace }: Omit<ValidSeaweed, 'spec'>, raw: unknown): ValidationResult {
  const sizeProblem = sizeProblemIn(raw);
  if (sizeProblem) return invalid([sizeProblem]);
  const security = unknownSecurityIn(raw);
  if (security.length > 0) {
    const message = `Troupe cannot provide ${security.join(', ')}, and deploys nothing without the security that was asked for`;
    return { is: 'refused', reason: 'SecurityUnsupported', message };
  }
  const { data: spec, error } = specSchema.safeParse(raw ?? {});
  if (!spec) return invalid(error.issues.map((issue) => `${fieldAt(issue.path)}: ${issue.message}`));
  // Checked first, because the time that the checks below take grows with the number of groups.
  if (Object.keys(spec.volumeTopology ?? {}).length > MAX_GROUPS) {
    return invalid([`spec.volumeTopology: must have at most ${MAX_GROUPS} groups`]);
  }
  const problems = [
    ...nameProblems(name, spec),
    ...componentProblems(spec),
    ...storageProblems(name, spec),
    ...portProblems(spec),
    ...securityProblems(spec),
    ...totalSizeProblems(name, spec),
  ];
  const { image, master } = spec;
  if (problems.length > 0 || !image || !master) return invalid(problems);
  return { is: 'valid', seaweed: { name, namespace, spec: { ...spec, image, master } } };
}
