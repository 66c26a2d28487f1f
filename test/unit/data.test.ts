import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { retained, retainedInPlace, retentionsOf, whyUnconfirmed } from '../../src/delivery/manifestwork/retention.js';
import { MANIFEST_WORK, PUSH } from '../../src/domain/delivery-mode.js';
import { identityOf } from '../../src/domain/manifest.js';
import { redacting } from '../../src/domain/redact.js';
import { whyHeldByManifests } from '../../src/domain/removal/held-revision.js';
import { deleteCommands, keptMessage } from '../../src/domain/removal/kept.js';
import { outcomeOf } from '../../src/operations/outcome.js';
import { withRotations } from '../../src/sources/helm/passwords.js';
import { generatedSecretsOf } from '../../src/sources/helm/record.js';
import { stated } from '../support/agent-clusters.js';
import * as d from '../support/delivery.js';
import * as o from '../support/objects.js';

const maps = (count) => Array.from({ length: count }, (_, i) => o.configMap(`a/map-${i}`));

describe('a revision', () => {
  const scratch = (key) => d.annotated(d.claim(key), d.DELETE_DATA);

  test.for([
    [
      'moves a claim',
      [d.claim('a/x')],
      [d.claim('b/x')],
      /namespace b, away from its data in PersistentVolumeClaim a\/x/,
    ],
    ['moves claim templates', [d.statefulSet('a/x')], [d.statefulSet('b/x')], /namespace b/],
    [
      'moves a workload from its claim',
      [d.claim('a/x'), o.deployment('a/x')],
      [d.claim('a/x'), o.deployment('b/x')],
      /namespace b/,
    ],
    ['prunes 11 of 21', maps(21), maps(10), /prune 11 of the install's 21/],
  ])('is held if it %s', ([, running, wanted, why]) => {
    expect(whyHeldByManifests(running, wanted, undefined)).toMatch(why);
  });

  test.for([
    ['moves what has no data', [o.deployment('a/x')], [o.deployment('b/x')]],
    ['moves scratch space', [scratch('a/x')], [scratch('b/x')]],
    [
      'moves a workload in another namespace than its data',
      [d.claim('c/x'), o.deployment('a/x')],
      [d.claim('c/x'), o.deployment('b/x')],
    ],
    ['moves a Job, and leaves the claim', [d.claim('a/x'), d.job('a/x')], [d.claim('a/x'), d.job('b/x')]],
    ['drops a claim', [d.claim('a/x'), ...maps(1)], maps(1)],
    ['prunes 10 of 11', maps(11), maps(1)],
    ['prunes 11 of 22', maps(22), maps(11)],
    ['drops only orphans', maps(12).map((map) => d.annotated(map, d.ORPHAN)), maps(1)],
  ])('is not held if it %s', ([, running, wanted]) => {
    expect(whyHeldByManifests(running, wanted, undefined)).toBeUndefined();
  });

  test('is held for another release name only if the install has data', () => {
    expect(whyHeldByManifests([d.claim('a/x')], [d.claim('a/x')], 'a/new')).toMatch(/release a\/new/);
    expect(whyHeldByManifests(maps(1), maps(1), 'a/new')).toBeUndefined();
  });
});

describe("a work's deleteOption", () => {
  const DATA = { retention: 'data' };
  const specOf = (...manifests) => ({ workload: { manifests } });
  const rulesIn = ({ deleteOption }) =>
    deleteOption?.selectivelyOrphans?.orphaningRules.map(
      ({ resource, namespace, name }) => `${resource} ${namespace}/${name}`,
    );
  const stored = ({ spec, note }, generation, status) => ({
    metadata: { generation, finalizers: ['agent'], annotations: note ? { 'troupe.dev/retention': note } : {} },
    spec,
    status,
  });
  const applied = (observedGeneration, manifests) => ({
    conditions: [stated('Applied', 'True', { observedGeneration })],
    resourceStatus: { manifests },
  });

  test('orphans all that may hold data, under the names that the work agent looks for', () => {
    const volume = o.manifest('v1', 'PersistentVolume', 'ignored/disk');
    const gateway = o.manifest('example.com/v1', 'Gateway', 'a/in');
    const others = [d.statefulSet('a/retains'), o.secret('a/plain'), d.annotated(d.claim('a/scratch'), d.DELETE_DATA)];
    const { spec } = retained(
      specOf(o.namespace('a'), volume, gateway, d.statefulSet('a/db', 'Delete'), ...others),
      DATA,
    );
    expect(rulesIn(spec)).toEqual(['namespaces /a', 'persistentvolumes /disk', 'gateways a/in', 'statefulsets a/db']);
  });

  test('is left as it is in a work without data, so that an upgrade does not write it', () => {
    const plain = retained(specOf(o.deployment('a/x')), DATA);
    expect(plain).toEqual({ spec: specOf(o.deployment('a/x')), note: null });
    expect(retentionsOf(stored(plain, 1))).toEqual(['data', 'nothing']);
  });

  test("returns to the template's own when keep-on-removal is taken back", () => {
    const orphaningRules = [{ resource: 'configmaps', namespace: 'a', name: 'map-0' }];
    const given = {
      ...specOf(...maps(2)),
      deleteOption: { propagationPolicy: 'SelectivelyOrphan', selectivelyOrphans: { orphaningRules } },
    };
    const keeping = stored(retained(given, { retention: 'everything' }), 1);
    expect(keeping.spec.deleteOption.propagationPolicy).toBe('Orphan');
    expect(retainedInPlace(keeping, DATA).spec).toEqual(given);
  });

  test('that gains a claim which the work agent already has counts only once that agent has applied that claim again', () => {
    const older = stored({ spec: specOf(d.claim('a/x')) }, 4, applied(4));
    expect(retentionsOf(older)).toEqual(['nothing']);
    const guarded = retainedInPlace(older, DATA);
    const refused = [{ resourceMeta: { ordinal: 0 }, conditions: [stated('Applied', 'False'), stated('Available')] }];
    const states = [applied(4), applied(5, refused), applied(5)];
    expect(states.map((status) => whyUnconfirmed(stored(guarded, 5, status)))).toEqual([
      expect.stringMatching(/yet to see/),
      expect.stringMatching(/cannot apply PersistentVolumeClaim a\/x/),
      undefined,
    ]);
  });

  test('that names a claim from its first appearance needs no answer', () => {
    const before = stored({ spec: specOf(...maps(1)) }, 1, applied(1));
    expect(
      whyUnconfirmed(stored(retained(specOf(...maps(1), d.claim('a/x')), DATA, before), 2, applied(1))),
    ).toBeUndefined();
  });
});

describe('generated values', () => {
  const id = '/Secret a/x';
  const render = (key, data, generated) => ({
    key,
    generates: true,
    generated,
    objects: [{ source: 's', manifest: o.manifest('v1', 'Secret', 'a/x', { data }) }],
  });
  const rotate = (history, current, data) =>
    withRotations({ history, deployed: history[0] }, current, new Map([[id, { data }]]))?.map(
      ({ objects }) => objects[0].manifest.data,
    );

  test('may be in any Secret of a render that was stored without saying where', () => {
    expect([render('old', {}, undefined), render('new', {}, [])].map(generatedSecretsOf)).toEqual([[id], []]);
  });

  test('that are rotated change in every render that generates them, and in none that sets them', () => {
    const generated = [{ id, key: 'pw', isWhole: true }];
    const history = [
      render('1', { pw: 'a' }, generated),
      render('2', { pw: 'a' }, generated),
      render('3', { pw: 'a' }, []),
    ];
    expect(rotate(history, history[0], { pw: 'b' })).toEqual([{ pw: 'b' }, { pw: 'b' }, { pw: 'a' }]);
  });

  test("are not taken as rotated when they are emptied, another render's, or in a text that the chart has changed", () => {
    const generated = [{ id, key: 'conf', isWhole: false }];
    const history = [render('1', { conf: 'a' }, generated), render('2', { conf: 'b' }, generated)];
    expect(rotate(history, history[0], { conf: '' })).toBeUndefined();
    expect(rotate(history, history[0], { conf: 'b' })).toBeUndefined();
    expect(rotate(history, history[1], { conf: 'c' })).toBeUndefined();
  });
});

describe('what is said of kept data', () => {
  const rendered = {
    objects: [
      d.statefulSet('a/db', 'Retain', { replicas: 2 }),
      o.secret('a/db'),
      d.widget('example.com', 'a/w'),
      o.namespace('a'),
    ],
    generated: [{ id: '/Secret a/db', key: 'password' }],
  };
  const gist = (terms) =>
    outcomeOf(rendered, { objects: [] }, terms).objects.map(({ is, object }) => `${is} ${object}`);
  const claims = ['kept PersistentVolumeClaim a/data-db-0', 'kept PersistentVolumeClaim a/data-db-1'];

  test.for([
    [true, 'data', ['kept Secret a/db', 'deleted Widget a/w', 'deleted Namespace a']],
    [false, 'data', ['kept Secret a/db', 'kept Widget a/w', 'kept Namespace a']],
    [false, 'nothing', ['deleted Secret a/db', 'deleted Widget a/w', 'deleted Namespace a']],
  ])('a forecast follows the cluster and the add-on: pushed %s, keeping %s', ([isPushed, retention, rest]) => {
    expect(gist({ mode: isPushed ? PUSH : MANIFEST_WORK, retention })).toEqual([
      'deleted StatefulSet a/db',
      ...claims,
      ...rest,
    ]);
  });

  test('no command deletes a namespace', () => {
    expect(outcomeOf(rendered, { objects: [] }, { mode: MANIFEST_WORK, retention: 'data' }).commands).toEqual([
      'kubectl delete --ignore-not-found -n a persistentvolumeclaim/data-db-0 persistentvolumeclaim/data-db-1 secret/db widget.example.com/w',
    ]);
  });

  test('a name stays one word in a shell', () => {
    const name = "it's $(x); y";
    const [command] = deleteCommands([{ apiVersion: 'example.com/v1', kind: 'Widget', name }]);
    const words = execFileSync('sh', ['-c', `kubectl() { printf '%s\\n' "$@"; }; ${command}`]).toString();
    expect(words).toBe(`delete\n--ignore-not-found\nwidget.example.com/${name}\n`);
  });

  test('an Event has a whole command or none', () => {
    const objects = Array.from({ length: 50 }, (_, i) => identityOf(d.claim(`a/claim-${i}`)));
    expect(keptMessage({ cluster: 'east', objects }, String)).toMatch(/and 46 more\. `troupe status` prints/);
  });

  test('an Event has no name that came from a Secret', () => {
    const kept = { cluster: 'east', objects: [identityOf(d.claim('a/hunter2'))], deleted: 'Service a/hunter2' };
    expect(keptMessage(kept, redacting(['hunter2']))).not.toMatch(/hunter2|kubectl/);
  });
});
