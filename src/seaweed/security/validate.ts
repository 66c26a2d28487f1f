import type { Common, Spec } from '../spec/schema.js';
import { CONFIG_MOUNT, TLS_MOUNT } from './layout.js';
import { isSecured, settingsOf } from './settings.js';

const MOUNTS = [CONFIG_MOUNT, TLS_MOUNT];

function* hidingProblems(
  path: string,
  { volumes = [], volumeMounts = [] }: Common,
  hasMounts: boolean,
): Iterable<string> {
  // Also without security: by these names Troupe knows that the pods use a Secret, which it may then overwrite.
  for (const { name } of volumes.filter((volume) => MOUNTS.some((mount) => mount.name === volume.name))) {
    yield `${path}.volumes: the name ${name} is taken by the Seaweed's keys and certificates`;
  }
  for (const { mountPath } of hasMounts ? volumeMounts : []) {
    if (MOUNTS.some((mount) => `${mountPath}/`.startsWith(`${mount.mountPath}/`))) {
      yield `${path}.volumeMounts: ${mountPath} would hide the Seaweed's keys and certificates`;
    }
  }
}

/** A weed that does not find its security.toml starts all the same, in plain text. */
export function* securityProblems(spec: Spec): Iterable<string> {
  const hasMounts = isSecured(settingsOf(spec));
  const { master, volume, filer, s3, admin, worker, sftp, volumeTopology = {} } = spec;
  for (const [name, own] of Object.entries({ master, volume, filer, s3, admin, worker, sftp })) {
    if (own) yield* hidingProblems(`spec.${name}`, own, hasMounts);
  }
  for (const [name, own] of Object.entries(volumeTopology)) {
    yield* hidingProblems(`spec.volumeTopology.${name}`, own, hasMounts);
  }
  const { kind, group } = (spec.tls?.enabled ? spec.tls.issuerRef : undefined) ?? {};
  if (kind && (group || 'cert-manager.io') === 'cert-manager.io' && !['Issuer', 'ClusterIssuer'].includes(kind)) {
    yield 'spec.tls.issuerRef.kind: must be one of Issuer, ClusterIssuer';
  }
}
