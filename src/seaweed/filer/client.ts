// What Troupe asks of a filer. Every call has a deadline, and every write passes the gate of the scope.

export interface Credential {
  readonly accessKey: string;
  readonly secretKey: string;
  /** `Active` or `Inactive`. weed takes an empty one as active. */
  readonly status: string;
}

export interface Account {
  readonly id: string;
  readonly displayName: string;
  readonly emailAddress: string;
}

/** The fields of a user that can be written. */
export interface UserFields {
  readonly credentials: readonly Credential[];
  /** Such as `Admin` or `Read:BUCKET`. */
  readonly actions: readonly string[];
  readonly policyNames: readonly string[];
  readonly account: Account | undefined;
  readonly disabled: boolean;
}

export interface User extends UserFields {
  readonly name: string;
  readonly serviceAccountIds: readonly string[];
  /** It comes from a configuration file, and cannot be changed. An older weed does not show such users. */
  readonly isStatic: boolean;
}

export interface Policy {
  readonly name: string;
  /** JSON, as weed writes it again after parsing it. */
  readonly content: string;
}

export interface Group {
  readonly name: string;
  readonly members: readonly string[];
  readonly policyNames: readonly string[];
}

export interface IamConfiguration {
  readonly users: readonly User[];
  readonly policies: readonly Policy[];
  readonly groups: readonly Group[];
  /** The access keys of service accounts, which no user can have too. */
  readonly serviceAccountKeys: readonly string[];
}

/** The filer's IAM service. It has no versions, so a change that someone else makes during a write may be lost. */
export interface IamService {
  read(): Promise<IamConfiguration>;
  getUser(name: string): Promise<User | undefined>;
  /** Fails with `AlreadyExists` if there is one. */
  createUser(name: string, fields: Partial<UserFields>): Promise<void>;
  /**
   * Reads the user again, and replaces the fields that `change` returns. The others stay, also those that only a newer
   * weed has. Nothing is written if nothing differs, unless `always` is set, which makes the filer send the user to the
   * gateways again. Fails with `NotFound` if there is no such user.
   */
  updateUser(
    name: string,
    change: (user: User) => Partial<UserFields>,
    options?: { readonly always: boolean },
  ): Promise<void>;
  /** Succeeds if the user is already gone. */
  deleteUser(name: string): Promise<void>;
  putPolicy(policy: Policy): Promise<void>;
  /** Succeeds if the policy is already gone. */
  deletePolicy(name: string): Promise<void>;
}

/** A file or a directory. */
export interface Entry {
  readonly name: string;
  readonly isDirectory: boolean;
  /** The extended attributes, read as UTF-8. */
  readonly extended: Readonly<Record<string, string>>;
  /** A bucket's quota in bytes: 0 if it has none, and negative if it is not enforced. */
  readonly quota: number;
  /** The text of a file. Absent if it is stored on the volume servers, where Troupe cannot read it. */
  readonly content: string | undefined;
  readonly size: number;
  /** The volumes that hold the chunks of a file. For a very large file, only those that hold its lists of chunks. */
  readonly volumeIds: readonly number[];
  /** In epoch seconds. */
  readonly createdAt: number;
}

/** What is left out stays as it is. */
export interface EntryChanges {
  /** `null` removes an attribute. */
  readonly extended?: Readonly<Record<string, string | null>>;
  readonly quota?: number;
  /** Stored in the entry itself, so it is for small files. */
  readonly content?: string;
}

export interface NewEntry extends EntryChanges {
  readonly isDirectory: boolean;
}

export interface Page {
  /** The name of the last entry of the page before. */
  readonly after?: string | undefined;
  /** A page with fewer entries is the last. */
  readonly limit: number;
}

export interface FilerConfiguration {
  /** Such as `/buckets`. */
  readonly bucketsFolder: string;
  /** If it is not empty, the collection of a bucket is `GROUP_BUCKET`. */
  readonly filerGroup: string;
  /** The defaults for new files. Empty leaves them to the masters. */
  readonly replication: string;
  readonly collection: string;
  readonly version: string;
}

/** One replica of a volume. An erasure-coded volume counts as one, with the size of its data shards. */
export interface Volume {
  readonly id: number;
  readonly collection: string;
  /** In bytes, with what has been deleted and not yet compacted away. */
  readonly size: number;
  readonly deletedBytes: number;
  /** Chunks, of which a large object has several, with the deleted ones. weed 4.18 does not count erasure-coded ones. */
  readonly fileCount: number;
  readonly deleteCount: number;
}

/** The filer's files and directories, and the collections that hold their data. */
export interface FilerService {
  configuration(): Promise<FilerConfiguration>;
  lookUp(directory: string, name: string): Promise<Entry | undefined>;
  /** In the order of their names. A directory that does not exist has no entries. */
  list(directory: string, page: Page): Promise<Entry[]>;
  /** Creates missing parents too. Never replaces an entry: it fails with `AlreadyExists`. */
  create(directory: string, name: string, entry: NewEntry): Promise<void>;
  /**
   * Reads the entry again, and applies what `change` returns. The rest stays, also what only a newer weed has. Nothing
   * is written if nothing differs. Fails with `NotFound` if there is no such entry, and with `FailedPrecondition` if one
   * of its attributes has changed since it was read.
   */
  update(directory: string, name: string, change: (entry: Entry) => EntryChanges): Promise<void>;
  /**
   * Deletes an entry and its data, and succeeds if it is already gone. Without `recursive`, a directory that is not empty
   * is refused. weed deletes the collection that is named after a bucket together with the bucket.
   */
  remove(directory: string, name: string, options: { readonly recursive: boolean }): Promise<void>;
  /** Deletes every volume of the collection. */
  deleteCollection(name: string): Promise<void>;
}

/** One connection to one filer pod. It does not reconnect, so all answers come from the same process. */
export interface FilerClient {
  readonly pod: string;
  readonly iam: IamService;
  readonly filer: FilerService;
  /** Asks the leading master. If that throws `FilerUnreachable`, the filer can still be used. */
  volumes(): Promise<Volume[]>;
  close(): void;
}
