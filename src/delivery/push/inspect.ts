import type { DeliveryState } from '../../domain/install/delivery-state.js';
import { describe, groupKindOf, NAMESPACE } from '../../domain/manifest.js';
import { examples } from '../../resources/examples.js';
import type { Inventory } from './inventory.js';
import { isIntact } from './plan.js';
import type { Target } from './target.js';

/** Looks at what the inventory lists: whether it is healthy, and whether it is still as Troupe left it. */
export async function inspect(
  { api, live, addon }: Target,
  { objects }: Inventory,
): Promise<{ state: Extract<DeliveryState, { is: 'applied' }>; intact: boolean }> {
  const problems = { pending: [] as string[], failed: [] as string[] };
  let intact = true;
  for (const entry of objects) {
    // If a borrowed namespace goes, so do the objects in it, and that is noticed.
    if (entry.borrowed && groupKindOf(entry) === NAMESPACE) continue;
    const kind = await api.discover(entry.apiVersion, entry.kind);
    const seen = kind && (await (entry.borrowed ? live.read(kind, entry) : live.get(kind, entry, addon)));
    const isReadOnly = entry.borrowed && !entry.fixed;
    if (!isReadOnly && !isIntact(entry, seen)) intact = false;
    if (entry.done) continue;
    const health = seen?.health ?? { is: 'pending', why: 'it is missing' };
    if (health.is !== 'healthy') problems[health.is].push(`${describe(entry)}: ${health.why}`);
  }
  const health = (['failed', 'pending'] as const).find((each) => problems[each].length > 0);
  const message = health ? examples(problems[health], 3) : 'Everything that it applied is healthy';
  return { intact, state: { is: 'applied', health: health ?? 'healthy', message } };
}
