import { isMove, type Transition, whyHeld } from '../removal/held-revision.js';
import { type Identity, identityOf, idOf, type Manifest } from '../templates/manifest.js';
import type { Shipment } from './apply.js';
import { dataAmong } from './data.js';
import { identityOn } from './parcels.js';
import { Halt, type Site } from './site.js';

async function identitiesOf({ api }: Site, manifests: readonly Manifest[]): Promise<Identity[]> {
  const kinds = new Map<string, ReturnType<typeof api.discover>>();
  const identities: Identity[] = [];
  for (const manifest of manifests) {
    const type = `${manifest.apiVersion} ${manifest.kind}`;
    if (!kinds.has(type)) kinds.set(type, api.discover(manifest.apiVersion, manifest.kind));
    const kind = await kinds.get(type);
    identities.push(kind ? identityOn(kind, manifest) : identityOf(manifest));
  }
  return identities;
}

/** Throws if the shipment looks like an accident and nobody has approved it. It comes before any write and any hook. */
export async function guardShipment(site: Site, shipment: Shipment, newRelease?: string): Promise<void> {
  const listed = [...(shipment.chart?.inherited ?? []), ...(await site.inventory.read()).objects];
  const entries = new Map(listed.filter(({ borrowed }) => !borrowed).map((entry) => [idOf(entry), entry]));
  if (entries.size === 0) return;
  const running = [...entries.values()];
  const transition: Transition = { running, wanted: await identitiesOf(site, shipment.manifests), newRelease };
  const data = isMove(transition) ? (await dataAmong(site, running)).map(({ entry }) => entry) : [];
  const why = whyHeld(transition, data);
  if (why && !(await site.hub.isApproved())) throw new Halt({ is: 'held', message: why });
}
