import { z } from 'zod';
import { apiVersionOf, type Kind, type KindName, resourceNameOf } from '../../resources/kind.js';
import { ADDON_LABEL, CLUSTER_LABEL, FIELD_MANAGER } from '../../resources/marks.js';
import { keyOf, type Ref, type Stored, storedObject } from '../../resources/meta.js';
import { compareVersions } from '../../system/versions.js';
import type { Member } from '../cluster/component.js';
import { Cache } from '../shared/cache.js';
import { digestOf } from '../shared/status.js';
import { groupKindOf } from '../templates/manifest.js';
import { type Health, healthOf } from './health.js';

const ownersSchema = z.object({
  metadata: z.object({
    managedFields: z
      .array(
        z.object({
          manager: z.string().optional(),
          operation: z.string().optional(),
          subresource: z.string().optional(),
          fieldsV1: z.unknown().optional(),
        }),
      )
      .default([]),
  }),
});
const ownsReplicas = z.object({ 'f:spec': z.object({ 'f:replicas': z.object({}) }) });

/** What delivery needs to know of an object on a member. Its content, which may be secret or large, is not kept. */
export interface Observed extends Stored {
  readonly addon: string | undefined;
  readonly cluster: string | undefined;
  /**
   * A digest of the fields that Troupe owns. Whoever changes or removes such a field takes it from Troupe, so this
   * shows drift exactly, with no guessing at how the server defaults and normalises values.
   */
  readonly fields: string;
  /** Whether an autoscaler has taken over `spec.replicas`. */
  readonly scaled: boolean;
  readonly health: Health;
}

export function memberKind(name: KindName): Kind {
  return { ...name, schema: storedObject, withFieldOwners: true };
}

export function observe(kind: KindName, object: Stored): Observed {
  const { name, namespace, uid, resourceVersion, deletionTimestamp, labels } = object.metadata;
  const owners = ownersSchema.parse(object).metadata.managedFields;
  const ours = owners.find(
    ({ manager, operation, subresource }) => manager === FIELD_MANAGER && operation === 'Apply' && !subresource,
  );
  const scalers = owners.filter(
    ({ manager = '', subresource }) => subresource === 'scale' || /autoscal|^kube-controller-manager$/i.test(manager),
  );
  return {
    metadata: { name, namespace, uid, resourceVersion, deletionTimestamp },
    addon: labels?.[ADDON_LABEL],
    cluster: labels?.[CLUSTER_LABEL],
    fields: digestOf(ours?.fieldsV1 ?? {}),
    scaled: scalers.some(({ fieldsV1 }) => ownsReplicas.safeParse(fieldsV1).success),
    health: healthOf(groupKindOf({ apiVersion: apiVersionOf(kind), kind: kind.kind }), object),
  };
}

/** The objects that Troupe has put on one member, followed with one label-selected watch for each kind in use. */
export class LiveObjects {
  readonly #caches = new Map<string, Cache<Observed>>();
  /** The versions of our own writes that a watch has not caught up with. */
  readonly #written = new Map<string, string>();

  constructor(
    private readonly member: Member,
    private readonly cluster: string,
    private readonly onChange: (addon: string) => void,
  ) {}

  /** From the watch when that can be trusted, and otherwise from the server. Absence is always confirmed. */
  async get(kind: KindName, ref: Ref): Promise<Observed | undefined> {
    const cache = this.#cacheOf(kind);
    const slot = `${resourceNameOf(kind)} ${keyOf(ref)}`;
    const cached = cache.problem ? undefined : cache.get(ref);
    if (!cached || compareVersions(cached.metadata.resourceVersion, this.#written.get(slot) ?? '') < 0)
      return this.read(kind, ref);
    this.#written.delete(slot);
    return cached;
  }

  async read(kind: KindName, ref: Ref): Promise<Observed | undefined> {
    const object = await this.member.api.get(memberKind(kind), ref);
    if (!object) this.#written.delete(`${resourceNameOf(kind)} ${keyOf(ref)}`);
    return object && observe(kind, object);
  }

  wrote(kind: KindName, object: Stored): Observed {
    this.#written.set(`${resourceNameOf(kind)} ${keyOf(object.metadata)}`, object.metadata.resourceVersion);
    return observe(kind, object);
  }

  #cacheOf(kind: KindName): Cache<Observed> {
    const id = `${resourceNameOf(kind)}/${kind.version}`;
    let cache = this.#caches.get(id);
    if (cache) return cache;
    cache = Cache.watch(this.member.api, {
      kind: memberKind(kind),
      query: { labelSelector: `${CLUSTER_LABEL}=${this.cluster}` },
      project: (object) => observe(kind, object),
    });
    cache.subscribe(({ before, after }) => {
      const essence = (seen: Observed | undefined): string =>
        JSON.stringify([seen?.metadata.uid, seen?.fields, seen?.health]);
      if (essence(before) === essence(after)) return;
      for (const addon of new Set([before?.addon, after?.addon])) if (addon) this.onChange(addon);
    }, this.member.signal);
    this.#caches.set(id, cache);
    return cache;
  }
}
