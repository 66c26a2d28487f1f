import { z } from 'zod';
import { podSpecWithAccountIn } from '../../domain/apply/conflicts.js';
import { mayHaveEmptySet } from '../../domain/apply/empty-values.js';
import { isSoleOwner, isTroupesApply, isWorksApply, ownershipOf } from '../../domain/apply/ownership.js';
import { isBuiltIn } from '../../domain/apply-order.js';
import { hasCompleted, type Health, healthOf } from '../../domain/health/health.js';
import { groupKindOf, type Identity, type Manifest, type TypeMeta } from '../../domain/manifest.js';
import { isWork, type Owner, ownersIn } from '../../domain/owner.js';
import {
  type ClaimTemplates,
  claimTemplatesOf,
  deletesBucket,
  isMarkedToKeep,
  isSecret,
} from '../../domain/removal/data.js';
import { type Scaling, scalingOf } from '../../domain/scaling.js';
import { KindUnavailable, type KubeApi } from '../../kube/api.js';
import { Cache } from '../../kube/cache.js';
import { managedFieldsOf, withManagedFields } from '../../kube/managed-fields.js';
import { fits } from '../../resources/fields.js';
import { digestOf } from '../../resources/hash.js';
import { apiVersionOf, type KindName } from '../../resources/kind.js';
import { CLUSTER_LABEL, FIELD_MANAGER, WITHHELD_TTL } from '../../resources/marks.js';
import { keyOf, type Ref, type Stored } from '../../resources/meta.js';
import type { MemberApi } from '../../sources/source.js';
import { childOf } from '../../system/signals.js';
import { compareVersions } from '../../system/versions.js';

const hasTimeToLive = z.object({ spec: z.object({ ttlSecondsAfterFinished: z.number() }) });
const ownsReplicas = z.object({ 'f:spec': z.object({ 'f:replicas': z.object({}) }) });
const ownsData = z.object({ 'f:data': z.record(z.string(), z.unknown()) });

/** What delivery needs to know of an object on a member. Its content, which may be secret or large, is not kept. */
export interface Observed extends Stored {
  /** Those whose labels it carries. */
  readonly owners: readonly Owner[];
  readonly cluster: string | undefined;
  /**
   * A digest of the fields that Troupe owns. Whoever changes or removes such a field takes it from Troupe, so this
   * shows drift exactly, with no guessing at how the server defaults and normalises values.
   */
  readonly fields: string;
  /** The field managers that have `spec.replicas`. Absent if the field is Troupe's or is adopted by it, or there is none. */
  readonly scalers: readonly string[] | undefined;
  readonly scaling: Scaling | undefined;
  readonly ownership: {
    /** Whether the server would remove each field that Troupe drops. */
    readonly isSole: boolean;
    /** The version in which Troupe last applied it. */
    readonly apiVersion: string | undefined;
    readonly podSpecWithAccount: readonly string[] | undefined;
    readonly mayHaveEmptySet: boolean;
  };
  readonly hasAgentsOwner: boolean;
  /** Whether it has Helm's mark for what must never be deleted. */
  readonly kept: boolean;
  /** Whether it is a Secret with a value that someone else has set, and that Troupe could not put back. */
  readonly filledIn: boolean;
  readonly claimTemplates: ClaimTemplates | undefined;
  readonly deletesBucket: boolean;
  readonly health: Health;
  /** Whether it is a Job that has succeeded and is meant to expire. */
  readonly expiring: boolean;
  /** The time to live that such a Job has yet to be given. */
  readonly ttlDue: number | undefined;
}

/**
 * Where the member serves this object, at any version. Nothing means that the object is gone: its CRD was deleted, or made
 * again with another scope. Throws `KindUnavailable` if that cannot be known.
 */
export async function kindOf(api: MemberApi, { apiVersion, kind, namespace }: Identity): Promise<KindName | undefined> {
  const served = await api.discoverAnyVersion({ apiVersion, kind });
  return served?.namespaced === Boolean(namespace) ? served : undefined;
}

/** For `.catch`: gives the reason why a kind cannot be read as a value, and throws everything else. */
export function unavailability(error: unknown): KindUnavailable {
  if (error instanceof KindUnavailable) return error;
  throw error;
}

const idOfType = ({ apiVersion, kind }: TypeMeta): string => `${apiVersion} ${kind}`;

/**
 * Each manifest's kind, if the member serves it. An aggregated API that is down serves nothing, so that the objects which may
 * mend it are still applied. Discovery asks the server again after a miss, so each type is asked once.
 */
