import path from 'node:path';
import { parse } from 'smol-toml';
import { z } from 'zod';
import type { Verdict } from '../../index.js';
import { type Filer, MAX_CONFIG_LENGTH } from './schema.js';

/** The stores that keep their data in the filer's own file system, and the setting that says where. */
const EMBEDDED = new Map([
  ['leveldb', 'dir'],
  ['leveldb2', 'dir'],
  ['leveldb3', 'dir'],
  ['rocksdb', 'dir'],
  ['sqlite', 'dbFile'],
]);
/** The official image's working directory, which holds the default store and anchors relative paths. */
export const WORKING_DIRECTORY = '/data';
const DEFAULT_STORE = 'filerldb2';
const EPHEMERAL_VOLUMES = ['emptyDir', 'ephemeral', 'configMap', 'secret', 'projected', 'downwardAPI'];

const section = z.looseObject({ enabled: z.unknown().optional() }).catch({});

/** The fields that decide where a filer keeps its metadata. They can also be derived from a running pod. */
export type FilerStorage = Pick<Filer, 'config' | 'configSecret' | 'env' | 'persistence' | 'volumes' | 'volumeMounts'>;

type MetadataStore =
  | { readonly is: 'embedded'; readonly name: string; readonly location: string }
  | { readonly is: 'database'; readonly name: string }
  | { readonly is: 'unknown'; readonly why: string };

export const isConfigMount = ({ mountPath }: { readonly mountPath: string }): boolean =>
  ['/etc/seaweedfs', '/etc/seaweedfs/filer.toml'].includes(path.posix.resolve('/', mountPath));

function settingsOf({ config = '', configSecret, volumeMounts }: FilerStorage): Record<string, unknown> | string {
  if (configSecret?.name && configSecret.key) return 'Troupe does not read spec.filer.configSecret';
  if (volumeMounts?.some(isConfigMount)) return 'Troupe does not read a filer.toml in spec.filer.volumeMounts';
  // A running filer's file comes from a ConfigMap, which no schema has checked.
  if (config.length > MAX_CONFIG_LENGTH) return `filer.toml is larger than ${MAX_CONFIG_LENGTH / 1024} KiB`;
  if (config.startsWith('\uFEFF')) return 'weed skips a filer.toml that starts with a byte order mark';
  try {
    return parse(config);
  } catch {
    // The parser's own message quotes the text, which may hold a password.
    return 'spec.filer.config is not valid TOML';
  }
}

const isOn = (setting: unknown): boolean => setting === true || setting === 'true';

/** The store that weed would pick. A variable `WEED_STORE_SETTING` wins over filer.toml. */
export function metadataStoreOf(filer: FilerStorage): MetadataStore {
  const { env = [] } = filer;
  const settings = settingsOf(filer);
  const file = typeof settings === 'string' ? {} : settings;
  const variables = new Map(env.map(({ name, value }) => [name, value]));
  const settingOf = (store: string, key: string): unknown =>
    variables.get(`WEED_${store}_${key}`.toUpperCase()) ?? section.parse(file[store])[key];
  const fromEnv = env.flatMap(({ name }) => /^WEED_(\w+)_ENABLED$/.exec(name)?.[1]?.toLowerCase() ?? []);
  const enabled = [...Object.keys(file), ...fromEnv].filter((store) => isOn(settingOf(store, 'enabled')));
  const name = enabled.find((store) => EMBEDDED.has(store)) ?? enabled[0] ?? 'leveldb2';
  const key = EMBEDDED.get(name);
  // weed refuses to start with two stores enabled, so an unreadable filer.toml cannot be enabling a second one.
  if (!key) return { is: 'database', name };
  if (typeof settings === 'string') return { is: 'unknown', why: settings };
  const location = settingOf(name, key);
  return {
    is: 'embedded',
    name,
    location: path.posix.resolve(WORKING_DIRECTORY, typeof location === 'string' ? location : DEFAULT_STORE),
  };
}

const isUnder = (location: string, directory: string): boolean =>
  `${location}/`.startsWith(path.posix.join(directory, '/'));

/** How long the store's files survive. An unknown store is assumed to be at the default location. */
export function lifetimeOf(filer: FilerStorage): 'container' | 'pod' | 'durable' {
  const store = metadataStoreOf(filer);
  if (store.is === 'database') return 'durable';
  const location = store.is === 'embedded' ? store.location : path.posix.join(WORKING_DIRECTORY, DEFAULT_STORE);
  const { persistence, volumes = [], volumeMounts = [] } = filer;
  const lasts = (volume: object | undefined): boolean => !EPHEMERAL_VOLUMES.some((type) => volume && type in volume);
  const mounts = [
    ...(persistence?.enabled ? [{ at: persistence.mountPath || WORKING_DIRECTORY, lasts: true }] : []),
    ...volumeMounts.map(({ name, mountPath }) => ({
      at: mountPath,
      lasts: lasts(volumes.find((volume) => volume.name === name)),
    })),
  ];
  const holding = mounts.filter(({ at }) => isUnder(location, at));
  const innermost = holding.sort((a, b) => a.at.length - b.at.length).at(-1);
  if (!innermost) return 'container';
  return innermost.lasts ? 'durable' : 'pod';
}

/** Where to mount a claim so that it holds the store. Returns nothing if the store needs none, or is in `/`. */
export function defaultMountPathOf(filer: FilerStorage): string | undefined {
  if (lifetimeOf(filer) !== 'container') return undefined;
  const store = metadataStoreOf(filer);
  if (store.is !== 'embedded' || isUnder(store.location, WORKING_DIRECTORY)) return WORKING_DIRECTORY;
  const directory = store.name === 'sqlite' ? path.posix.dirname(store.location) : store.location;
  return directory === '/' ? undefined : directory;
}

/** The FilerDurable condition: whether the filer's metadata survives the loss of its pod. */
export function durabilityOf(filer: FilerStorage): Verdict {
  const type = 'FilerDurable';
  const store = metadataStoreOf(filer);
  if (store.is === 'unknown') {
    const message = `${store.why}, so it is not known whether filer metadata is durable`;
    return { type, status: 'Unknown', reason: 'StoreUnknown', message };
  }
  if (store.is === 'database' || lifetimeOf(filer) === 'durable') {
    const place = store.is === 'database' ? store.name : store.location;
    return { type, status: 'True', reason: 'Durable', message: `Filer metadata is kept in ${place}` };
  }
  const remedy = filer.persistence?.enabled
    ? 'Put the store under spec.filer.persistence.mountPath'
    : 'Set spec.filer.persistence.enabled to true';
  const message = `Filer metadata is not durable: the ${store.name} store in ${store.location} is lost if the pod crashes or is deleted. ${remedy}, or name a database in spec.filer.config. Troupe then moves the metadata there`;
  return { type, status: 'False', reason: 'MetadataNotDurable', message };
}
