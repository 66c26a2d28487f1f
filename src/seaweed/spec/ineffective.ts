import { isSame } from '../../index.js';
import { hasGroups, hasHostPaths, INHERITED } from './pools.js';
import { hasEmbeddedS3, type Persistence, type Spec, type Stateful } from './schema.js';
import { missingForSftp } from './sftp.js';
import { isSet, WITHOUT_EFFECT } from './unsupported.js';

/** Fields by their path below `spec`, and why they have no effect. Those that are not set are not reported. */
type Finding = readonly [fields: Readonly<Record<string, unknown>>, why: string];

/** The fields of `spec.volume` that count even when topology groups replace its servers, or are reported elsewhere. */
const COUNT_WITH_GROUPS = [...INHERITED, ...WITHOUT_EFFECT, 'labels', 'annotations', 'ingress', 'replicas', 'kind'];

const under = (prefix: string, fields: object): Finding[0] =>
  Object.fromEntries(Object.entries(fields).map(([field, value]) => [`${prefix}.${field}`, value]));

/** The fields that describe a new claim, without the defaults that the SeaweedFS operator's CRD fills in. */
function claimFieldsOf(persistence: Persistence): object {
  const { accessModes, resources, storageClassName, selector, volumeName, volumeMode, dataSource } = persistence;
  return {
    accessModes: !isSame(accessModes, ['ReadWriteOnce']) && accessModes,
    resources: !isSame(resources, { requests: { storage: '4Gi' } }) && resources,
    ...{ storageClassName, selector, volumeName, volumeMode, dataSource },
    ...{ annotations: persistence.annotations, labels: persistence.labels },
  };
}

function* persistenceFindings({ master, filer, worker }: Spec): Iterable<Finding> {
  for (const [name, settings] of Object.entries({ master, filer, worker })) {
    if (!settings?.persistence) continue;
    const { enabled, existingClaim } = settings.persistence;
    const claim = under(`${name}.persistence`, claimFieldsOf(settings.persistence));
    if (!enabled) yield [{ [`${name}.persistence.existingClaim`]: existingClaim, ...claim }, 'it is not enabled'];
    else if (existingClaim) yield [claim, 'existingClaim is used as it is'];
    else if (name === 'worker') yield [claim, 'without existingClaim, a worker gets an emptyDir'];
  }
}

function* volumeFindings(spec: Spec): Iterable<Finding> {
  const { volume, volumeServerDiskCount = 1 } = spec;
  if (!volume) return;
  if (hasGroups(spec)) {
    const own = Object.entries(volume).filter(([field]) => !COUNT_WITH_GROUPS.includes(field));
    yield [under('volume', Object.fromEntries(own)), 'topology groups do not inherit it'];
  } else if (hasHostPaths(volume)) {
    const { storageClassName, storageSelector, storageAnnotations, storageLabels } = volume;
    const storage = { storageClassName, storageSelector, storageAnnotations, storageLabels };
    yield [
      { volumeServerDiskCount: volumeServerDiskCount > 1, ...under('volume', storage) },
      'hostPath names the disks',
    ];
  }
  if (volume.kind === 'DaemonSet') yield [{ 'volume.service': volume.service }, 'a DaemonSet has only a headless one'];
}

function* filerFindings({ filer, s3 }: Spec): Iterable<Finding> {
  if (!filer || hasEmbeddedS3(filer)) return;
  const fields = {
    iam: filer.iam === false,
    iceberg: filer.iceberg && filer.iceberg.enabled !== false,
    s3Ingress: filer.s3Ingress?.enabled && (!s3 || s3.ingress?.enabled),
  };
  yield [under('filer', fields), 'it needs spec.filer.s3'];
}

function* secretFindings({ master, filer, s3, sftp }: Spec): Iterable<Finding> {
  const isPartial = (secret: Stateful['configSecret']): boolean => Boolean(secret?.name) !== Boolean(secret?.key);
  yield [
    { 'master.configSecret': isPartial(master?.configSecret), 'filer.configSecret': isPartial(filer?.configSecret) },
    'it needs both name and key',
  ];
  const optional = {
    's3.configSecret.optional': s3?.configSecret?.optional,
    'filer.s3.configSecret.optional': filer?.s3?.configSecret?.optional,
    'sftp.userStoreSecret.optional': sftp?.userStoreSecret?.optional,
  };
  yield [optional, 'a gateway does not start without its users'];
}

function* componentFindings(spec: Spec): Iterable<Finding> {
  const { master, filer, s3, sftp, admin, worker } = spec;
  for (const [name, settings] of Object.entries({ master, filer, s3, sftp, admin, worker })) {
    yield [{ [`${name}.requests.storage`]: settings?.requests?.storage }, 'it sizes only the disks of volume servers'];
  }
  if (!admin) yield [{ worker }, 'it needs spec.admin'];
  if (worker && !worker.metricsPort) {
    const { readinessProbe, livenessProbe } = worker;
    yield [under('worker', { readinessProbe, livenessProbe }), 'a worker has probes only with metricsPort'];
  }
  const missing = missingForSftp(spec);
  yield [{ sftp: missing }, `it needs ${missing.join(' and ')}`];
  yield [{ 'sftp.ingress': sftp?.ingress?.enabled }, 'an Ingress does not carry SSH'];
}

/** Fields that Troupe implements, but that the rest of this spec leaves without effect. */
export function ineffectiveFieldsIn(spec: Spec): string[] {
  return [volumeFindings, persistenceFindings, filerFindings, secretFindings, componentFindings]
    .flatMap((find) => [...find(spec)])
    .flatMap(([fields, why]) =>
      Object.keys(fields).flatMap((field) => (isSet(fields[field]) ? `spec.${field} (${why})` : [])),
    );
}
