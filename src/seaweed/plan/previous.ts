import { z } from 'zod';
import { isSame, readStored } from '../../index.js';
import { ConfigMaps } from '../kinds.js';
import { INSTANCE, labelsOf } from '../labels.js';
import type { Child } from '../render/child.js';
import { isEdited, revisionOn } from './changes.js';
import type { ObservedState } from './observed-state.js';

// While a workload waits for its turn, the spec no longer describes its pods. So a ConfigMap holds their template and
// config for that time, and Troupe repairs them from there.

export const PREVIOUS = 'previous';
const KEY = 'workload.json';

const record = z.object({
  version: z.literal(1),
  revision: z.object({ hash: z.string(), inputs: z.record(z.string(), z.object({ digest: z.string() })) }),
  template: z.object({ metadata: z.looseObject({}), spec: z.looseObject({}) }),
  config: z.record(z.string(), z.string()).optional(),
});
type PreviousRecord = z.infer<typeof record>;

const recordNameOf = ({ name }: Child): string => `${name}-${PREVIOUS}`;

export const hasRecord = (child: Child, observed: ObservedState): boolean =>
  observed.get({ kind: ConfigMaps, name: recordNameOf(child) }) !== undefined;

function recordOf(child: Child, observed: ObservedState): PreviousRecord | undefined {
  const live = observed.get(child);
  const stored = readStored(record, observed.get({ kind: ConfigMaps, name: recordNameOf(child) })?.data?.[KEY]);
  const revision = live && revisionOn(live);
  if (!live || (stored && isSame(stored.revision, revision))) return stored;
  if (isEdited(child, live)) return undefined;
  const config = observed.get({ kind: ConfigMaps, name: child.name })?.data;
  return record.safeParse({ version: 1, revision, template: live.spec?.template, config }).data;
}

function configMapOf(child: Child, previous: PreviousRecord): Child {
  const labels = labelsOf(child.labels[INSTANCE] ?? '', PREVIOUS);
  return { kind: ConfigMaps, name: recordNameOf(child), labels, fields: { [KEY]: JSON.stringify(previous) } };
}

/** The ConfigMap that records a workload's pods, unless they have been edited. */
export function recordsOf(child: Child, observed: ObservedState): Child[] {
  const previous = recordOf(child, observed);
  return previous ? [configMapOf(child, previous)] : [];
}

/** What takes the place of a waiting workload and its ConfigMap. One that has never existed is not created. */
export function whileWaiting(child: Child, observed: ObservedState): Child[] {
  const previous = recordOf(child, observed);
  if (!previous) return observed.get(child) ? [{ ...child, isWaiting: true }] : [];
  const { name, labels } = child;
  const { template, revision, config } = previous;
  return [
    configMapOf(child, previous),
    ...(config ? [{ kind: ConfigMaps, name, labels, fields: config }] : []),
    { ...child, template: { ...template, revision }, isWaiting: true },
  ];
}
