import { isSame, readStored } from '../../../index.js';
import type { FilerService } from '../../filer/client.js';
import { inventory, type Inventory } from './inventory.js';

// Outside /etc/iam, where every write makes the gateways reload.
const DIRECTORY = '/etc/troupe';
const NAME = 'iam.json';
/** Half of the largest reply that the client takes, so that what is written can be read. */
const MAX_BYTES = 16 * 2 ** 20;

/** The inventory as it is stored in the filer. */
export class InventoryFile {
  private constructor(
    private readonly filer: FilerService,
    private stored: Inventory | undefined,
  ) {}

  /** Throws if there is one that cannot be read, because taking it for empty would leave keys valid for ever. */
  static async read(filer: FilerService): Promise<InventoryFile> {
    const entry = await filer.lookUp(DIRECTORY, NAME);
    const stored = readStored(inventory, entry?.content);
    if (!entry || stored) return new InventoryFile(filer, stored);
    throw new Error(
      `The filer's ${DIRECTORY}/${NAME} is damaged, or was written by a newer Troupe. Delete it to start from the objects' statuses`,
    );
  }

  get value(): Inventory | undefined {
    return this.stored;
  }

  async write(value: Inventory): Promise<void> {
    if (this.stored && isSame(this.stored, value)) return;
    const content = JSON.stringify(value);
    if (Buffer.byteLength(content) > MAX_BYTES) {
      throw new Error(
        `The list of keys, attachments and grants would exceed ${MAX_BYTES / 2 ** 20} MiB. Remove subjects from bindings, or users from Buckets`,
      );
    }
    if (this.stored) await this.filer.update(DIRECTORY, NAME, () => ({ content }));
    else await this.filer.create(DIRECTORY, NAME, { isDirectory: false, content });
    this.stored = value;
  }
}
