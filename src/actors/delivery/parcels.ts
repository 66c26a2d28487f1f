import { z } from 'zod';
import { ApiError } from '../../resources/api.js';
import { stringMap } from '../../resources/fields.js';
import type { KindName } from '../../resources/kind.js';
import { ADDON_LABEL, CLUSTER_LABEL } from '../../resources/marks.js';
import { DELETION_ORPHAN } from '../../resources/ocm/addon.js';
import type { ResourceIdentifier, WorkSpec } from '../../resources/ocm/work.js';
import { digestOf } from '../shared/status.js';
import {
  CRD,
  describe,
  groupKindOf,
  type Identity,
  identityOf,
  type Manifest,
  NAMESPACE,
  parsed,
} from '../templates/manifest.js';
import { type FieldPath, parsePath, parsePointer } from './field-paths.js';

/** A manifest ready for one member, with what the template says about handling it. */
export interface Parcel {
  readonly kind: KindName;
  readonly identity: Identity;
  readonly manifest: Manifest;
  readonly hash: string;
  readonly strategy: 'apply' | 'create-only' | 'read-only';
  readonly orphan: boolean;
  readonly ignored: readonly { readonly path: FieldPath; readonly untilChanged: boolean }[];
}

const SUPPORTING =
  /^(ServiceAccount|Secret|ConfigMap|Service|PersistentVolumeClaim)$|\.(rbac\.authorization|scheduling|storage)\.k8s\.io$/;
const INTERCEPTING = /\.(admissionregistration|apiregistration)\.k8s\.io$/;
const BUILT_IN = /^[^.]+(\.[^.]+|\..+\.k8s\.io)?$/;

/**
 * Objects go on in rising order, and come off in falling order. Webhooks and aggregated APIs are last, because until
 * their pods run they refuse whatever they intercept.
 */
export function stageOf(identity: Pick<Identity, 'apiVersion' | 'kind'>): number {
  const kind = groupKindOf(identity);
  if (kind === NAMESPACE || kind === CRD) return 0;
  if (SUPPORTING.test(kind)) return kind.includes('RoleBinding') ? 2 : 1;
  if (INTERCEPTING.test(kind)) return 5;
  return BUILT_IN.test(kind) ? 3 : CUSTOM_STAGE;
}

export const CUSTOM_STAGE = 4;

export function byStage<T>(items: readonly T[], stage: (item: T) => number): T[][] {
  const stages = [...new Set(items.map(stage))].sort((a, b) => a - b);
  return stages.map((wanted) => items.filter((item) => stage(item) === wanted));
}

function identifies(
  { group = '', resource, name, namespace = '' }: ResourceIdentifier,
  kind: KindName,
  identity: Identity,
): boolean {
  const matches = (pattern: string, text: string): boolean =>
    pattern.endsWith('*') ? text.startsWith(pattern.slice(0, -1)) : pattern === text;
  return (
    group === kind.group &&
    resource === kind.plural &&
    matches(name, identity.name) &&
    matches(namespace, identity.namespace ?? '')
  );
}

const secretData = z.looseObject({ data: stringMap.nullish(), stringData: stringMap.nullish() });

/** The server stores `stringData` as `data`, where Troupe would own nothing and so see no drift. */
function withDataOnly(manifest: Manifest): Manifest {
  if (groupKindOf(manifest) !== 'Secret' || !manifest.stringData) return manifest;
  const { data, stringData } = parsed(secretData, manifest, describe(identityOf(manifest)));
  const encoded = Object.entries(stringData ?? {}).map(
    ([key, value]) => [key, Buffer.from(value).toString('base64')] as const,
  );
  return { ...manifest, stringData: undefined, data: { ...data, ...Object.fromEntries(encoded) } };
}

export function parcelOf(
  source: Manifest,
  kind: KindName,
  spec: WorkSpec,
  owner: { addon: string; cluster: string },
): Parcel {
  const namespace = kind.namespaced ? source.metadata.namespace || 'default' : undefined;
  const labels = { ...source.metadata.labels, [ADDON_LABEL]: owner.addon, [CLUSTER_LABEL]: owner.cluster };
  // Manifests copied from a live cluster carry fields that only a server may set.
  const serverSet = {
    uid: undefined,
    resourceVersion: undefined,
    creationTimestamp: undefined,
    generation: undefined,
    managedFields: undefined,
  };
  const manifest = withDataOnly({ ...source, metadata: { ...source.metadata, ...serverSet, namespace, labels } });
  const identity = identityOf(manifest);

  const { type, serverSideApply } =
    spec.manifestConfigs?.find((config) => identifies(config.resourceIdentifier, kind, identity))?.updateStrategy ?? {};
  const { propagationPolicy, selectivelyOrphans } = spec.deleteOption ?? {};
  const isListed = selectivelyOrphans?.orphaningRules?.some((rule) => identifies(rule, kind, identity)) ?? false;
  return {
    kind,
    identity,
    manifest,
    hash: digestOf(manifest),
    strategy: type === 'CreateOnly' ? 'create-only' : type === 'ReadOnly' ? 'read-only' : 'apply',
    orphan:
      DELETION_ORPHAN in (source.metadata.annotations ?? {}) ||
      propagationPolicy === 'Orphan' ||
      (propagationPolicy === 'SelectivelyOrphan' && isListed),
    ignored: (serverSideApply?.ignoreFields ?? []).flatMap(
      ({ condition, jsonPaths = [], jqPathExpressions = [], jsonPointers = [] }) =>
        [...[...jsonPaths, ...jqPathExpressions].map(parsePath), ...jsonPointers.map(parsePointer)].map((path) => ({
          path,
          untilChanged: condition === 'OnSpokeChange',
        })),
    ),
  };
}

/** Whether the server's answer is a verdict on the manifest, and not on the moment. */
export function isVerdict(error: unknown): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  // A field that the kind does not have is answered with status 500.
  if (error.code === 500) return error.message.includes('failed to create typed patch object');
  return error.code === 404
    ? error.message.startsWith('namespaces ')
    : [400, 403, 405, 413, 415, 422].includes(error.code);
}

/** The server's reason without the content that it may quote, since it goes into mail and status. */
export function reasonOf({ message }: Error, { manifest }: Parcel): string {
  const short = message.replace(/(Invalid value: )[^]{120,}(: [^:]+)$/, '$1…$2');
  if (groupKindOf(manifest) !== 'Secret') return short;
  const values = Object.values(secretData.safeParse(manifest).data?.data ?? {}).flatMap((value) => [
    value,
    Buffer.from(value, 'base64').toString(),
  ]);
  return values
    .filter((value) => value.length > 3)
    .reduce((text, value) => text.replaceAll(value, '…'), short.replace(/, got .*/s, ''));
}
