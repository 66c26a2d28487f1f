import { z } from 'zod';
import { type Changes, controllerReference, digestOf, type Draft, isSame, readStored, replacing } from '../../index.js';
import { ConfigMaps, CronJobs, type Live, type Seaweed, Seaweeds } from '../kinds.js';
import { EXTRAS, INPUT_PREFIX, TEMPLATE_HASH } from '../labels.js';
import type { Child, Fields, Revision } from '../render/child.js';
import { withoutUndefined } from '../spec/schema.js';
import { wasLeftToOperator } from './operator.js';

// Computes the patch that brings one child to its desired state, or none if it is already there.
//
// The API server adds defaults to a pod template, so the live one cannot be compared with the desired one. Instead, a
// label holds a hash of each: the first changes with the spec, and the second when someone edits the workload. Putting
// the label on a workload that someone else created adopts it without restarting its pods. Further labels hold a digest
// of each file that the pods read, and one that is missing is recorded in the same way.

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

const desiredHashOf = ({ template }: Child): string => `1.${template?.revision?.hash ?? digestOf(template)}`;
const liveHashOf = (child: Child, live: Live): string =>
  digestOf(withRestart(bodyOf(child, live)[templateFieldOf(child)], undefined));
const storedPartOf = ({ template }: Child): Fields => ({ ...template, revision: undefined });

/** The label value that records that `live` has the template that `child` wants. */
export const templateHashOf = (child: Child, live: Live): string =>
  `${desiredHashOf(child)}.${liveHashOf(child, live)}`;

/** The revision that a workload's labels record. */
export function revisionOn({ metadata: { labels = {} } }: Live): Revision {
  const inputs = Object.entries(labels)
    .filter(([label]) => label.startsWith(INPUT_PREFIX))
    .map(([label, digest]) => [label.slice(INPUT_PREFIX.length), { digest }] as const);
  return { hash: labels[TEMPLATE_HASH]?.split('.')[1] ?? '', inputs: Object.fromEntries(inputs) };
}

/** Whether the live template is another than the one that Troupe last wrote or adopted. */
export const isEdited = (child: Child, live: Live): boolean =>
  live.metadata.labels?.[TEMPLATE_HASH]?.split('.')[2] !== liveHashOf(child, live);

function inputLabelsOf(revision: Revision | undefined): Record<string, string | undefined> {
  const inputs = Object.entries(revision?.inputs ?? {});
  return withoutUndefined(Object.fromEntries(inputs.map(([name, { digest }]) => [INPUT_PREFIX + name, digest])));
}

/** What is wrong with an input, unless the pods have read it as it is already. */
export function inputProblemOf({ template }: Child, live: Live | undefined): string | undefined {
  const recorded = live ? revisionOn(live).inputs : {};
  return Object.entries(template?.revision?.inputs ?? {})
    .filter(([name, { digest }]) => digest === undefined || digest !== recorded[name]?.digest)
    .flatMap(([, { problem }]) => problem ?? [])[0];
}

/** What is wrong with an input that exists. A pod waits by itself for one that does not. */
export function contentProblemOf({ template }: Child): string | undefined {
  return Object.values(template?.revision?.inputs ?? {}).find(({ digest, problem }) => digest && problem)?.problem;
}

