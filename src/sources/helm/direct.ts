import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { z } from 'zod';
import { conflict, Denied, invalid, waiting } from '../../domain/install/errors.js';
import { CRD, groupKindOf, identityOf, type Manifest } from '../../domain/manifest.js';
import { isMarkedToKeep } from '../../domain/removal/data.js';
import { concurrently } from '../../kube/concurrently.js';
import { isSame } from '../../resources/compare.js';
import { bytesIn, Secrets } from '../../resources/core.js';
import { metadataOf } from '../../resources/kind.js';
import { ADOPT } from '../../resources/marks.js';
import { annotationOf, keyOf, readStored, type Stored, storedObject } from '../../resources/meta.js';
import type { ApplyOptions, ClusterAccess, MemberApi, Render } from '../source.js';
import { withHookEffects } from './hook-effects.js';
import { objectsOf, valuesFor } from './inputs.js';
import { chartObjectsIn, idOfChartObject, isFromCrds } from './output.js';
import type { Release } from './release.js';
import type { Predecessor } from './release-events.js';
import type { ChartRevision } from './revision.js';

// Rendering for a pushed cluster, where a release that Helm installed can be taken over. Helm's records are only read.

const RECORD_LIMIT = 64 * 1024 * 1024;
const helmRecord = z.object({
  manifest: z.string().default(''),
  config: z.unknown().optional(),
  chart: z.object({ metadata: z.object({ version: z.string() }) }),
});

interface HelmRelease extends Predecessor {
  /** Its objects, as the start of an inventory. */
  readonly entries: ApplyOptions['inherited'];
  /** Whether those objects are the last that Helm has applied. A failed upgrade may have changed some since. */
  readonly isComplete: boolean;
}

const isVersionOf = ({ archive }: ChartRevision, version: string): boolean =>
  archive.version.replace(/^v/, '') === version.replace(/^v/, '');
const statusOf = ({ metadata }: Stored): string => metadata.labels?.status ?? '';

async function readRecord(api: MemberApi, { metadata }: Stored): Promise<z.infer<typeof helmRecord>> {
  const stored = bytesIn(await api.get(Secrets, metadata), 'release').toString();
  const unpacking = promisify(gunzip)(Buffer.from(stored, 'base64'), { maxOutputLength: RECORD_LIMIT });
  const record = readStored(helmRecord, await unpacking.then(String, () => undefined));
  if (!record) throw invalid(`Helm's record of the release, the Secret ${keyOf(metadata)}, cannot be read`);
  return record;
}

/** The object, if the cluster has it and it still says that it is the release's. */
async function entryFor(
  api: MemberApi,
  manifest: Manifest,
  { releaseName, namespace }: ChartRevision,
): Promise<ApplyOptions['inherited']> {
  const kind = await api.discoverAnyVersion({ apiVersion: manifest.apiVersion, kind: manifest.kind });
  const identity = { ...identityOf(manifest), ...(!kind?.namespaced && { namespace: undefined }) };
  const live = kind && (await api.get(metadataOf(kind), identity));
  const owner = ['name', 'namespace'].map((part) => annotationOf(live, `meta.helm.sh/release-${part}`));
  if (!live || owner[0] !== releaseName || owner[1] !== namespace) return [];
  const stays = isMarkedToKeep(live) || groupKindOf(manifest) === CRD;
  return [{ ...identity, uid: live.metadata.uid, orphan: stays || undefined }];
}

/** The release of this name that Helm has on the cluster. A record whose objects are gone or taken over is none. */
async function helmRelease(api: MemberApi, { input, request }: Release): Promise<HelmRelease | undefined> {
  const { chart } = input;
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
  const running = records.find((each) => statusOf(each) === 'deployed') ?? latest;
  const record = await readRecord(api, running);
  const objects = await chartObjectsIn(record.manifest, namespace);
  const entries = (await concurrently(objects, ({ manifest }) => entryFor(api, manifest, chart))).flat();
  const { version } = record.chart.metadata;
  const isComplete = statusOf(latest) === 'deployed';
  // The same chart with the same values is the revision that Helm has rendered, so that nothing changes.
  const isUnchanged =
    isComplete && isVersionOf(chart, version) && isSame(record.config ?? {}, valuesFor(input, request.cluster));
  const releaseRevision = (Number(latest.metadata.labels?.version) || 1) + (isUnchanged ? 0 : 1);
  return entries.length > 0 ? { isUnchanged, isComplete, objects, entries, releaseRevision } : undefined;
}

/** Renders for a cluster that can be read: a release of Helm's is adopted, and a rotated password is kept. */
export async function renderDirect(
  release: Release,
  { api, running }: Extract<ClusterAccess, { is: 'direct' }>,
): Promise<Render> {
  const { input, request, record, name } = release;
  const { chart } = input;
  const finding = request.isApplied || release.events.isInstalled ? undefined : helmRelease(api, release);
  const predecessor = await finding?.catch((error: unknown) => {
    // If the executor may not see Helm's records, the release's objects are still a conflict, one by one.
    if (request.adopt || !(error instanceof Denied)) throw error;
    return undefined;
  });
  if (predecessor && !request.adopt) {
    throw conflict(`Helm has installed the release ${name}. To take it over, annotate the add-on ${ADOPT}: "true"`);
  }

  const isOurs = running.installName === name;
  const state = {
    hasObjects: running.isWhole,
    isRunning: running.isWhole && isOurs,
    predecessor,
    ...(isOurs && { releaseRevision: running.releaseRevision }),
  };
  const { rendered: rotated, secrets } = await release.withRotations(
    (request.asApplied && record.deployed) || (await release.render(state)),
  );
  const { rendered, renewAt } = await release.withRenewals(rotated);
  const former = predecessor?.isComplete ? predecessor.objects : [];
  const versionOf = (secret: unknown): string | undefined =>
    storedObject.safeParse(secret).data?.metadata.resourceVersion;
  return withHookEffects(release, rendered.objects, {
    objects: objectsOf(rendered.objects, input, request),
    spec: {},
    namespace: chart.namespace,
    namespaces: [chart.namespace],
    renamedTo: release.renamedFrom(running.installName),
    renewAt,
    secrets: record.history.flatMap(({ lookedUp = [] }) => lookedUp),
    applyOptions: {
      salt: chart.salt,
      releaseRevision: rendered.releaseRevision,
      shared: new Set(rendered.objects.filter(isFromCrds).map(idOfChartObject)),
      inherited: predecessor?.entries ?? [],
      formerManifests: new Map(former.map((object) => [idOfChartObject(object), object.manifest])),
      readVersions: new Map([...secrets].map(([id, secret]) => [id, versionOf(secret)])),
    },
    begin: () => release.events.begin(rendered, {}, state),
  });
}
