import { type Identity, identityOf, idOf, type Manifest } from '../../domain/manifest.js';
import { isMove, type Transition, whyHeld } from '../../domain/removal/held-revision.js';
import type { ApplySet } from './apply.js';
import { dataAmong } from './data.js';
import { identityOn } from './desired.js';
import type { Entry } from './inventory.js';
import type { Target } from './target.js';

async function identitiesOf({ api }: Target, manifests: readonly Manifest[]): Promise<Identity[]> {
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

/** Why the apply set looks like an accident, if it does. */
export async function whyHeldOn(target: Target, applySet: ApplySet, newRelease?: string): Promise<string | undefined> {
  const listed: Entry[] = [...(applySet.options?.inherited ?? []), ...(await target.inventory.read()).objects];
  const entries = new Map(listed.filter(({ borrowed }) => !borrowed).map((entry) => [idOf(entry), entry]));
  if (entries.size === 0) return undefined;
  const running = [...entries.values()];
  const transition: Transition = { running, wanted: await identitiesOf(target, applySet.manifests), newRelease };
  const data = isMove(transition) ? (await dataAmong(target, running)).map(({ entry }) => entry) : [];
  return whyHeld(transition, data);
}
