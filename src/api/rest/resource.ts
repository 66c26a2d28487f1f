import { z } from 'zod';
import { stringMap, text } from '../../resources/fields.js';
import { accessTo } from '../../resources/identity.js';
import { apiVersionOf, type CustomKind } from '../../resources/kind.js';
import { isDnsLabel } from '../../resources/marks.js';
import type { Ref } from '../../resources/meta.js';
import type { Call } from '../contract.js';
import { HttpError, invalid, parseInput } from '../errors.js';
import type { ResourceType, StoredType } from './catalog.js';
import { ENVELOPE } from './fields.js';

// How a Kubernetes object looks in the API, on its way out and on its way in.

const hubObject = z.looseObject({ metadata: z.looseObject({ name: z.string(), namespace: text }) });
const sentObject = z.looseObject({
  apiVersion: text,
  kind: text,
  metadata: z.looseObject({
    name: text,
    namespace: text,
    resourceVersion: text,
    labels: stringMap.nullish(),
    annotations: stringMap.nullish(),
    finalizers: z.array(z.string()).nullish(),
  }),
});

export type SentObject = z.infer<typeof sentObject>;
export type Resource = z.infer<typeof hubObject> & { readonly id: string; readonly type: string };

/** What the caller may do to an object, or to all those of a list. */
export interface Rights {
  readonly update: boolean;
  readonly remove: boolean;
}

const idOf = ({ name, namespace }: Ref): string => (namespace ? `${namespace}:${name}` : name);
export const isObjectName = (name: string): boolean => /^[a-z0-9][a-z0-9.-]{0,252}$/.test(name);

export function urlOf(base: string, { plural }: ResourceType, id?: string): string {
  const path = id === undefined ? '' : `/${encodeURIComponent(id).replaceAll('%3A', ':')}`;
  return `${base}/v1/${plural}${path}`;
}

/** Throws a 404 for an id that no object of the kind can have. */
export function refIn({ kind, namespaced }: CustomKind, id: string): Ref {
  const [name = '', namespace, ...rest] = id.split(':').reverse();
  const fits = namespaced ? isDnsLabel(namespace ?? '') : namespace === undefined;
  if (fits && rest.length === 0 && isObjectName(name)) return { name, namespace };
  const form = namespaced ? 'NAMESPACE:NAME' : 'NAME';
  throw new HttpError('NotFound', `${JSON.stringify(id)} is not the id of a ${kind}, which has the form ${form}`);
}

export function resourceOf(type: StoredType, raw: unknown): Resource {
  const object = hubObject.parse(raw);
  delete object.metadata.managedFields;
  const shadowed = ENVELOPE.filter((name) => name in object).map((name) => [`_${name}`, object[name]] as const);
  const envelope = { id: idOf(object.metadata), type: type.id };
  return Object.assign({ ...envelope }, object, Object.fromEntries(shadowed), envelope);
}

/** The reverse of `resourceOf`, so that what was read can be sent back as it is. */
export function withoutEnvelope(sent: Readonly<Record<string, unknown>>): Record<string, unknown> {
  const own = Object.entries(sent).filter(([name]) => !ENVELOPE.includes(name));
  return Object.fromEntries(own.map(([name, value]) => [/^_(id|type|links|actions)$/.exec(name)?.[1] ?? name, value]));
}

/** The object in a body, and the kind at the version in which it is written. The hub checks the rest. */
export function objectIn(kind: CustomKind, body: unknown): { kind: CustomKind; object: SentObject } {
  const sent = parseInput(sentObject, body);
  const { apiVersion = apiVersionOf(kind) } = sent;
  const version = kind.versions.find((each) => apiVersionOf({ ...kind, version: each }) === apiVersion);
  if (!version) throw invalid('InvalidOption', 'apiVersion', `it must be ${kind.group}/${kind.versions.join(' or ')}`);
  if ((sent.kind ?? kind.kind) !== kind.kind) throw invalid('InvalidOption', 'kind', `it must be ${kind.kind}`);
  const object = { ...withoutEnvelope(sent), apiVersion, kind: kind.kind, metadata: sent.metadata };
  return { kind: { ...kind, version }, object };
}

export async function rightsOver(call: Call, { kind }: StoredType, ref: Partial<Ref>): Promise<Rights> {
  const may = (verb: string): Promise<boolean> => call.may(accessTo(kind, verb, ref));
  const [update, remove] = await Promise.all([may('update'), may('delete')]);
  return { update, remove };
}

/** Adds the links that the caller may follow, and the actions that suit the object at the moment. */
export function linked(base: string, type: StoredType, resource: Resource, rights?: Rights): object {
  const self = urlOf(base, type, resource.id);
  const links = { self, ...(rights?.update && { update: self }), ...(rights?.remove && { remove: self }) };
  const actions = [...type.actions.values()].filter((action) => {
    if (!action.available) return true;
    const { data } = action.kind.schema.safeParse(withoutEnvelope(resource));
    return data !== undefined && action.available(data);
  });
  return {
    ...resource,
    links,
    actions: Object.fromEntries(actions.map(({ name }) => [name, `${self}?action=${name}`])),
  };
}
