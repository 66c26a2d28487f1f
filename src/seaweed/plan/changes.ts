import { z } from 'zod';
import { type Changes, controllerReference, digestOf, type Draft, isSame, readStored, replacing } from '../../index.js';
import { ConfigMaps, CronJobs, type Live, type Seaweed, Seaweeds } from '../kinds.js';
import { EXTRAS, TEMPLATE_STAMP } from '../marks.js';
import type { Child, Fields } from '../render/child.js';
import { given } from '../spec/schema.js';
import { wasLeftToOperator } from './operator.js';

// Computes the patch that brings one child to its desired state, or none if it is already there.
//
// The API server adds defaults to a pod template, so the live one cannot be compared with the desired one. Instead, a
// label holds a hash of each: the first changes with the spec, and the second when someone edits the workload. Putting
// the label on a workload that someone else created adopts it without restarting its pods.

const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';
const extrasNote = z.object({ version: z.literal(1), annotations: z.array(z.string()), fields: z.array(z.string()) });

export interface Terms {
  readonly owner: Seaweed;
  /** Whether a template without a hash is assumed to match the current spec. */
  readonly adopts: boolean;
  /** Whether the hash may be stale, because the SeaweedFS operator has managed the workload since. */
  readonly ignoresStamp?: boolean;
  /** Whether a change to the spec may restart pods now. */
  readonly rolls: boolean;
}

/** Whether existing workloads are assumed to match the spec: the status reports no older generation. */
export function isCarriedOut({ metadata: { generation }, status }: Seaweed): boolean {
  return (status?.observedGeneration ?? generation) === generation;
}

export function termsOf(owner: Seaweed, rolls: boolean): Terms {
  return { owner, adopts: isCarriedOut(owner), ignoresStamp: wasLeftToOperator(owner), rolls };
}

/** Whether Troupe has made or adopted this workload. */
export const isStamped = ({ metadata }: Live): boolean => metadata.labels?.[TEMPLATE_STAMP] !== undefined;

const sectionOf = ({ kind }: Child): string => (kind === ConfigMaps ? 'data' : 'spec');
const templateFieldOf = ({ kind }: Child): string => (kind === CronJobs ? 'jobTemplate' : 'template');
const fieldsIn = (value: unknown): Fields => (value ?? {}) as Fields;
const bodyOf = (child: Child, live: Live): Fields => fieldsIn(fieldsIn(live)[sectionOf(child)]);
const annotationsIn = (template: unknown): Fields => fieldsIn(fieldsIn(fieldsIn(template).metadata).annotations);

/** Keeps the annotation of `kubectl rollout restart`, because removing it would restart the pods again. */
function withRestart(template: unknown, restartedAt: unknown): Fields {
  const annotations = { ...annotationsIn(template), [RESTARTED_AT]: restartedAt };
  return { ...fieldsIn(template), metadata: { ...fieldsIn(fieldsIn(template).metadata), annotations } };
}

const wantedStamp = (child: Child): string => `1.${digestOf(child.template)}`;

/** The label value that records that `live` has the template that `child` wants. */
export function stampOf(child: Child, live: Live): string {
  return `${wantedStamp(child)}.${digestOf(withRestart(bodyOf(child, live)[templateFieldOf(child)], undefined))}`;
}

function noteOf({ annotations = {}, extras = {} }: Child): string | undefined {
  const set = { annotations: Object.keys(annotations).sort(), fields: Object.keys(given(extras)) };
  return set.annotations.length + set.fields.length > 0 ? JSON.stringify({ version: 1, ...set }) : undefined;
}

export function draftOf(child: Child, owner: Seaweed): Draft {
  const { name, labels, annotations, fields, extras, fixed, claims, template } = child;
  return {
    metadata: {
      name,
      namespace: owner.metadata.namespace,
      labels: { ...labels, [TEMPLATE_STAMP]: template && wantedStamp(child) },
      annotations: { ...annotations, [EXTRAS]: noteOf(child) },
      ownerReferences: [controllerReference(Seaweeds, owner)],
    },
    [sectionOf(child)]: {
      ...{ ...fields, ...extras, ...fixed },
      ...(template && { [templateFieldOf(child)]: template }),
      ...(claims?.length && { volumeClaimTemplates: claims }),
    },
  };
}

