import { isBuiltIn } from '../../domain/apply-order.js';
import { waiting } from '../../domain/install/errors.js';
import type { Identity } from '../../domain/manifest.js';
import { isWork } from '../../domain/owner.js';
import { type ClaimTemplates, claimTemplatesOf, isClaimOf, isVolume, VOLUME_KINDS } from '../../domain/removal/data.js';
import { hasCode, KindUnavailable, type KubeApi } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { metadataOf } from '../../resources/kind.js';
import { DELETE_DATA } from '../../resources/marks.js';
import { isDeleting, type OwnerReference, type Stored, storedObject } from '../../resources/meta.js';
import { messageOf } from '../../system/errors.js';
import type { Entry } from './inventory.js';
import { kindOf } from './live.js';
import { unlessApiLeaves } from './own-apis.js';
import type { Target } from './target.js';

// What counts as data on a member, where owner references say what a deletion would take with it.

const UNTIL_KNOWN = 'Nothing is deleted until it is known what holds data';
const STATEFUL_SET = { apiVersion: 'apps/v1', kind: 'StatefulSet' };

/** An object of an install that holds data, or has made some. */
export interface DataHolder {
  readonly entry: Entry;
  readonly uid: string;
  /** Whether deleting it would delete data. If not, it is a StatefulSet whose claims outlast it. */
  readonly isData: boolean;
  /** The claims, volumes and snapshots that it owns or has made. */
  readonly volumes: readonly Identity[];
}

/** A claim, a volume, a snapshot, or a StatefulSet that makes claims. */
interface Storage {
  readonly identity: Identity;
  readonly claimTemplates: ClaimTemplates | undefined;
  /** The uids of its owners, of theirs, and so on. */
  readonly ancestors: ReadonlySet<string>;
}

/** A pod's ephemeral claim is named after it, and is made anew with every pod. */
const isEphemeral = ({ metadata: { name, ownerReferences } }: Stored): boolean =>
  ownerReferences?.some((owner) => owner.kind === 'Pod' && name.startsWith(`${owner.name}-`)) ?? false;

class OwnerGraph {
  readonly #owners = new Map<string, Promise<Stored | undefined>>();

  constructor(
    private readonly api: KubeApi,
    private readonly leaving: readonly Identity[],
  ) {}

  async ancestorsOf(object: Stored): Promise<Set<string>> {
    const ancestors = new Set<string>();
    const pending = [object];
    for (const { metadata } of pending) {
      for (const reference of metadata.ownerReferences ?? []) {
        if (ancestors.has(reference.uid)) continue;
        ancestors.add(reference.uid);
        const reading = this.#owners.get(reference.uid) ?? this.#read(reference, metadata.namespace);
        this.#owners.set(reference.uid, reading);
        const owner = await reading;
        if (owner?.metadata.uid === reference.uid) pending.push(owner);
      }
    }
    return ancestors;
  }

  async #read(reference: OwnerReference, namespace: string | undefined): Promise<Stored | undefined> {
    const { name } = reference;
    const owner = await this.api
      .discoverAnyVersion(reference)
      // An object without a namespace can have no owner in one.
      .then((kind) =>
        kind && (namespace || !kind.namespaced) ? this.api.get(metadataOf(kind), { name, namespace }) : undefined,
      )
      .catch(unlessApiLeaves(reference, this.leaving));
    return owner === 'unknown' ? undefined : owner;
  }
}

/** What these objects could own. An object in a namespace can own nothing outside it. */
async function storageNear(api: KubeApi, objects: readonly Identity[]): Promise<Storage[]> {
  const namespaces = new Set(objects.map(({ namespace }) => namespace));
  const scopes = namespaces.has(undefined) ? [undefined] : [...namespaces];
  // An operator keeps its passwords and its own state in what goes with its custom resource, even if the claims stay.
  const types = objects.every(isBuiltIn) ? VOLUME_KINDS : [...VOLUME_KINDS, STATEFUL_SET];
  const graph = new OwnerGraph(api, objects);
  const storage: Storage[] = [];
  for (const type of scopes.length > 0 ? types : []) {
    const kind = await api.discoverAnyVersion({ ...type, plural: `${type.kind.toLowerCase()}s` });
    if (!kind || (!kind.namespaced && !namespaces.has(undefined))) continue;
    const read = isVolume(type) ? metadataOf(kind) : { ...kind, schema: storedObject };
    const listed = await concurrently(scopes, (namespace) => api.list(read, { namespace }));
    const lasting = listed
      .flat()
      .filter((each) => !isDeleting(each) && (isVolume(type) ? !isEphemeral(each) : claimTemplatesOf(type, each)));
    const found = await concurrently(lasting, async (each) => ({
      identity: { ...type, namespace: each.metadata.namespace, name: each.metadata.name },
      claimTemplates: claimTemplatesOf(type, each),
      ancestors: await graph.ancestorsOf(each),
    }));
    storage.push(...found);
  }
  return storage;
}

/** Leaves out what is someone else's, and what its manifest allows to be deleted. */
export async function dataAmong(target: Target, entries: readonly Entry[]): Promise<DataHolder[]> {
  const own = entries.filter(({ borrowed, disposable }) => !borrowed && !disposable);
  const nearby = await storageNear(target.ownApi, own).catch((error: unknown) => {
    if (error instanceof KindUnavailable) throw waiting(`${UNTIL_KNOWN}: ${error.message}`);
    if (!hasCode(error, 403)) throw error;
    const remedy = `Give Troupe that right, or annotate the ${isWork(target.owner) ? 'work' : 'add-on'} ${DELETE_DATA}: "true"`;
    throw waiting(`${UNTIL_KNOWN}. ${remedy}: ${messageOf(error)}`);
  });
  const holders = await concurrently(own, async (entry): Promise<DataHolder[]> => {
    const seen = await kindOf(target.api, entry)
      .then((kind) => kind && target.live.get(kind, entry, target.owner))
      .catch(unlessApiLeaves(entry, own));
    const live = seen === 'unknown' ? undefined : seen;
    const uid = live?.metadata.uid ?? entry.uid;
    if (!seen || !uid || (live && isDeleting(live)) || uid !== (entry.uid ?? uid)) return [];
    const claimTemplates = live?.claimTemplates;
    const owned = nearby.filter(({ ancestors }) => ancestors.has(uid));
    const sets = [{ identity: entry, claimTemplates }, ...owned];
    const made = nearby.filter(({ identity }) =>
      sets.some((set) => set.claimTemplates && isClaimOf(set.identity, set.claimTemplates, identity)),
    );
    const isData = isVolume(entry) || owned.length > 0 || Boolean(claimTemplates?.cascade || live?.deletesBucket);
    const volumes = [...new Set([...owned, ...made])].map(({ identity }) => identity).filter(isVolume);
    return isData || claimTemplates ? [{ entry, uid, isData, volumes }] : [];
  });
  return holders.flat();
}

/** Whether this one object must not be deleted. */
export async function isKeptAsData(target: Target, entry: Entry): Promise<boolean> {
  if (await target.context.deletesData()) return false;
  return (await dataAmong(target, [entry])).some((holder) => holder.isData);
}
