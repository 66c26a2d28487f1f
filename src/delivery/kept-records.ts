import { type KeptData, keptDataSchema, type KeptObject, keptRecordNameOf } from '../domain/removal/kept.js';
import type { KubeApi } from '../kube/api.js';
import { isSame } from '../resources/compare.js';
import { bytesIn, type Secret, Secrets } from '../resources/core.js';
import { metadataOf } from '../resources/kind.js';
import { KEPT_ON, KEPT_SUMMARY, OWN_LABELS } from '../resources/marks.js';
import { readStored } from '../resources/meta.js';

const SECRET_TYPE = 'troupe.dev/kept.v1';
const KEY = 'kept.json';
/** As many as fit into a Secret, whatever their names. */
const MOST_OBJECTS = 1000;

const keptIn = (secret: Secret | undefined): KeptData | undefined =>
  readStored(keptDataSchema, bytesIn(secret, KEY).toString());

/**
 * The hub's record of kept data, which outlasts the install and the add-on. It holds only names, and is a Secret because
 * that is what Troupe may write in its namespace. For a pushed cluster it mirrors the inventory.
 */
export class KeptRecords {
  constructor(
    private readonly api: KubeApi,
    private readonly namespace: string,
  ) {}

  /** The record itself, as an object to delete. */
  identityOf(kept: Pick<KeptData, 'cluster' | 'addon'>): KeptObject {
    return { apiVersion: 'v1', kind: 'Secret', namespace: this.namespace, name: keptRecordNameOf(kept) };
  }

  async get(cluster: string, addon: string): Promise<KeptData | undefined> {
    return keptIn(await this.api.get(Secrets, this.identityOf({ cluster, addon })));
  }

  async list(cluster?: string): Promise<KeptData[]> {
    const labelSelector = cluster === undefined ? KEPT_ON : `${KEPT_ON}=${cluster}`;
    const secrets = await this.api.list(Secrets, { namespace: this.namespace, labelSelector });
    return secrets.flatMap((secret) => keptIn(secret) ?? []);
  }

  /** A record without objects is deleted. Notifiers tell of each new `summary`, which must hold no secret value. */
  async put(kept: KeptData, summary?: string): Promise<void> {
    const { namespace, name } = this.identityOf(kept);
    const live = await this.api.get(Secrets, { namespace, name });
    if (kept.objects.length === 0) return live && this.api.remove(Secrets, live);
    const record = keptDataSchema.parse({ ...kept, objects: kept.objects.slice(0, MOST_OBJECTS) });
    if (isSame(keptIn(live), record)) return;
    const data = { [KEY]: Buffer.from(JSON.stringify(record)).toString('base64') };
    const annotated = summary !== undefined && { annotations: { [KEPT_SUMMARY]: summary } };
    const metadata = { namespace, name, labels: { ...OWN_LABELS, [KEPT_ON]: kept.cluster }, ...annotated };
    await (live
      ? this.api.patch(metadataOf(Secrets), live, { metadata: { ...annotated }, data })
      : this.api.create(metadataOf(Secrets), { metadata, type: SECRET_TYPE, data }));
  }
}
