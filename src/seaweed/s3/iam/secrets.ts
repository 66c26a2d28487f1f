import { z } from 'zod';
import {
  ApiError,
  builtInKind,
  controllerReference,
  isSame,
  keyOf,
  type KubeApi,
  type ObjectOf,
  type Ref,
  type Stored,
} from '../../../index.js';
import { Seaweeds, Secrets as UntypedSecrets } from '../../kinds.js';
import { generatePair, pairIn, type SecretState } from './key-pair.js';
import type { LiveCredentials } from './plan/keys.js';
import type { IamObjects } from './plan/planning.js';
import { S3Credentials, secretFieldsOf, secretOf } from './schema.js';

const Secrets = builtInKind(UntypedSecrets, {
  type: z.string().optional(),
  data: z.record(z.string(), z.string()).optional(),
});
type Secret = ObjectOf<typeof Secrets>;
type Credentials = Extract<IamObjects['credentials'][number], { reclaimPolicy: string }>;
type Owners = NonNullable<Stored['metadata']['ownerReferences']>;

/** The SeaweedFS operator's mark on a Secret that it generated. */
const MANAGED = 's3credentials.seaweed.seaweedfs.com/managed';
/** The S3Credentials that a Secret was generated for. It outlasts the owner reference, which `Retain` removes. */
const GENERATED_FOR = 'troupe.dev/s3credentials';

const isOwner = ({ kind, name }: Owners[number], object: Stored): boolean =>
  kind === S3Credentials.kind && name === object.metadata.name;

/** Any other Secret is someone else's, and is never deleted or overwritten. */
function isGeneratedFor({ metadata }: Secret, object: Stored): boolean {
  const { namespace, annotations = {}, ownerReferences = [] } = metadata;
  if (namespace !== object.metadata.namespace || annotations[MANAGED] !== 'true') return false;
  return annotations[GENERATED_FOR] === object.metadata.name || ownerReferences.some((owner) => isOwner(owner, object));
}

/** A Secret to be retained has no owner, because a deletion in the foreground would take it before any finalizer runs. */
function marksOf(
  { object, reclaimPolicy }: Credentials,
  owners: Owners = [],
): { annotations: object; ownerReferences: Owners } {
  const own = reclaimPolicy === 'Delete' ? [controllerReference(S3Credentials, object)] : [];
  return {
    annotations: { [MANAGED]: 'true', [GENERATED_FOR]: object.metadata.name },
    ownerReferences: [...owners.filter((owner) => !isOwner(owner, object)), ...own],
  };
}

/** Whoever may create an S3Credentials need not have any right to Secrets, so these are neither used nor written to. */
function otherPurposeOf({ type = '', metadata }: Secret): string | undefined {
  if (/^((bootstrap\.)?kubernetes\.io|helm\.sh)\/(?!basic-auth$)/.test(type)) return `has the type ${type}`;
  return metadata.ownerReferences?.some(({ kind }) => kind === Seaweeds.kind) ? 'belongs to a Seaweed' : undefined;
}

function stateOf(secret: Secret | undefined, { spec, object }: LiveCredentials): SecretState {
  const ref = secretOf(spec, object);
  if (secret) {
    const purpose = otherPurposeOf(secret);
    if (purpose) {
      const message = `Secret ${keyOf(ref)} ${purpose}, and is not for S3 keys. Name another in spec.secretRef`;
      return { is: 'unusable', reason: 'SecretInvalid', message };
    }
    const state = pairIn(secret.data ?? {}, secretFieldsOf(spec), keyOf(ref));
    const isEmptied = state.is === 'unusable' && state.reason === 'SecretIncomplete' && isGeneratedFor(secret, object);
    return isEmptied ? { is: 'empty' } : state;
  }
  if (ref.namespace === object.metadata.namespace) return { is: 'empty' };
  const message = `Secret ${keyOf(ref)} does not exist, and Troupe creates none in another namespace`;
  return { is: 'unusable', reason: 'SecretNotFound', message };
}

function refusalIn(error: unknown): string {
  if (error instanceof ApiError) return error.message;
  throw error;
}

