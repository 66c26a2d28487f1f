import { idOfManifest, type Manifest, RenderError } from '../../domain/manifest.js';
import { isSecret } from '../../domain/removal/data.js';
import type { ManifestConfig } from '../../resources/ocm/work.js';
import { remembered } from '../../resources/remembered.js';
import { isMap, memberOf } from '../../resources/values.js';
import { grouped } from '../../system/grouped.js';
import { decoded, type Draws } from './generated.js';
import { type ChartObject, idOfChartObject } from './output.js';
import type { AgentApply, GeneratedKey, RenderedChart } from './record.js';
import { isWhollyGenerated } from './splice.js';

// The generated values in a release's Secrets. Whoever changes one on the cluster has rotated it, and that value wins.

const MOST_GENERATED = 1000;

const valueIn = (secret: unknown, key: string): string | undefined => {
  const value = memberOf(memberOf(secret, 'data'), key);
  return typeof value === 'string' && value !== '' ? value : undefined;
};

const byId = remembered((pieces: readonly ChartObject[]) => grouped(pieces, idOfChartObject));

const valueOf = (pieces: readonly ChartObject[], { id, key }: GeneratedKey): string | undefined =>
  valueIn(byId(pieces).get(id)?.[0]?.manifest, key);

/** The keys that differ between two draws. `steady` is the same pieces as the cluster gets them, names included. */
export function generatedKeysIn({ pieces, twin }: Draws, steady = pieces): GeneratedKey[] {
  const keys = pieces.flatMap(({ manifest }, i) => {
    const id = idOfChartObject(steady[i] ?? { source: '', manifest });
    return Object.keys(isSecret(manifest) && isMap(manifest.data) ? manifest.data : {}).flatMap((key) => {
      const [one = '', other = ''] = [manifest, twin[i]?.manifest].map((secret) => valueIn(secret, key));
      if (one === other) return [];
      return { id, key, isWhole: isWhollyGenerated({ fresh: decoded(one), twin: decoded(other) }) };
    });
  });
  if (keys.length <= MOST_GENERATED) return keys;
  throw new RenderError(`the chart generates more than the limit of ${MOST_GENERATED} keys of Secrets`);
}

/** The generated keys that the cluster may have, given those that it had before the `deployed` edition. */
export function presentAfter(before: readonly GeneratedKey[], deployed: RenderedChart | undefined): GeneratedKey[] {
  const rendered = new Set(deployed?.pieces.map(idOfChartObject));
  return [...before.filter(({ id }) => !rendered.has(id)), ...(deployed?.generated ?? [])];
}

/** The editions with the values that `live`, the cluster's Secrets by id, has in place of those that `current` gives. */
export function withRotations(
  { editions, deployed }: { readonly editions: readonly RenderedChart[]; readonly deployed: RenderedChart | undefined },
  current: RenderedChart,
  live: ReadonlyMap<string, unknown>,
): RenderedChart[] | undefined {
  // In an edition that is still to be applied, a longer text differs from the cluster's because the chart has changed it.
  const places = current.generated?.filter(({ isWhole }) => isWhole || current.key === deployed?.key) ?? [];
  const rotations = places.flatMap((place) => {
    const [from, to] = [valueOf(current.pieces, place), valueIn(live.get(place.id), place.key)];
    // Halfway through an upgrade, the cluster has another edition's value.
    const isOurs = editions.some(({ pieces }) => valueOf(pieces, place) === to);
    return to === undefined || isOurs ? [] : { ...place, from, to };
  });
  if (rotations.length === 0) return undefined;
  const rotated = ({ generated }: RenderedChart, piece: ChartObject): ChartObject => {
    const { source, manifest } = piece;
    const changes = rotations.filter(
      ({ id, key, from }) =>
        id === idOfChartObject(piece) &&
        valueIn(manifest, key) === from &&
        (generated?.some((each) => each.id === id && each.key === key) ?? true),
    );
    if (changes.length === 0 || !isMap(manifest.data)) return piece;
    const data = { ...manifest.data, ...Object.fromEntries(changes.map(({ key, to }) => [key, to])) };
    return { source, manifest: { ...manifest, data } };
  };
  return editions.map((edition) => ({ ...edition, pieces: edition.pieces.map((piece) => rotated(edition, piece)) }));
}

/**
 * Has OCM's agent leave a generated value as the cluster has it. The agent ignores a field by leaving it out of its
 * apply, which would delete one that the same field manager had set. So each edition has a manager of its own.
 */
export function agentConfigsFor(
  objects: readonly Manifest[],
  generated: readonly GeneratedKey[],
  { fieldManager, present }: AgentApply,
): ManifestConfig[] {
  const isPresent = ({ id, key }: GeneratedKey): boolean => present.some((each) => each.id === id && each.key === key);
  return objects.flatMap((secret): ManifestConfig[] => {
    const own = generated.filter(({ id }) => id === idOfManifest(secret));
    if (own.length === 0) return [];
    const keys = own.filter((place) => place.isWhole && isPresent(place)).map(({ key }) => key);
    // The agent cannot read a path to a key with a dot, and older hubs do not know pointers.
    const jsonPaths = keys.filter((key) => !key.includes('.')).map((key) => `.data.${key}`);
    const jsonPointers = keys.filter((key) => key.includes('.')).map((key) => `/data/${key}`);
    const ignoreFields = [
      { condition: 'OnSpokeChange', jsonPaths: ['.data'] },
      ...(jsonPaths.length > 0 ? [{ condition: 'OnSpokePresent', jsonPaths }] : []),
      ...(jsonPointers.length > 0 ? [{ condition: 'OnSpokePresent', jsonPointers }] : []),
    ];
    const { namespace, name } = secret.metadata;
    return [
      {
        resourceIdentifier: { group: '', resource: 'secrets', namespace, name },
        updateStrategy: { type: 'ServerSideApply', serverSideApply: { force: true, fieldManager, ignoreFields } },
      },
    ];
  });
}
