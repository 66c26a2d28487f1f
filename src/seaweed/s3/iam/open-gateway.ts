import type { FilerService } from '../../filer/client.js';
import type { IamResults, Pass } from '../contract.js';
import type { Markers } from './markers.js';
import type { IamObjects } from './plan/planning.js';
import { gatewaySettingsOf } from './static-users.js';

const OPEN_GATEWAY = {
  reason: 'NoIdentities',
  message:
    'The S3 gateway has no identity, so it serves anyone if iam is false or weed is newer than 4.18. Create an S3Identity to close it',
};

/** An older Seaweed may have clients that create their buckets when they need them. */
const NEW_FOR_MS = 3_600_000;

/** The buckets that this pass has made for their Buckets. One that it has adopted with its objects is not among them. */
async function addedBuckets(filer: FilerService, folder: string, { buckets, owned }: IamObjects): Promise<Set<string>> {
  const added = new Set<string>();
  for (const { object } of buckets) {
    const name = object.status?.bucketName ? undefined : owned.get(object.metadata.uid);
    if (name && (await filer.list(`${folder}/${name}`, { limit: 1 })).length === 0) added.add(name);
  }
  return added;
}

/**
 * For a filer without any user. Closes its gateways, unless clients may rely on their being open: because it had buckets
 * before this pass, or because it has no Bucket and is either not new or asks for that with `iam: false`.
 */
export async function closeIfUnused(
  pass: Pass,
  objects: IamObjects,
  markers: Markers,
): Promise<IamResults['warnings']> {
  const gateways = gatewaySettingsOf(pass).filter(({ configSecret }) => !configSecret);
  if (gateways.length === 0) return [];
  const { filer } = pass.client;
  const { bucketsFolder } = await filer.configuration();
  const added = await addedBuckets(filer, bucketsFolder, objects);
  const entries = await filer.list(bucketsFolder, { limit: added.size + 10 });
  const isInUse = entries.some(({ name }) => !name.startsWith('.') && !added.has(name));
  const isOld = pass.now - Date.parse(pass.seaweed.metadata.creationTimestamp ?? '') > NEW_FOR_MS;
  if (isInUse || (added.size === 0 && (isOld || gateways.some(({ iam }) => iam === false)))) return [OPEN_GATEWAY];
  await markers.closeGateways();
  return [];
}