/** The Secrets of S3Credentials during one pass. */
export class KeySecrets {
  /** By the uid of the S3Credentials. */
  readonly states = new Map<string, SecretState>();
  readonly #secrets = new Map<string, Secret | undefined>();

  constructor(private readonly api: KubeApi) {}

  async read(credentials: LiveCredentials): Promise<void> {
    const ref = secretOf(credentials.spec, credentials.object);
    try {
      this.#remember(credentials, await this.api.get(Secrets, ref));
    } catch (error) {
      const message = `Cannot read Secret ${keyOf(ref)}: ${refusalIn(error)}`;
      this.states.set(credentials.object.metadata.uid, { is: 'unknown', message });
    }
  }

  /** Generates a pair into an empty or absent Secret. A key is stored before it is registered, so none is ever lost. */
  async fill(credentials: LiveCredentials): Promise<void> {
    const { spec, object } = credentials;
    const { uid } = object.metadata;
    // Another object may have filled the same Secret during this pass.
    await this.read(credentials);
    if (this.states.get(uid)?.is !== 'empty') return;
    const [ref, fields, pair, live] = [
      secretOf(spec, object),
      secretFieldsOf(spec),
      generatePair(),
      this.#secrets.get(uid),
    ];
    const data = { [fields.accessKey]: btoa(pair.accessKey), [fields.secretKey]: btoa(pair.secretKey) };
    try {
      const draft = { metadata: { ...ref, ...marksOf(credentials) }, type: 'Opaque', data };
      this.#remember(
        credentials,
        await (live ? this.api.patch(Secrets, live, { data }) : this.api.create(Secrets, draft)),
      );
    } catch (error) {
      if (error instanceof ApiError && error.routine) throw error;
      // An admission webhook may quote what it refuses.
      const cause = [...Object.values(data), pair.accessKey, pair.secretKey].reduce(
        (text, key) => text.replaceAll(key, '…'),
        refusalIn(error),
      );
      this.states.set(uid, {
        is: 'unusable',
        reason: 'SecretWriteFailed',
        message: `Cannot write Secret ${keyOf(ref)}: ${cause}`,
      });
    }
  }

  /**
   * Once the filer is as planned: keeps a generated Secret's owner in step with the reclaim policy, and deletes one whose
   * key has been revoked. Returns why it could not.
   */
  async tidy(credentials: Credentials): Promise<string | undefined> {
    const { object, spec, is, reclaimPolicy } = credentials;
    const { namespace, uid } = object.metadata;
    const current = spec && secretOf(spec, object);
    const previous = object.status?.secretName;
    try {
      const secret = is === 'live' ? this.#secrets.get(uid) : current && (await this.api.get(Secrets, current));
      if (secret && isGeneratedFor(secret, object)) {
        await (is === 'deleting' && reclaimPolicy === 'Delete'
          ? this.api.remove(Secrets, secret)
          : this.#mark(secret, credentials));
      }
      const isRepointed =
        previous && !previous.includes('/') && current && keyOf(current) !== `${namespace}/${previous}`;
      if (isRepointed && (is === 'live' || reclaimPolicy === 'Delete')) {
        await this.#discard({ namespace, name: previous }, object);
      }
      return undefined;
    } catch (error) {
      return refusalIn(error);
    }
  }

  async #mark(secret: Secret, credentials: Credentials): Promise<void> {
    const { ownerReferences } = secret.metadata;
    const metadata = marksOf(credentials, ownerReferences);
    if (!isSame(ownerReferences, metadata.ownerReferences)) await this.api.patch(Secrets, secret, { metadata });
  }

  async #discard(ref: Ref, object: Stored): Promise<void> {
    const secret = await this.api.get(Secrets, ref);
    const isInUse = [...this.#secrets.values()].some((each) => each?.metadata.uid === secret?.metadata.uid);
    if (secret && isGeneratedFor(secret, object) && !isInUse) await this.api.remove(Secrets, secret);
  }

  #remember(credentials: LiveCredentials, secret: Secret | undefined): void {
    const { uid } = credentials.object.metadata;
    this.#secrets.set(uid, secret);
    this.states.set(uid, stateOf(secret, credentials));
  }
}