export async function kindsOf(api: MemberApi, manifests: readonly Manifest[]): Promise<(KindName | undefined)[]> {
  const kinds = new Map<string, KindName | undefined>();
  for (const manifest of manifests) {
    const id = idOfType(manifest);
    if (kinds.has(id)) continue;
    const kind = await api.discover(manifest.apiVersion, manifest.kind).catch(unavailability);
    if (kind instanceof KindUnavailable && isBuiltIn(manifest)) throw kind;
    kinds.set(id, kind instanceof KindUnavailable ? undefined : kind);
  }
  return manifests.map((manifest) => kinds.get(idOfType(manifest)));
}

/** OCM's agent makes one of these the owner of all that a work applies. */
export const isAgentsOwner = (owner: TypeMeta): boolean =>
  groupKindOf(owner) === 'AppliedManifestWork.work.open-cluster-management.io';

export function observe(kind: KindName, object: Stored): Observed {
  const { name, namespace, uid, resourceVersion, generation, deletionTimestamp, labels, annotations } = object.metadata;
  const owners = managedFieldsOf(object);
  const ours = owners.find(isTroupesApply);
  const labelled = ownersIn(labels);
  const scalers = owners.filter(({ fieldsV1 }) => fits(ownsReplicas, fieldsV1));
  const scaling = scalingOf(object);
  const type = { apiVersion: apiVersionOf(kind), kind: kind.kind };
  const ownership = ownershipOf(owners, type);
  const { own } = ownership;
  const hasTtl = fits(hasTimeToLive, object);
  const withheldTtl = hasTtl ? undefined : annotations?.[WITHHELD_TTL];
  const expiring = (hasTtl || withheldTtl !== undefined) && hasCompleted(object);
  return {
    metadata: { name, namespace, uid, resourceVersion, generation, deletionTimestamp },
    owners: labelled,
    cluster: labels?.[CLUSTER_LABEL],
    fields: digestOf(
      labelled.some(isWork)
        ? owners
            .filter(isWorksApply)
            .map(({ fieldsV1 }) => digestOf(fieldsV1))
            .sort()
        : (ours?.fieldsV1 ?? {}),
    ),
    scalers:
      !scaling || own.some((owner) => scalers.includes(owner)) ? undefined : scalers.map(({ manager }) => manager),
    scaling,
    ownership: {
      isSole: isSoleOwner(ownership),
      apiVersion: ours?.apiVersion,
      mayHaveEmptySet: mayHaveEmptySet(type, object),
      podSpecWithAccount: isBuiltIn(type) ? podSpecWithAccountIn(own.map(({ fieldsV1 }) => fieldsV1)) : undefined,
    },
    hasAgentsOwner: object.metadata.ownerReferences?.some(isAgentsOwner) ?? false,
    kept: isMarkedToKeep(object),
    filledIn:
      isSecret(type) && owners.some(({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && fits(ownsData, fieldsV1)),
    claimTemplates: claimTemplatesOf(type, object),
    deletesBucket: deletesBucket(type, object),
    health: healthOf(groupKindOf(type), object),
    expiring,
    ttlDue: expiring && withheldTtl !== undefined ? Number(withheldTtl) : undefined,
  };
}

/** Reads a member's objects with one identity's rights. The shared watch serves only those that it has read or written before. */
export interface LiveReader {
  /** From the watch when that can be trusted, and otherwise from the server. Absence is always confirmed. */
  get(kind: KindName, ref: Ref, owner: Owner): Promise<Observed | undefined>;
  read(kind: KindName, ref: Ref): Promise<Observed | undefined>;
  /** Takes note of an object as the server has just given it. */
  wrote(kind: KindName, object: Stored): Observed;
  /** From now on the owner hears of changes to its objects of this kind. `get` implies it. */
  follow(kind: KindName, owner: Owner): void;
  /** Its owner hears of every change to this object, and not only of those to its health and to Troupe's fields. */
  followClosely(kind: KindName, ref: Ref): void;
}

interface LastSeen {
  /** The version at which the object was last read or written. The watch is trusted only from there on. */
  readonly version: string;
  readonly readers: readonly string[];
}

interface Followed {
  readonly cache: Cache<Observed>;
  /** Those that have objects of the kind. The watch ends with the last. */
  readonly owners: Set<string>;
  readonly lastSeen: Map<string, LastSeen>;
  readonly closely: Set<string>;
  readonly stop: () => void;
}

const idOfKind = (kind: KindName): string => `${apiVersionOf(kind)} ${kind.plural}`;
export const groupKindIn = (kind: KindName): string => groupKindOf({ apiVersion: apiVersionOf(kind), kind: kind.kind });
const fingerprintOf = (seen: Observed | undefined): string =>
  JSON.stringify([seen?.metadata.uid, seen?.fields, seen?.health]);

function trustedIn({ cache, lastSeen }: Followed, ref: Ref, reader: string): Observed | undefined {
  const [cached, last] = [cache.problem ? undefined : cache.get(ref), lastSeen.get(keyOf(ref))];
  if (!cached || !last?.readers.includes(reader)) return undefined;
  return compareVersions(cached.metadata.resourceVersion, last.version) >= 0 ? cached : undefined;
}

/** The objects that Troupe has put on one member, followed with one label-selected watch for each kind in use. */
export class LiveObjects {
  readonly #followed = new Map<string, Followed>();

  constructor(
    private readonly member: { readonly api: KubeApi; readonly signal: AbortSignal },
    private readonly cluster: string,
    private readonly onChange: (owner: Owner) => void,
  ) {}

  /** `reader` identifies the rights that `api` has. */
  readBy(api: MemberApi, reader: string): LiveReader {
    const wrote = (kind: KindName, object: Stored): Observed => {
      this.#noteSeen(kind, object, reader);
      return observe(kind, object);
    };
    const read = async (kind: KindName, ref: Ref): Promise<Observed | undefined> => {
      const object = await api.get(withManagedFields(kind), ref);
      if (!object) this.#followed.get(idOfKind(kind))?.lastSeen.delete(keyOf(ref));
      return object && wrote(kind, object);
    };
    return {
      get: async (kind, ref, owner) => trustedIn(this.#follow(kind, owner), ref, reader) ?? read(kind, ref),
      read,
      wrote,
      follow: (kind, owner) => void this.#follow(kind, owner),
      followClosely: (kind, ref) => void this.#followed.get(idOfKind(kind))?.closely.add(keyOf(ref)),
    };
  }

  /** Stops following, for this owner, every kind but those of these objects. */
  narrow(owner: Owner, objects: readonly TypeMeta[]): void {
    const inUse = new Set(objects.map(groupKindOf));
    this.#unfollow(owner, ({ kind }) => !inUse.has(groupKindIn(kind)));
  }

  #unfollow(owner: Owner, isUnwanted: (cache: Cache<Observed>) => boolean): void {
    for (const [id, { cache, owners, stop }] of this.#followed) {
      if (isUnwanted(cache)) owners.delete(owner);
      if (owners.size > 0) continue;
      stop();
      this.#followed.delete(id);
    }
  }

  #noteSeen(kind: KindName, { metadata }: Stored, reader: string): void {
    const lastSeen = this.#followed.get(idOfKind(kind))?.lastSeen;
    const { version = '', readers = [] } = lastSeen?.get(keyOf(metadata)) ?? {};
    lastSeen?.set(keyOf(metadata), {
      version: compareVersions(metadata.resourceVersion, version) > 0 ? metadata.resourceVersion : version,
      readers: readers.includes(reader) ? readers : [...readers, reader],
    });
  }

  #follow(kind: KindName, owner: Owner): Followed {
    const followed = this.#followed.get(idOfKind(kind)) ?? this.#watch(kind);
    this.#followed.set(idOfKind(kind), followed);
    followed.owners.add(owner);
    this.#unfollow(
      owner,
      (cache) => cache.isUnserved && cache !== followed.cache && groupKindIn(cache.kind) === groupKindIn(kind),
    );
    return followed;
  }

  #watch(kind: KindName): Followed {
    const lifetime = childOf(this.member.signal);
    const owners = new Set<string>();
    const cache: Cache<Observed> = Cache.watch(this.member.api.within({ signal: lifetime.signal }), {
      kind: withManagedFields(kind),
      query: { labelSelector: `${CLUSTER_LABEL}=${this.cluster}`, mayLag: true },
      project: (object) => observe(kind, object),
      // An object that came and went between two listings causes no event of its own, nor does a kind that has moved.
      onState: (problem) => {
        if (!problem || cache.isUnserved) for (const owner of owners) this.onChange(owner);
      },
    });
    const [lastSeen, closely] = [new Map<string, LastSeen>(), new Set<string>()];
    cache.subscribe(({ key, before, after }) => {
      if (!after) for (const known of [lastSeen, closely]) known.delete(key);
      if (!closely.has(key) && fingerprintOf(before) === fingerprintOf(after)) return;
      for (const owner of new Set([before, after].flatMap((seen) => seen?.owners ?? []))) {
        if (owners.has(owner)) this.onChange(owner);
      }
    }, lifetime.signal);
    return { cache, owners, lastSeen, closely, stop: () => lifetime.abort() };
  }
}
