import { z } from 'zod';
import { hasCode, ignoring, type KubeApi } from '../../resources/api.js';
import { type ConfigMap, ConfigMaps, Namespaces } from '../../resources/core.js';
import { flag, text } from '../../resources/fields.js';
import { OWN_LABELS } from '../../resources/marks.js';
import { keyOf, readStored } from '../../resources/meta.js';
import { isSame } from '../shared/status.js';

export const INVENTORY_NAMESPACE = 'troupe-system';
const INVENTORY_LABEL = 'troupe.dev/inventory';
const KEY = 'inventory.json';

const entrySchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: text,
  name: z.string(),
  /** These three are absent while an apply is under way, or was cut short. */
  uid: text,
  hash: text,
  fields: text,
  /** Never deleted. */
  orphan: flag,
  /** Someone else's: only looked at. */
  borrowed: flag,
  /** Put back if it is missing, but not changed while it exists. */
  fixed: flag,
});

const inventorySchema = z.object({
  version: z.literal(1),
  /** The revision that is wholly applied. Absent between two. */
  revision: text,
  /** When the pre-delete hooks were first started, in milliseconds since 1970. */
  hooksSince: z.number().optional(),
  hooksDone: flag,
  objects: z.array(entrySchema),
});

export type Entry = z.infer<typeof entrySchema>;
export type Inventory = z.infer<typeof inventorySchema>;

const EMPTY: Inventory = { version: 1, objects: [] };

/** An inventory that cannot be read is unknown, not empty. */
function inventoryIn(map: ConfigMap | undefined): Inventory {
  if (!map) return EMPTY;
  const inventory = readStored(inventorySchema, map.data?.[KEY]);
  if (inventory) return inventory;
  throw new Error(`the ConfigMap ${keyOf(map.metadata)} on the member is damaged, or was written by a newer Troupe`);
}

export async function ensureNamespace(api: KubeApi, name: string): Promise<void> {
  if (!(await api.get(Namespaces, { name }))) await api.create(Namespaces, { metadata: { name } }).catch(ignoring(409));
}

/** What one add-on has on one member. It is kept on the member, so it outlives anything that happens to the hub. */
export class InventoryFile {
  readonly #ref: { name: string; namespace: string };
  #known: { readonly map: ConfigMap | undefined; readonly inventory: Inventory } | undefined;

  constructor(
    private readonly api: KubeApi,
    cluster: string,
    addon: string,
  ) {
    this.#ref = { name: `inventory.${cluster}.${addon}`, namespace: INVENTORY_NAMESPACE };
  }

  async read(): Promise<Inventory> {
    return (this.#known ?? this.#remember(await this.api.get(ConfigMaps, this.#ref))).inventory;
  }

  /** The next `read` goes to the member. */
  expire(): void {
    this.#known = undefined;
  }

  /** Fails with a conflict if anyone has written since `read`. */
  async write(inventory: Inventory): Promise<void> {
    const known = this.#known;
    if (!known) throw new Error('an inventory must be read before it is written');
    if (known.map && isSame(known.inventory, inventory)) return;
    this.#known = undefined;
    const data = { [KEY]: JSON.stringify(inventory) };
    this.#remember(await (known.map ? this.api.patch(ConfigMaps, known.map, { data }) : this.#create(data)));
  }

  async remove(): Promise<void> {
    const map = this.#known?.map;
    this.#known = undefined;
    if (map) await this.api.remove(ConfigMaps, map);
  }

  /** Every other inventory on the member. */
  async others(): Promise<Inventory[]> {
    const maps = await this.api.list(ConfigMaps, { namespace: INVENTORY_NAMESPACE, labelSelector: INVENTORY_LABEL });
    return maps.filter(({ metadata }) => metadata.name !== this.#ref.name).map(inventoryIn);
  }

  async #create(data: object): Promise<ConfigMap> {
    const draft = { metadata: { ...this.#ref, labels: { ...OWN_LABELS, [INVENTORY_LABEL]: 'true' } }, data };
    try {
      return await this.api.create(ConfigMaps, draft);
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
      await ensureNamespace(this.api, INVENTORY_NAMESPACE);
      return this.api.create(ConfigMaps, draft);
    }
  }

  #remember(map: ConfigMap | undefined): { map: ConfigMap | undefined; inventory: Inventory } {
    return (this.#known = { map: map && { metadata: map.metadata }, inventory: inventoryIn(map) });
  }
}
