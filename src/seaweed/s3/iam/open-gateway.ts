import type { IamResults, Pass } from '../contract.js';
import type { Markers } from './markers.js';
import type { IamObjects } from './plan/planning.js';
import { gatewaySettingsOf } from './static-users.js';

const OPEN_GATEWAY = {
  reason: 'NoIdentities',
  message:
    'The S3 gateway has no identity, so it serves anyone if iam is false or weed is newer than 4.18. Create an S3Identity to close it',
};

/**
 * For a filer without any user. Closes its gateways, unless clients may rely on their being open: because the Seaweed
 * asks for that with `iam: false` and has no Bucket, or because it had buckets before this pass.
 */
export async function closeIfUnused(
  pass: Pass,
  { buckets, owned }: IamObjects,
  markers: Markers,
): Promise<IamResults['warnings']> {
  const gateways = gatewaySettingsOf(pass).filter(({ configSecret }) => !configSecret);
  if (gateways.length === 0) return [];
  const { filer } = pass.client;
  const added = new Set(
    buckets
      .filter(({ object }) => !object.status?.bucketName)
      .flatMap(({ object }) => owned.get(object.metadata.uid) ?? []),
  );
  const entries = await filer.list((await filer.configuration()).bucketsFolder, { limit: added.size + 10 });
  const isInUse = entries.some(({ name }) => !name.startsWith('.') && !added.has(name));
  if (isInUse || (added.size === 0 && gateways.some(({ iam }) => iam === false))) return [OPEN_GATEWAY];
  await markers.closeGateways();
  return [];
}
