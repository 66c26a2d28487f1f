import { Charts } from '../chart.js';
import { hashOf } from '../hash.js';
import type { CustomKind, KindName } from '../kind.js';
import { memoized } from '../memoized.js';
import type { ConfigReference, Install } from './addon.js';
import { DeploymentConfigs, Templates } from './configs.js';

/** A config with the hash of its content. The hash is empty while it is not known. */
export interface Pinned {
  readonly group: string;
  readonly resource: string;
  readonly namespace: string;
  readonly name: string;
  readonly hash: string;
}

type Kinded = Readonly<{ group?: string | undefined; resource: string }>;
type Hashed = Readonly<{ name: string; namespace?: string | undefined; specHash?: string | undefined }>;

/** The configs that an add-on can be rendered from. Each has a folder in `sources`, and they take each other's place. */
export const SOURCE_KINDS: readonly CustomKind[] = [Templates, Charts];

export const refersTo = ({ group, resource }: Kinded, kind: KindName): boolean =>
  group === kind.group && resource === kind.plural;
export const sourceKindOf = (config: Kinded): KindName | undefined =>
  SOURCE_KINDS.find((kind) => refersTo(config, kind));
export const isSource = (config: Kinded): boolean => sourceKindOf(config) !== undefined;
export const isTemplate = (config: Kinded): boolean => refersTo(config, Templates);
export const isDeploymentConfig = (config: Kinded): boolean => refersTo(config, DeploymentConfigs);

/** No kind of object: it stands for the values that a source takes from one cluster's namespace on the hub. */
const CLUSTER_VALUES = { group: Charts.group, resource: 'clustervalues' };
export const isClusterValues = ({ group, resource }: Kinded): boolean =>
  group === CLUSTER_VALUES.group && resource === CLUSTER_VALUES.resource;
export const clusterValuesFor = (cluster: string, hash: string): Pinned => ({
  ...CLUSTER_VALUES,
  namespace: cluster,
  name: cluster,
  hash,
});

export function pinned({ group = '', resource }: Kinded, { name, namespace = '', specHash = '' }: Hashed): Pinned {
  return { group, resource, namespace, name, hash: specHash };
}

export function hashedOf({ name, namespace, hash }: Pinned): Hashed {
  return { name, ...(namespace && { namespace }), specHash: hash };
}

/** Names a config whatever its content, in the form that OCM uses on ManifestWorks. */
export function configKeyOf({ group, resource, namespace, name }: Pinned): string {
  return `${group ? `${resource}.${group}` : resource}/${namespace}/${name}`;
}

export function pinnedIn(references: readonly (Kinded & { desiredConfig?: Hashed | undefined })[] = []): Pinned[] {
  return references.map((each) => each.desiredConfig && pinned(each, each.desiredConfig)).filter((each) => !!each);
}

export function lastAppliedIn(references: readonly ConfigReference[] = []): Pinned[] {
  return references.flatMap((each) => (each.lastAppliedConfig ? [pinned(each, each.lastAppliedConfig)] : []));
}

export const kindOf = ({ group, resource }: Pinned): string => `${group} ${resource}`;

/** Sorted by group and then resource, with the order within each kind kept. */
export function byKind(configs: readonly Pinned[]): Pinned[] {
  return configs.toSorted((a, b) => Number(kindOf(a) > kindOf(b)) - Number(kindOf(a) < kindOf(b)));
}

/** Equal for two lists that would be rendered alike. Order counts only within a kind. */
export function fingerprintOf(configs: readonly Pinned[]): string {
  return byKind(configs)
    .map((config) => `${configKeyOf(config)}@${config.hash}`)
    .join(' ');
}

export interface Revision {
  readonly revision: string;
  /** The hashes of its source, whichever kind that is, of its config, and of the cluster's own values. */
  readonly template: string;
  readonly config?: string | undefined;
  readonly values?: string | undefined;
}

const revisionIn = memoized((references: readonly ConfigReference[]): Revision | undefined => {
  const configs = pinnedIn(references);
  const template = configs.find(isSource)?.hash;
  if (!template) return undefined;
  const values = configs.find(isClusterValues)?.hash;
  return {
    revision: hashOf(fingerprintOf(configs)).slice(0, 16),
    template,
    config: configs.find(isDeploymentConfig)?.hash,
    ...(values && { values }),
  };
});

/** What an install says that its cluster should run, if it names a source. The first of each kind is used. */
export function revisionOf({ status }: Install): Revision | undefined {
  return status?.configReferences && revisionIn(status.configReferences);
}
