import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { z } from 'zod';
import { Denied, invalid, waiting } from '../../domain/install/errors.js';
import { CRD, groupKindOf, identityOf, type Manifest } from '../../domain/manifest.js';
import { isMarkedToKeep } from '../../domain/removal/data.js';
import type { KubeApi } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { Secrets } from '../../resources/core.js';
import { type KindName, metadataOf } from '../../resources/kind.js';
import { FIELD_MANAGER, HELM_MANAGER } from '../../resources/marks.js';
import { annotationOf, keyOf, readStored, type Stored, storedObject } from '../../resources/meta.js';
import type { Values } from '../../resources/values.js';
import type { ApplyOptions } from '../source.js';
import { chartObjectsIn } from './output.js';
import type { Predecessor } from './release.js';
import type { ChartRevision } from './revision.js';
import { merged } from './values.js';

// Taking over from Helm. Its own records are read, and never changed.

const RECORD_LIMIT = 64 * 1024 * 1024;
const helmRecord = z.object({
  manifest: z.string().default(''),
  chart: z.object({ metadata: z.object({ version: z.string() }) }),
});

const fieldOwner = z.looseObject({
  manager: z.string().default(''),
  subresource: z.string().optional(),
  fieldsV1: z.custom<Values>().default({}),
});
const withOwners = z.object({ metadata: z.object({ managedFields: z.array(fieldOwner).default([]) }) });

export interface HelmRelease extends Predecessor {
  /** Its objects, as the start of an inventory. */
  readonly entries: ApplyOptions['inherited'];
}

const statusOf = ({ metadata }: Stored): string => metadata.labels?.status ?? '';

async function readRecord(api: KubeApi, { metadata }: Stored): Promise<z.infer<typeof helmRecord>> {
  const stored = Buffer.from((await api.get(Secrets, metadata))?.data?.release ?? '', 'base64').toString();
  const json = await promisify(gunzip)(Buffer.from(stored, 'base64'), { maxOutputLength: RECORD_LIMIT }).catch(
    () => '',
  );
  const record = readStored(helmRecord, json.toString());
  if (!record) throw invalid(`Helm's record of the release, the Secret ${keyOf(metadata)}, cannot be read`);
  return record;
}

/** The object, if the cluster has it and it still says that it is the release's. */
async function entryFor(
  api: KubeApi,
  manifest: Manifest,
  { releaseName, namespace }: ChartRevision,
): Promise<ApplyOptions['inherited']> {
  const kind = await api.discover(manifest.apiVersion, manifest.kind);
  const identity = { ...identityOf(manifest), ...(!kind?.namespaced && { namespace: undefined }) };
  const live = kind && (await api.get(metadataOf(kind), identity));
  const owner = ['name', 'namespace'].map((part) => annotationOf(live, `meta.helm.sh/release-${part}`));
  if (!live || owner[0] !== releaseName || owner[1] !== namespace) return [];
  const stays = isMarkedToKeep(live) || groupKindOf(manifest) === CRD;
  return [{ ...identity, uid: live.metadata.uid, orphan: stays || undefined }];
}

/**
 * For `.catch`, in an add-on that does not adopt. An executor that may not see Helm's records learns nothing from them,
 * and the release's objects are still a conflict, one by one.
 */
export function ignoringDenial(error: unknown): undefined {
  if (error instanceof Denied) return undefined;
  throw error;
}

/** The release of this name that Helm has on the cluster. A record whose objects are gone or taken over is none. */
export async function helmRelease(api: KubeApi, chart: ChartRevision): Promise<HelmRelease | undefined> {
  const { namespace, releaseName } = chart;
  const records = await api.list(metadataOf(Secrets), { namespace, labelSelector: `owner=helm,name=${releaseName}` });
  records.sort((a, b) => Number(b.metadata.labels?.version) - Number(a.metadata.labels?.version));
  const [latest] = records;
  if (!latest || statusOf(latest) === 'uninstalled') return undefined;
  if (/^pending-|^uninstalling$/.test(statusOf(latest))) {
    throw waiting(
      `Helm's release ${namespace}/${releaseName} is ${statusOf(latest)}. Let Helm finish, or roll it back`,
    );
  }
  const record = await readRecord(api, records.find((each) => statusOf(each) === 'deployed') ?? latest);
  const pieces = await chartObjectsIn(record.manifest, namespace);
  const entries = (await concurrently(pieces, ({ manifest }) => entryFor(api, manifest, chart))).flat();
  return entries.length > 0 ? { version: record.chart.metadata.version, pieces, entries } : undefined;
}

/**
 * Makes Troupe the owner of the fields that Helm set, and changes no value. If they stayed Helm's too, a field that a
 * later revision drops would never be removed. Resolves with the object as it is then.
 */
export async function takeOverFields(api: KubeApi, name: KindName, seen: Stored): Promise<Stored | undefined> {
  const kind = { ...name, schema: storedObject, withFieldOwners: true };
  const live = await api.get(kind, seen.metadata);
  if (live?.metadata.uid !== seen.metadata.uid) return undefined;
  const owners = withOwners.parse(live).metadata.managedFields;
  const taken = owners.filter(
    ({ manager, subresource }) => !subresource && (manager === FIELD_MANAGER || HELM_MANAGER.test(manager)),
  );
  const fieldsV1 = merged(taken.map((owner) => owner.fieldsV1));
  const ours = taken.slice(0, 1).map((owner) => ({ ...owner, manager: FIELD_MANAGER, operation: 'Apply', fieldsV1 }));
  const managedFields = [...ours, ...owners.filter((owner) => !taken.includes(owner))];
  return api.patch(kind, live, { metadata: { managedFields } });
}
