import { conflict } from '../../domain/install/errors.js';
import { ADOPT } from '../../resources/marks.js';
import { storedObject } from '../../resources/meta.js';
import type { ClusterAccess, Render } from '../source.js';
import { helmRelease, ignoringDenial, takeOverFields } from './adoption.js';
import { objectsOf } from './inputs.js';
import { idOfChartObject, isFromCrds } from './output.js';
import type { Release } from './release.js';

/** Renders for a cluster that can be read: a release of Helm's is adopted, and a rotated password is kept. */
export async function renderDirect(
  release: Release,
  { api, running }: Extract<ClusterAccess, { is: 'direct' }>,
): Promise<Render> {
  const { input, request, record, name } = release;
  const { chart } = input;
  const finding = request.isApplied || release.isInstalled ? undefined : helmRelease(api, chart);
  const predecessor = await (request.adopt ? finding : finding?.catch(ignoringDenial));
  if (predecessor && !request.adopt) {
    throw conflict(`Helm has installed the release ${name}. To take it over, annotate the add-on ${ADOPT}: "true"`);
  }

  const capabilities = { kubeVersion: () => api.version(), apis: () => api.servedApis() };
  const { rendered, secrets } = await release.withRotations(
    (request.asApplied && record.deployed) || (await release.render(capabilities, predecessor)),
  );
  const versionOf = (secret: unknown): string | undefined =>
    storedObject.safeParse(secret).data?.metadata.resourceVersion;
  return {
    objects: objectsOf(rendered.pieces, input, request),
    spec: {},
    namespace: chart.namespace,
    namespaces: [chart.namespace],
    renamedTo: release.renamedFrom(running.installName),
    applyOptions: {
      salt: chart.salt,
      shared: new Set(rendered.pieces.filter(isFromCrds).map(idOfChartObject)),
      inherited: predecessor?.entries ?? [],
      bases: new Map([...secrets].map(([id, secret]) => [id, versionOf(secret)])),
      takeOver: (kind, live) => takeOverFields(api, kind, live),
    },
    begin: () =>
      release.begin(rendered, {}, { isRunning: running.isWhole && running.installName === name, predecessor }),
  };
}
