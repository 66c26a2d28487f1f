import { isDeepStrictEqual } from 'node:util';
import type { Channel } from './channel.js';
import type { Entry, EntryChanges, FilerConfiguration, FilerService, NewEntry, Page } from './client.js';
import { Attribute, entryOf, expectedOf, newEntry, StoredEntry, withChanges } from './entries.js';
import { FilerRefusal, ignoringAbsence } from './errors.js';
import { bool, Empty, message, method, repeated, string, uint32 } from './protobuf.js';

const LARGEST_PAGE = 10_000;
const ENTRY_ALREADY_EXISTS = 5;

const Named = message({ name: [1, string] });
const HasEntry = message({ entry: [1, StoredEntry] });
const Result = message({ error: [1, string], code: [3, uint32] });

const FILER = 'filer_pb.SeaweedFiler';
const GetFilerConfiguration = method(
  `${FILER}/GetFilerConfiguration`,
  Empty,
  message({
    replication: [2, string],
    collection: [3, string],
    bucketsFolder: [5, string],
    version: [11, string],
    filerGroup: [13, string],
  }),
);
const LookUp = method(
  `${FILER}/LookupDirectoryEntry`,
  message({ directory: [1, string], name: [2, string] }),
  HasEntry,
);
const ListEntries = method(
  `${FILER}/ListEntries`,
  message({ directory: [1, string], after: [3, string], limit: [5, uint32] }),
  HasEntry,
);
const CreateEntry = method(
  `${FILER}/CreateEntry`,
  message({ directory: [1, string], entry: [2, StoredEntry], isExclusive: [3, bool] }),
  Result,
);
const UpdateEntry = method(
  `${FILER}/UpdateEntry`,
  message({ directory: [1, string], entry: [2, StoredEntry], expected: [5, repeated(Attribute)] }),
  Empty,
);
const DeleteEntry = method(
  `${FILER}/DeleteEntry`,
  message({ directory: [1, string], name: [2, string], deletesData: [4, bool], recursive: [5, bool] }),
  message({ error: [1, string] }),
);
const DeleteCollection = method(`${FILER}/DeleteCollection`, Named, Empty);

/** weed joins a name to its directory, so with any of these it would act on another entry, such as all buckets. */
function checked(name: string): string {
  if (!/^\.{0,2}$|\//.test(name)) return name;
  throw new FilerRefusal('InvalidArgument', `${JSON.stringify(name)} cannot be the name of an entry`);
}

export class GrpcFilerService implements FilerService {
  constructor(private readonly channel: Channel) {}

  /** A port-forward says nothing when it has connected, so only a call shows that it works. */
  async ping(timeoutMs: number): Promise<void> {
    await this.channel.call(GetFilerConfiguration, {}, timeoutMs);
  }

  async configuration(): Promise<FilerConfiguration> {
    const reply = await this.channel.call(GetFilerConfiguration, {});
    const { bucketsFolder, filerGroup, replication, collection, version } = reply;
    return { bucketsFolder, filerGroup, replication, collection, version };
  }

  async lookUp(directory: string, name: string): Promise<Entry | undefined> {
    const stored = await this.#stored(directory, name);
    return stored && entryOf(stored);
  }

  async list(directory: string, { after = '', limit }: Page): Promise<Entry[]> {
    if (!(limit >= 1 && limit <= LARGEST_PAGE)) throw new RangeError(`a page has 1 to ${LARGEST_PAGE} entries`);
    const entries: Entry[] = [];
    for await (const { entry } of this.channel.stream(ListEntries, { directory, after, limit })) {
      if (entry && entries.length < limit) entries.push(entryOf(entry));
    }
    return entries;
  }

  async create(directory: string, name: string, fields: NewEntry): Promise<void> {
    const entry = newEntry(checked(name), fields, Date.now());
    const { error, code } = await this.channel.call(CreateEntry, { directory, entry, isExclusive: true });
    // An older weed sends no code.
    const exists = code === ENTRY_ALREADY_EXISTS || error.includes('EEXIST');
    if (error) throw this.channel.refusal(exists ? 'AlreadyExists' : 'Failed', 'CreateEntry', error);
  }

  async update(directory: string, name: string, change: (entry: Entry) => EntryChanges): Promise<void> {
    const before = await this.#stored(directory, name);
    if (!before) throw this.channel.refusal('NotFound', 'UpdateEntry', `${directory}/${name} does not exist`);
    const entry = withChanges(before, change(entryOf(before)), Date.now());
    if (isDeepStrictEqual(entry, before)) return;
    await this.channel.call(UpdateEntry, { directory, entry, expected: expectedOf(before, entry) });
  }

  async remove(directory: string, name: string, { recursive }: { readonly recursive: boolean }): Promise<void> {
    const request = { directory, name: checked(name), deletesData: true, recursive };
    const { error } = await this.channel.call(DeleteEntry, request);
    if (error) throw this.channel.refusal('Failed', 'DeleteEntry', error);
  }

  async deleteCollection(name: string): Promise<void> {
    // The collection without a name holds every file that is not in a bucket.
    if (!name) throw new FilerRefusal('InvalidArgument', 'the default collection is never deleted');
    await this.channel.call(DeleteCollection, { name });
  }

  async #stored(directory: string, name: string): Promise<StoredEntry | undefined> {
    return (await this.channel.call(LookUp, { directory, name: checked(name) }).catch(ignoringAbsence))?.entry;
  }
}