function hasNewInput({ template }: Child, live: Live): boolean {
  const recorded = revisionOn(live).inputs;
  return Object.entries(template?.revision?.inputs ?? {}).some(
    ([name, { digest, assumed = digest }]) => digest !== undefined && digest !== (recorded[name]?.digest ?? assumed),
  );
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
      labels: {
        ...labels,
        ...child.marks,
        ...inputLabelsOf(template?.revision),
        [TEMPLATE_HASH]: template && desiredHashOf(child),
      },
      annotations: { ...annotations, [EXTRAS]: extrasAnnotationOf(child) },
      ownerReferences: [controllerReference(Seaweeds, owner)],
    },
    [sectionOf(child)]: {
      ...{ ...fields, ...extras, ...immutable },
      ...(template && { [templateFieldOf(child)]: storedPartOf(child) }),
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

/** `adopt` records that the live template is the desired one. */
type TemplateStep = 'adopt' | 'write' | 'leave';

function templateStep(child: Child, live: Live, owner: Seaweed, mayRestart: boolean): TemplateStep {
  if (!child.template) return 'leave';
  const hash = live.metadata.labels?.[TEMPLATE_HASH];
  // A hash from before the SeaweedFS operator managed the workload counts as none.
  const isForeign = hash === undefined || wasLeftToOperator(owner);
  if (isForeign && isGenerationObserved(owner)) return 'adopt';
  if (!hash?.startsWith(desiredHashOf(child)) || hasNewInput(child, live)) return mayRestart ? 'write' : 'leave';
  // With only the first hash, Troupe wrote this template and was interrupted before it could add the second.
  return hash === desiredHashOf(child) || !isEdited(child, live) ? 'adopt' : 'write';
}

function revisionLabelsOf(step: TemplateStep, child: Child, live: Live): Fields {
  const inputs = inputLabelsOf(child.template?.revision);
  switch (step) {
    case 'adopt':
      return { ...inputs, [TEMPLATE_HASH]: templateHashOf(child, live) };
    case 'write':
      return {
        ...absent(Object.keys(inputLabelsOf(revisionOn(live)))),
        ...inputs,
        [TEMPLATE_HASH]: desiredHashOf(child),
      };
    case 'leave':
      // Without a label the workload would be adopted later, and the pending change would be lost.
      return child.template && !hasTemplateHash(live) ? { [TEMPLATE_HASH]: '1.outdated' } : {};
  }
}

/** Whether the pods have to restart, now or later, to match `child`. */
export const needsRestart = (child: Child, live: Live, owner: Seaweed): boolean =>
  templateStep(child, live, owner, true) === 'write';

/** Whether that is because the spec or an input has changed, and not merely to undo an edit. */
export const hasNewRevision = (child: Child, live: Live, owner: Seaweed): boolean =>
  child.template !== undefined && templateStep(child, live, owner, false) === 'leave';

export interface Update {
  readonly changes: Changes;
  readonly writesTemplate: boolean;
}

/** Without `mayRestart`, a pod template is written only to undo an edit, and a change to the spec waits. */
export function updateOf(child: Child, live: Live, seaweed: Seaweed, mayRestart: boolean): Update | undefined {
  const { labels, annotations, ownerReferences = [] } = live.metadata;
  const before = readStored(extrasSchema, annotations?.[EXTRAS]);
  const step = templateStep(child, live, seaweed, mayRestart);
  const writes = step === 'write';
  const owner = controllerReference(Seaweeds, seaweed);
  const isOwned = ownerReferences.some(({ uid, controller }) => controller && uid === owner.uid);
  const metadata = withoutUndefined({
    labels: differences(labels, { ...child.labels, ...child.marks, ...revisionLabelsOf(step, child, live) }),
    annotations: differences(annotations, {
      ...absent(before?.annotations),
      ...child.annotations,
      [EXTRAS]: extrasAnnotationOf(child),
    }),
    ownerReferences: isOwned ? undefined : [...ownerReferences.filter(({ kind }) => kind !== owner.kind), owner],
  });

  const body = withoutNodePorts(bodyOf(child, live));
  const field = templateFieldOf(child);
  const template = writes && withRestart(storedPartOf(child), annotationsIn(body[field])[RESTARTED_AT]);
  const section = {
    ...differences(body, { ...absent(before?.fields), ...withoutUndefined(child.extras ?? {}), ...child.fields }),
    ...(template && { [field]: replacing(body[field], template) }),
  };
  const changesSection = Object.keys(section).length > 0;
  if (!changesSection && Object.keys(metadata).length === 0) return undefined;
  return { changes: { metadata, ...(changesSection && { [sectionOf(child)]: section }) }, writesTemplate: writes };
}
