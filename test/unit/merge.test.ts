import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { conflictingPaths } from '../../src/domain/apply/conflicts.js';
import { overlaps, union, within, without } from '../../src/domain/apply/field-set.js';
import { merged } from '../../src/domain/apply/merge.js';
import { withoutNullsInItems } from '../../src/domain/apply/empty-values.js';
import { ownershipOf, takenOver } from '../../src/domain/apply/ownership.js';
import { isPrerequisite } from '../../src/domain/apply/prerequisites.js';
import { scaleTargetsOf } from '../../src/domain/scaling.js';
import * as d from '../support/delivery.js';
import * as o from '../support/objects.js';

const SEEDED = { seed: 1, numRuns: 200 };

/** From paths such as `a.b`, as the server writes them. */
const setOf = (...paths) =>
  union(paths.map((path) => path.split('.').reduceRight((below, name) => ({ [`f:${name}`]: below }), {})));
const item = (key, ...fields) => ({ [`k:${JSON.stringify(key)}`]: { '.': {}, ...setOf(...fields) } });

describe('sets of fields', () => {
  const paths = fc.uniqueArray(fc.stringMatching(/^[ab](\.[ab]){0,2}$/), { maxLength: 6 });

  test('a union and a difference have exactly the fields that those of lists would', () => {
    const property = fc.property(paths, paths, (a, b) => {
      expect(union([setOf(...a), setOf(...b)])).toEqual(setOf(...a, ...b));
      expect(without(setOf(...a), setOf(...b))).toEqual(setOf(...a.filter((path) => !b.includes(path))));
    });
    fc.assert(property, SEEDED);
  });

  test('two managers that have only a parent in common do not overlap', () => {
    expect(overlaps(setOf('data', 'data.a'), setOf('data', 'data.b'))).toBe(false);
    expect(overlaps(setOf('data.a', 'data.b'), setOf('data.b'))).toBe(true);
  });

  test('a port without a protocol is the TCP one', () => {
    const [tcp, udp] = ['TCP', 'UDP'].map((protocol) => item({ port: 53, protocol }, 'port'));
    expect(within({ ...udp, ...tcp }, [{ port: 53 }])).toEqual(tcp);
  });
});

describe('a merge', () => {
  const merge = (live, manifest, ours, theirs, exact = []) => merged(live, manifest, { ours, theirs, exact });

  test("removes only what is Troupe's alone and has left the manifest", () => {
    const live = { data: { ours: 1, shared: 1, theirs: 1, nobodys: 1, changed: 1 } };
    const [ours, theirs] = [setOf('data.ours', 'data.shared'), setOf('data.shared', 'data.theirs', 'data.changed')];
    expect(merge(live, { data: { changed: 2 } }, ours, theirs)).toEqual({
      data: { shared: 1, theirs: 1, nobodys: 1, changed: 2 },
    });
  });

  test('replaces a map or a list that is owned as a whole', () => {
    const [live, manifest] = [1, 2].map((n) => ({ selector: { [n]: n }, args: [n] }));
    expect(merge(live, manifest, setOf('selector', 'args'))).toEqual(manifest);
  });

  test("keeps someone else's item in its place, and their field in Troupe's item", () => {
    const live = { list: [{ name: 'theirs' }, { name: 'ours', added: 1 }, { name: 'dropped', added: 1 }] };
    const ours = { 'f:list': { ...item({ name: 'ours' }, 'name'), ...item({ name: 'dropped' }, 'name') } };
    const added = ['ours', 'dropped'].map((name) => [`k:{"name":"${name}"}`, setOf('added')]);
    const theirs = { 'f:list': { ...item({ name: 'theirs' }, 'name'), ...Object.fromEntries(added) } };
    expect(merge(live, { list: [{ name: 'ours' }] }, ours, theirs).list).toEqual(live.list.slice(0, 2));
  });

  test("takes a null for Troupe's own field, and not for one that a controller has set", () => {
    const manifest = { volumeName: null, note: null };
    const live = { volumeName: 'bound', note: 'old' };
    expect(merge(live, manifest, setOf('note'), setOf('volumeName'))).toEqual({ volumeName: 'bound', note: null });
  });

  test('drops nothing from an object that has no managers', () => {
    const live = { metadata: { uid: '1' }, data: { a: 1 } };
    expect(merge(live, { metadata: {}, data: { b: 1 } })).toEqual({ ...live, data: { a: 1, b: 1 } });
  });
});

test.each([
  ['FieldValueForbidden', 'spec.strategy.rollingUpdate', ['spec.strategy']],
  ['FieldValueInvalid', 'spec.containers[0].env[1].valueFrom', ['spec.containers[0].env[1]']],
  ['FieldValueDuplicate', 'spec.ports[1].name', ['spec.ports']],
  ['FieldValueInvalid', 'spec.containers[0].resources.requests', ['spec.containers[0].resources.requests']],
  ['FieldValueForbidden', 'spec', []],
  ['FieldValueRequired', 'data[tls.crt]', []],
  ['FieldValueNotFound', 'spec.containers[0].volumeMounts[0].name', []],
  ['', '', []],
])('%s at %s lets the manifest override others at %j', (reason, field, paths) => {
  expect(conflictingPaths([{ reason, field }])).toEqual(paths);
});

