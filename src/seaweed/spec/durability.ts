import path from 'node:path';
import { parse } from 'smol-toml';
import { z } from 'zod';
import type { Verdict } from '../../index.js';
import type { Filer } from './schema.js';

/** The stores that keep their data in the filer's own file system, and the setting that says where. */
const EMBEDDED = new Map([
  ['leveldb', 'dir'],
  ['leveldb2', 'dir'],
  ['leveldb3', 'dir'],
  ['rocksdb', 'dir'],
  ['sqlite', 'dbFile'],
]);
/** Where the official image works, and so where a relative path and the default store are. */
const WORKING_DIRECTORY = '/data';
const EPHEMERAL_VOLUMES = ['emptyDir', 'ephemeral', 'configMap', 'secret', 'projected', 'downwardAPI'];

const section = z.looseObject({ enabled: z.unknown().optional() }).catch({});

interface MetadataStore {
  readonly name: string;
  /** Nothing for a database elsewhere. */
  readonly location: string | undefined;
}

/** The store that weed would pick. A variable `WEED_STORE_SETTING` wins over filer.toml. */
function storeOf({ config = '', env = [] }: Filer): MetadataStore {
  const file = parse(config);
  const settingOf = (store: string, key: string): unknown =>
    env.findLast(({ name }) => name === `WEED_${store}_${key}`.toUpperCase())?.value ?? section.parse(file[store])[key];
  const fromEnv = env.flatMap(({ name }) => /^WEED_(\w+)_ENABLED$/.exec(name)?.[1]?.toLowerCase() ?? []);
  const enabled = [...Object.keys(file), ...fromEnv].filter((store) => String(settingOf(store, 'enabled')) === 'true');
  const name = enabled.find((store) => EMBEDDED.has(store)) ?? enabled[0] ?? 'leveldb2';
  const key = EMBEDDED.get(name);
  if (!key) return { name, location: undefined };
  const location = settingOf(name, key);
  return { name, location: path.posix.resolve(WORKING_DIRECTORY, typeof location === 'string' ? location : '.') };
}

/** Whether the innermost mount that holds this path outlives the pod. */
function isKept(location: string, { persistence, volumes = [], volumeMounts = [] }: Filer): boolean {
  const lasts = (volume: object | undefined): boolean => !EPHEMERAL_VOLUMES.some((type) => volume && type in volume);
  const mounts = [
    ...(persistence?.enabled ? [{ at: persistence.mountPath || '/data', lasts: true }] : []),
    ...volumeMounts.map(({ name, mountPath }) => ({
      at: mountPath,
      lasts: lasts(volumes.find((volume) => volume.name === name)),
    })),
  ];
  const holding = mounts.filter(({ at }) => `${location}/`.startsWith(path.posix.join(at, '/')));
  return holding.sort((a, b) => a.at.length - b.at.length).at(-1)?.lasts ?? false;
}

/** Whether the names of files, without which the volumes are of little use, survive the loss of a filer's pod. */
export function durabilityOf(filer: Filer): Verdict {
  const type = 'FilerDurable';
  const unknown = (message: string): Verdict => ({ type, status: 'Unknown', reason: 'StoreUnknown', message });
  if (filer.configSecret?.name && filer.configSecret.key) {
    return unknown('Troupe does not read spec.filer.configSecret, so it cannot tell whether filer metadata is durable');
  }
  let store: MetadataStore;
  try {
    store = storeOf(filer);
  } catch {
    // The parser's own message quotes the text, which may hold a password.
    return unknown('spec.filer.config is not valid TOML, so Troupe cannot tell whether filer metadata is durable');
  }
  const { name, location } = store;
  if (location === undefined || isKept(location, filer)) {
    return { type, status: 'True', reason: 'Durable', message: `Filer metadata is kept in ${location ?? name}` };
  }
  const remedy = filer.persistence?.enabled
    ? 'Put the store under spec.filer.persistence.mountPath'
    : 'Enable spec.filer.persistence';
  const message = `Filer metadata is not durable: the ${name} store in ${location} is lost with the pod. ${remedy}, or name a database in spec.filer.config. The filer then starts empty, so first run fs.meta.save in weed shell`;
  return { type, status: 'False', reason: 'MetadataNotDurable', message };
}
