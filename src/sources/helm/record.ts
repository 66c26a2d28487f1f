import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';
import { z } from 'zod';
import { RenderError } from '../../domain/manifest.js';
import { Secrets } from '../../resources/core.js';
import { metadataOf } from '../../resources/kind.js';
import { OWN_LABELS } from '../../resources/marks.js';
import { keyOf, readStored, type Stored } from '../../resources/meta.js';
import { RenderUnfinished } from '../renders.js';
import type { RecordLocation } from '../source.js';
import { RETIRED, retiredFrom } from './passwords.js';
import {
  type AgentApply,
  agentApplySchema,
  editionSchema,
  type Progress,
  progressSchema,
  type RenderedChart,
} from './record-schema.js';

/** The type names the format: `progress` and `agent` are JSON, and `editions` is JSON packed with Brotli. */
const SECRET_TYPE = 'troupe.dev/release.v1';
const PACKED_LIMIT = 960 * 1024;
const UNPACKED_LIMIT = 32 * 1024 * 1024;
/** The window is larger than an edition, so each further one costs only what differs. */
const PACKING = { params: { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 } };

const encoded = (value: object): string => Buffer.from(JSON.stringify(value)).toString('base64');
const decoded = (data: string | undefined): string | undefined => data && Buffer.from(data, 'base64').toString();

async function unpacked(content: string): Promise<string> {
  const json = await promisify(brotliDecompress)(Buffer.from(content, 'base64'), { maxOutputLength: UNPACKED_LIMIT });
  return json.toString();
}

/** What one release on one cluster has to remember: what was rendered for it, and which hooks have run. */
export class ReleaseRecord {
  #stored: Stored | undefined;
  /** Newest first. */
  editions: readonly RenderedChart[] = [];
  progress: Progress | undefined;
  agentApply: AgentApply | undefined;
  /** Of its editions when they were read, unpacked. */
  size: number | undefined;

  private constructor(private readonly place: RecordLocation) {}

  /** A record that cannot be read is unknown, not empty. */
  static async read(place: RecordLocation): Promise<ReleaseRecord> {
    const record = new ReleaseRecord(place);
    const secret = await place.api.get(Secrets, place.ref);
    if (!secret) return record;
    const { editions: packed = '', progress: json, agent } = secret.data ?? {};
    const content = await unpacked(packed).catch(() => undefined);
    const editions = readStored(z.array(editionSchema), content);
    record.progress = readStored(progressSchema, decoded(json));
    record.agentApply = readStored(agentApplySchema, decoded(agent));
    if (!editions || (json !== undefined && !record.progress)) {
      throw new RenderUnfinished(`the Secret ${keyOf(place.ref)} is damaged, or was written by a newer Troupe`);
    }
    record.editions = editions;
    record.size = content?.length;
    record.#stored = { metadata: secret.metadata };
    return record;
  }

  get deployed(): RenderedChart | undefined {
    return this.editions.find(({ key }) => key === this.progress?.deployed);
  }

  /** It keeps the deployed edition too, and the newest other one. Of the rest, only generated Secrets are remembered. */
  add(edition: RenderedChart): Promise<void> {
    const { deployed } = this;
    const other = this.editions.find((each) => each !== deployed && each.key !== RETIRED);
    const staying = [edition, ...this.editions.filter((each) => each === deployed || each === other)];
    return this.replace([...staying, ...retiredFrom(this.editions, staying)]);
  }

  async replace(editions: readonly RenderedChart[]): Promise<void> {
    const packed = await promisify(brotliCompress)(JSON.stringify(editions), PACKING);
    if (packed.length > PACKED_LIMIT) {
      throw new RenderError(
        `the rendered chart is larger than the limit of ${PACKED_LIMIT / 1024} KiB when compressed`,
      );
    }
    await this.#write({ editions: packed.toString('base64') });
    this.editions = editions;
  }

  async note(progress: Progress): Promise<void> {
    await this.#write({ progress: encoded(progress) });
    this.progress = progress;
  }

  async noteAgentApply(apply: AgentApply): Promise<void> {
    await this.#write({ agent: encoded(apply) });
    this.agentApply = apply;
  }

  /** Its generated values may open data that outlasts the add-on, so the garbage collector must not have it. */
  async disown(): Promise<void> {
    if (!this.#stored?.metadata.ownerReferences?.length) return;
    const changes = { metadata: { ownerReferences: null } };
    this.#stored = await this.place.api.patch(metadataOf(Secrets), this.#stored, changes);
  }

  /** Fails with a conflict if anyone has written since `read`. */
  async #write(data: Readonly<Record<string, string>>): Promise<void> {
    const { api, ref, prepare } = this.place;
    await prepare?.();
    const metadata = { namespace: ref.namespace, name: ref.name, labels: OWN_LABELS };
    this.#stored = await (this.#stored
      ? api.patch(metadataOf(Secrets), this.#stored, { data })
      : api.create(metadataOf(Secrets), { metadata, type: SECRET_TYPE, data }));
  }
}
