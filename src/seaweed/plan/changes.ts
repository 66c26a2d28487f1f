import { z } from 'zod';
import { type Changes, controllerReference, digestOf, type Draft, isSame, readStored, replacing } from '../../index.js';
import { ConfigMaps, CronJobs, type Live, type Seaweed, Seaweeds } from '../kinds.js';
import { EXTRAS, TEMPLATE_HASH } from '../labels.js';
import type { Child, Fields } from '../render/child.js';
import { withoutUndefined } from '../spec/schema.js';
import { wasLeftToOperator } from './operator.js';

// Computes the patch that brings one child to its desired state, or none if it is already there.
//
// The API server adds defaults to a pod template, so the live one cannot be compared with the desired one. Instead, a
// label holds a hash of each: the first changes with the spec, and the second when someone edits the workload. Putting
// the label on a workload that someone else created adopts it without restarting its pods.

const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';
const extrasSchema = z.object({ version: z.literal(1), annotations: z.array(z.string()), fields: z.array(z.string()) });

/** Whether existing workloads are assumed to match the spec: the status reports no older generation. */
export function isGenerationObserved({ metadata: { generation }, status }: Seaweed): boolean {
  return (status?.observedGeneration ?? generation) === generation;
}

/** Whether Troupe has made or adopted this workload. */
export const hasTemplateHash = ({ metadata }: Live): boolean => metadata.labels?.[TEMPLATE_HASH] !== undefined;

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

const desiredHashOf = (child: Child): string => `1.${digestOf(child.template)}`;

/** The label value that records that `live` has the template that `child` wants. */
export function templateHashOf(child: Child, live: Live): string {
  return `${desiredHashOf(child)}.${digestOf(withRestart(bodyOf(child, live)[templateFieldOf(child)], undefined))}`;
}

function extrasAnnotationOf({ annotations = {}, extras = {} }: Child): string | undefined {
  const set = { annotations: Object.keys(annotations).sort(), fields: Object.keys(withoutUndefined(extras)) };
  return set.annotations.length + set.fields.length > 0 ? JSON.stringify({ version: 1, ...set }) : undefined;
}

export function draftOf(child: Child, owner: Seaweed): Draft {
  const { name, labels, annotations, fields, extras, immutable, claims, template } = child;
  return {
    metadata: {
      name,
      namespace: owner.metadata.namespace,
      labels: { ...labels, [TEMPLATE_HASH]: template && desiredHashOf(child) },
      annotations: { ...annotations, [EXTRAS]: extrasAnnotationOf(child) },
      ownerReferences: [controllerReference(Seaweeds, owner)],
    },
    [sectionOf(child)]: {
      ...{ ...fields, ...extras, ...immutable },
      ...(template && { [templateFieldOf(child)]: template }),
      ...(claims?.length && { volumeClaimTemplates: claims }),
    },
  };
}

/** Says why an existing object with the child's name cannot be adopted, if it cannot. */
export function adoptionConflict(child: Child, live: Live, { metadata: { name } }: Seaweed): string | undefined {
  const controller = live.metadata.ownerReferences?.find((each) => each.controller);
  if (controller && (controller.kind !== Seaweeds.kind || controller.name !== name)) {
    return `it belongs to the ${controller.kind} ${controller.name}`;
  }
  const selector = child.immutable?.selector;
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

function templateStep(child: Child, live: Live, owner: Seaweed, mayRestart: boolean): { hash?: string; writes?: true } {
  const hash = live.metadata.labels?.[TEMPLATE_HASH];
  if (!child.template || hash === templateHashOf(child, live)) return { hash };
  // Troupe wrote this template, but was interrupted before it could add the hash of the live one.
  if (hash === desiredHashOf(child)) return { hash: templateHashOf(child, live) };
  // Adopt the template as it is. A hash from before the SeaweedFS operator managed the workload counts as none.
  const isForeign = hash === undefined || wasLeftToOperator(owner);
  if (isForeign && isGenerationObserved(owner)) return { hash: templateHashOf(child, live) };
  if (mayRestart || hash?.startsWith(desiredHashOf(child))) return { hash: desiredHashOf(child), writes: true };
  // Without a label the workload would be adopted later, and the pending change would be lost.
  return { hash: hash ?? '1.outdated' };
}

/** Whether the pods have to restart, now or later, to match `child`. */
export const needsRestart = (child: Child, live: Live, owner: Seaweed): boolean =>
  templateStep(child, live, owner, true).writes ?? false;

export interface Update {
  readonly changes: Changes;
  readonly writesTemplate: boolean;
}

/** Without `mayRestart`, a pod template is written only to undo an edit, and a change to the spec waits. */
export function updateOf(child: Child, live: Live, seaweed: Seaweed, mayRestart: boolean): Update | undefined {
  const { labels, annotations, ownerReferences = [] } = live.metadata;
  const before = readStored(extrasSchema, annotations?.[EXTRAS]);
  const { hash, writes = false } = templateStep(child, live, seaweed, mayRestart);
  const owner = controllerReference(Seaweeds, seaweed);
  const isOwned = ownerReferences.some(({ uid, controller }) => controller && uid === owner.uid);
  const metadata = withoutUndefined({
    labels: differences(labels, { ...child.labels, [TEMPLATE_HASH]: hash }),
    annotations: differences(annotations, {
      ...absent(before?.annotations),
      ...child.annotations,
      [EXTRAS]: extrasAnnotationOf(child),
    }),
    ownerReferences: isOwned ? undefined : [...ownerReferences.filter(({ kind }) => kind !== owner.kind), owner],
  });

  const body = withoutNodePorts(bodyOf(child, live));
  const field = templateFieldOf(child);
  const template = writes && withRestart(child.template, annotationsIn(body[field])[RESTARTED_AT]);
  const section = {
    ...differences(body, { ...absent(before?.fields), ...withoutUndefined(child.extras ?? {}), ...child.fields }),
    ...(template && { [field]: replacing(body[field], template) }),
  };
  const changesSection = Object.keys(section).length > 0;
  if (!changesSection && Object.keys(metadata).length === 0) return undefined;
  return { changes: { metadata, ...(changesSection && { [sectionOf(child)]: section }) }, writesTemplate: writes };
}
