import type { JsonObject } from '../json.js';
import type { Manifest } from '../series.js';
import { anyOf, immutable, maybe, oneOf, SPREAD } from './choices.js';
import type { Kind } from './kinds.js';

const [text, integer] = [{ type: 'string' }, { type: 'integer' }];
const object = (properties: JsonObject, more?: JsonObject): JsonObject => ({ type: 'object', properties, ...more });

/** The CRD of Widgets, with the fields of each version's spec. The last version is the stored one. */
export function widgetCrd(group: string, specs: Readonly<Record<string, JsonObject>>): Manifest {
  const versions = Object.entries(specs).map(([name, spec], index, all) => ({
    name,
    served: true,
    storage: index === all.length - 1,
    schema: { openAPIV3Schema: object({ spec: object(spec) }) },
  }));
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind: 'Widget', plural: 'widgets' }, versions },
  };
}

const FIELDS = {
  size: { ...integer, default: 1 },
  id: { ...integer, format: 'int64' },
  note: { ...text, nullable: true },
  zone: { ...text, default: 'a', 'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'it stays' }] },
  keyed: {
    type: 'array',
    items: object({ name: text, weight: { ...integer, default: 1 } }, { required: ['name'] }),
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['name'],
  },
  set: { type: 'array', items: text, 'x-kubernetes-list-type': 'set' },
  atomic: { type: 'array', items: object({ name: text }) },
  source: object(
    { git: object({ url: text, ref: { ...text, default: 'main' } }), image: object({ name: text }) },
    { maxProperties: 1 },
  ),
  free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
};

export const customCrd = (group: string): Manifest =>
  widgetCrd(group, { v1: FIELDS, v2: { ...FIELDS, mode: { ...text, default: 'safe' } } });

export const customKind = (group: string): Kind => ({
  apiVersion: `${group}/v1`,
  kind: 'Widget',
  body: {
    [SPREAD]: oneOf({}, { apiVersion: `${group}/v2` }),
    spec: {
      size: maybe(0, 2),
      id: maybe(7, 1234567890123456789n, 1234567890123456788n),
      note: maybe('text', ''),
      zone: immutable(undefined, 'b'),
      keyed: anyOf({ name: 'a', weight: maybe(2) }, { name: oneOf('b', 'c') }),
      set: anyOf('a', 'b', 'c'),
      atomic: anyOf({ name: 'a' }, { name: 'b' }, {}),
      source: maybe({ git: { url: 'here', ref: maybe('next') } }, { image: { name: 'app' } }),
      free: maybe({}, { a: oneOf(1, 'one', [1], { b: maybe(1.5, false), c: maybe({}) }), d: maybe(true) }),
    },
  },
});
