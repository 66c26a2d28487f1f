import { z } from 'zod';
import { text } from '../../resources/fields.js';
import { INPUT_LOG } from '../../resources/marks.js';
import { memoized } from '../../resources/memoized.js';
import { annotationReader, readStored } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import {
  clusterConfig,
  configKeyOf,
  isBuild,
  isPerCluster,
  isSource,
  type Pinned,
  revisionOf,
} from '../../resources/ocm/references.js';
import { override, sharedIn, unhashed } from '../addon/configs.js';
import {
  fromStoredForm,
  pinOf,
  REGISTRIES,
  renderedConfigsOf,
  storedFormOf,
  storedLabelsSchema,
} from '../install/pinned-labels.js';
import { givenInputsOf, type Inputs } from './cluster-configs.js';
import { type Generation, generationIn, includes } from './generation.js';

/** All of an object's annotations share 256 KiB. */
const SIZE_LIMIT = 128 * 1024;

/** What a cluster's labels and values were, from one revision on. */
export interface LogEntry extends Inputs {
  readonly since: number;
}

/** Oldest first. */
export type InputLog = readonly LogEntry[];

const logSchema = z.object({
  version: z.literal(1),
  entries: z.array(storedLabelsSchema.extend({ since: z.number(), values: text })),
});

export const inputLogOf = annotationReader(
  INPUT_LOG,
  (json): InputLog =>
    readStored(logSchema, json)?.entries.map(({ since, values, ...stored }) => ({
      since,
      labels: fromStoredForm(stored),
      values,
    })) ?? [],
);

export function logTextOf(log: InputLog): string {
  const entries = log.map(({ since, labels, values }) => ({ since, ...storedFormOf(labels), values }));
  return JSON.stringify({ version: 1, entries });
}

const impliedLogOf = memoized((install: Install): InputLog =>
  revisionOf(install) ? [{ since: 0, ...givenInputsOf(install) }] : [],
);

/** Until something changes, the install's configs say all that a log would. */
export function orGiven(log: InputLog, install: Install): InputLog {
  return log.length > 0 ? log : impliedLogOf(install);
}

/** A cluster that joined after that generation goes back as far as it can. */
export const entryAt = (log: InputLog, generation: Generation): LogEntry | undefined =>
  log.findLast(({ since }) => includes(generation, since)) ?? log[0];

/** A label that only one of them reads has not changed. */
export const changedLabels = (before: Inputs, after: Inputs): [string, string | null][] =>
  [...after.labels].filter(([key, value]) => before.labels.has(key) && before.labels.get(key) !== value);

export function differs(before: Inputs, after: Inputs): boolean {
  for (const [key, value] of after.labels) if (before.labels.has(key) && before.labels.get(key) !== value) return true;
  return before.values !== after.values;
}

function lacksKeys({ labels }: Inputs, of: Inputs): boolean {
  for (const key of of.labels.keys()) if (!labels.has(key)) return true;
  return false;
}

/** Whether the install has been given the labels and values of this generation. */
export function hasGeneration(install: Install, generation: Generation, log = inputLogOf(install)): boolean {
  const entry = entryAt(log, generation);
  return !entry || !differs(entry, givenInputsOf(install));
}

/**
 * A revision's configs with the install's own in their place, and with its labels and values at the time. It has a folder
 * only at the install's own commit. A return to an earlier revision takes back no edit of a config that the install names.
 */
export function configsAt(revision: readonly Pinned[], install: Install, isReturn = false): Pinned[] {
  const [generation, all] = [generationIn(revision), renderedConfigsOf(install)];
  const known = isReturn ? [...all, ...revision] : [...revision, ...all];
  const own = unhashed(install.spec.configs).map(
    (config) => known.find((each) => configKeyOf(each) === configKeyOf(config)) ?? config,
  );
  const named = override(sharedIn(revision), own);
  const isSameSource = all.find(isSource)?.hash === named.find(isSource)?.hash;
  const given = all.filter((config) => isSameSource || !isBuild(config));
  const entry = entryAt(inputLogOf(install), generation);
  if (!entry || hasGeneration(install, generation)) return [...named, ...given.filter(isPerCluster)];
  const cluster = install.metadata.namespace ?? '';
  const values = entry.values === undefined ? [] : [clusterConfig('clustervalues', cluster, entry.values)];
  const labels = clusterConfig('clusterlabels', cluster, pinOf(entry.labels));
  return [...named, ...given.filter(isBuild), ...values, labels];
}

export const hasChangedBetween = (log: InputLog, from: Generation, to: Generation): boolean =>
  entryAt(log, from) !== entryAt(log, to);

/** Adds the labels that renders have begun to read, to the entry in force and to the newest. */
export function withNewKeys(log: InputLog, generation: Generation, live: Inputs): InputLog {
  const lacking = [entryAt(log, generation), log.at(-1)].filter((entry) => entry && lacksKeys(entry, live));
  if (lacking.length === 0) return log;
  return log.map((entry) =>
    lacking.includes(entry) ? { ...entry, labels: new Map([...live.labels, ...entry.labels]) } : entry,
  );
}

/**
 * A log is ahead of its add-on if that has lost its history, or if another Placement governed the cluster. It then goes on
 * from what the install has, so that a change which was still waiting makes a revision again.
 */
export function noLaterThan(log: InputLog, revision: number, install: Install): InputLog {
  const newest = log.at(-1);
  if (!newest || newest.since <= revision) return log;
  const [{ labels, values } = newest] = impliedLogOf(install);
  const given = { since: revision, labels: new Map([...newest.labels, ...labels]), values };
  return [...log.filter(({ since }) => since < revision), given];
}

/** Of the earlier entries, those stay that one of the `needed` generations has, as far as they fit. */
export function withEntry(log: InputLog, { since, labels, values }: LogEntry, needed: readonly Generation[]): InputLog {
  const kept = new Set([log.at(-1), ...needed.map((generation) => entryAt(log, generation))]);
  const newest = { since, labels: new Map([[REGISTRIES, null], ...labels]), values };
  const entries = [...log.filter((entry) => kept.has(entry) && entry.since < since), newest];
  while (entries.length > 1 && logTextOf(entries).length > SIZE_LIMIT) entries.shift();
  return entries;
}