/** Says why an existing object with the child's name cannot be adopted, if it cannot. */
export function rivalFor(child: Child, live: Live, { metadata: { name } }: Seaweed): string | undefined {
  const controller = live.metadata.ownerReferences?.find((each) => each.controller);
  if (controller && (controller.kind !== Seaweeds.kind || controller.name !== name)) {
    return `it belongs to the ${controller.kind} ${controller.name}`;
  }
  const selector = child.fixed?.selector;
  return selector && !isSame(selector, live.spec?.selector) ? 'it selects other pods' : undefined;
}

/** A merge patch for the wanted fields that differ from the live ones. */
function differences(live: Fields | undefined, wanted: Fields): Fields | undefined {
  const changed = Object.entries(wanted).filter(([key, value]) => !isSame(live?.[key], value));
  const patch = changed.map(([key, value]) => [key, replacing(live?.[key], value)] as const);
  return patch.length > 0 ? Object.fromEntries(patch) : undefined;
}

const absent = (keys: readonly string[] = []): Fields => Object.fromEntries(keys.map((key) => [key, undefined]));

/** The API server assigns node ports, and keeps them through an update. */
function withoutNodePorts(body: Fields): Fields {
  const { ports } = body;
  return Array.isArray(ports)
    ? { ...body, ports: ports.map((port: Fields) => ({ ...port, nodePort: undefined })) }
    : body;
}

function templateStep(child: Child, live: Live, terms: Terms): { stamp?: string; writes?: true } {
  const { adopts, ignoresStamp, rolls } = terms;
  const stamp = live.metadata.labels?.[TEMPLATE_STAMP];
  if (!child.template || stamp === stampOf(child, live)) return { stamp };
  // Troupe wrote this template, but was interrupted before it could add the hash of the live one.
  if (stamp === wantedStamp(child)) return { stamp: stampOf(child, live) };
  if ((stamp === undefined || ignoresStamp) && adopts) return { stamp: stampOf(child, live) };
  if (rolls || stamp?.startsWith(wantedStamp(child))) return { stamp: wantedStamp(child), writes: true };
  // Without a label the workload would be adopted later, and the pending change would be lost.
  return { stamp: stamp ?? '1.outdated' };
}

/** Whether the pods have to restart, now or later, to match `child`. */
export const needsRestart = (child: Child, live: Live, owner: Seaweed): boolean =>
  templateStep(child, live, termsOf(owner, true)).writes ?? false;

export interface Update {
  readonly changes: Changes;
  readonly writesTemplate: boolean;
}

export function updateOf(child: Child, live: Live, terms: Terms): Update | undefined {
  const { labels, annotations, ownerReferences = [] } = live.metadata;
  const before = readStored(extrasNote, annotations?.[EXTRAS]);
  const { stamp, writes = false } = templateStep(child, live, terms);
  const owner = controllerReference(Seaweeds, terms.owner);
  const isOwned = ownerReferences.some(({ uid, controller }) => controller && uid === owner.uid);
  const metadata = given({
    labels: differences(labels, { ...child.labels, [TEMPLATE_STAMP]: stamp }),
    annotations: differences(annotations, {
      ...absent(before?.annotations),
      ...child.annotations,
      [EXTRAS]: noteOf(child),
    }),
    ownerReferences: isOwned ? undefined : [...ownerReferences.filter(({ kind }) => kind !== owner.kind), owner],
  });

  const body = withoutNodePorts(bodyOf(child, live));
  const field = templateFieldOf(child);
  const template = writes && withRestart(child.template, annotationsIn(body[field])[RESTARTED_AT]);
  const section = {
    ...differences(body, { ...absent(before?.fields), ...given(child.extras ?? {}), ...child.fields }),
    ...(template && { [field]: replacing(body[field], template) }),
  };
  const changesSection = Object.keys(section).length > 0;
  if (!changesSection && Object.keys(metadata).length === 0) return undefined;
  return { changes: { metadata, ...(changesSection && { [sectionOf(child)]: section }) }, writesTemplate: writes };
}