test.each([
  ['terraform-provider-helm', 'Update', setOf('metadata.annotations'), false],
  [
    'terraform-provider-helm',
    'Update',
    { 'f:metadata': { 'f:annotations': { 'f:meta.helm.sh/release-name': {} } } },
    true,
  ],
  ['kubectl-edit', 'Update', setOf('data.a'), false],
  ['kustomize-controller', 'Apply', setOf('data.a'), true],
  ['kustomize-controller', 'Update', setOf('metadata.finalizers'), false],
  ['argocd-controller', 'Apply', setOf('data.a'), true],
  ['argocd-server', 'Update', setOf('data.a'), false],
  ['injector', 'Apply', setOf('data.a'), false],
  ['pipeline', 'Apply', setOf('data.a', 'data.b', 'data.c'), true],
])('an adoption takes all the fields of %s (%s %j): %s', (manager, operation, fieldsV1, isTaken) => {
  const creator = { manager: 'creator', operation: 'Update', fieldsV1: setOf('data.x', 'data.y') };
  const { own } = ownershipOf([creator, { manager, operation, fieldsV1 }], o.configMap('a/b'));
  expect(own.map((owner) => owner.manager)).toEqual(isTaken ? [manager] : []);
});

test('an adoption from Helm leaves what another tool has applied on top', () => {
  const owners = ['helm', 'kubectl'].map((manager) => ({ manager, operation: 'Apply', fieldsV1: setOf(manager) }));
  expect(ownershipOf(owners, o.secret('a/b')).own).toEqual([owners[0]]);
});

test("an empty key goes from a built-in list's item, and stays wherever it may be a value", () => {
  const spec = { nodeSelector: { edge: null }, ports: [null, ''].map((protocol) => ({ port: 1, protocol })) };
  const [builtIn, custom] = ['v1', 'example.com/v1'].map((apiVersion) =>
    o.manifest(apiVersion, 'Pod', 'a/b', { spec }),
  );
  expect(withoutNullsInItems(builtIn).spec).toEqual({ ...spec, ports: [{ port: 1 }, { port: 1 }] });
  expect(withoutNullsInItems(custom).spec).toEqual(spec);
});

describe('a refusal may be lifted by', () => {
  const pod = o.manifest('v1', 'Pod', 'a/b', {
    spec: { serviceAccountName: 'runner', envFrom: [{ name: 'settings' }] },
  });
  const denial = { manifest: pod, isInvalid: false, causes: [], message: "the policy 'strict' denied it" };
  const policy = (name) => o.manifest('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', name);

  test.each([
    ['its namespace', o.namespace('a'), false, true],
    ['a quota there', o.manifest('v1', 'ResourceQuota', 'a/all'), false, true],
    ['a quota elsewhere', o.manifest('v1', 'ResourceQuota', 'c/all'), false, false],
    ['an account that it names', d.serviceAccount('a/runner'), false, true],
    ['a new ConfigMap that it names', o.configMap('a/settings'), true, true],
    ['a changed ConfigMap', o.configMap('a/settings'), false, false],
    ['a new ConfigMap of its own name', o.configMap('a/b'), true, false],
    ['the policy that denied it', policy('strict'), false, true],
    ['another policy', policy('lax'), false, false],
  ])('%s', (_, other, isCreated, expected) => {
    expect(isPrerequisite(other, isCreated, denial)).toBe(expected);
    expect(isPrerequisite(other, isCreated, { ...denial, isInvalid: true })).toBe(false);
  });
});

test("an autoscaler's target is found in its object, or in the cluster-proportional autoscaler's command", () => {
  const containers = [{ command: null, args: ['--target=Deployment/dns,statefulset/db'] }];
  expect(scaleTargetsOf({ spec: { scaleTargetRef: { name: 'web' } } })).toEqual(['deployment/web']);
  expect(scaleTargetsOf({ spec: { template: { spec: { containers } } } })).toEqual([
    'deployment/dns',
    'statefulset/db',
  ]);
  expect(scaleTargetsOf(o.deployment('a/b'))).toEqual([]);
});

test.each([
  ['Update', { helm: o.configMap('a/b', { set: '1' }) }, ['data.set']],
  ['Update', { kubectl: o.configMap('a/b', { set: '1' }) }, ['data.set', 'data.defaulted']],
  ['Apply', { helm: o.configMap('a/b', { set: '1' }) }, ['data.set', 'data.defaulted']],
])("of Helm's fields by %s, with the last manifests %j, an adoption may remove %j", (operation, former, paths) => {
  const helm = { manager: 'helm', operation, fieldsV1: setOf('data.set', 'data.defaulted') };
  expect(takenOver([helm], o.configMap('a/b'), former).ours).toEqual(setOf(...paths));
});
