import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { actionFor, deselectionRiskOf } from '../../src/domain/install/action.js';
import { metadataChanges, noteSettlesInMs } from '../../src/domain/install/metadata.js';
import { Addons } from '../../src/resources/ocm/addon.js';
import { ADDON } from '../support/objects.js';
import { addon, cluster, DELETED, FINALIZER, install, noted, observed, VIEWS } from '../support/observed.js';

const CLEARED = { 'troupe.dev/cleared-for-removal': 'install-uid' };
const SELF = { annotations: { [`${ADDON}/lifecycle`]: 'self' } };
const KEEP = { 'troupe.dev/keep-on-removal': 'true' };
const FORGOTTEN = { annotations: { 'troupe.dev/forgotten': 'true' } };
const manual = addon({}, { placements: [] });
const held = { ...install(), status: { conditions: [{ type: 'Removing', status: 'True', reason: 'Held' }] } };
const leaving = (annotations) => install({ ...DELETED, annotations: { ...CLEARED, ...annotations } });
const withAgent = (metadata) => cluster({ ...metadata, annotations: { 'troupe.dev/delivery': undefined } });
const going = { view: 'unselected', install: leaving() };

describe('the action for an install', () => {
  test.for([
    ['selected and absent', { install: undefined }, 'create'],
    ['selected before its ManagedCluster exists', { install: undefined, cluster: undefined }, 'ignore'],
    ['absent from a forgotten cluster', { install: undefined, cluster: cluster(FORGOTTEN) }, 'ignore'],
    ['absent, of a self-managed add-on', { install: undefined, addon: addon(SELF) }, 'ignore'],
    ['absent, of a deleted add-on', { install: undefined, addon: addon(DELETED) }, 'ignore'],
    ['selected', {}, 'sync'],
    ['of a Manual add-on', { addon: manual }, 'sync'],
    ['unselected', { view: 'unselected' }, 'remove'],
    ['absent from incomplete decisions', { view: 'incomplete' }, 'sync'],
    ['before the decisions have arrived', { view: 'pending' }, 'sync'],
    ['held, before the decisions have arrived', { view: 'pending', install: held }, 'remove'],
    ['held, and selected again', { install: held }, 'sync'],
    ['of a deleted add-on', { addon: addon(DELETED) }, 'remove'],
    ['of an add-on deleted with orphans', { addon: addon({ ...DELETED, finalizers: ['orphan'] }) }, 'orphan'],
    ['disowned by a deleted add-on', { addon: addon(DELETED), install: install({ ownerReferences: [] }) }, 'orphan'],
    ['of an add-on that has become self-managed', { addon: addon(SELF) }, 'orphan'],
    ['on a forgotten cluster', { cluster: cluster(FORGOTTEN) }, 'discard'],
    ['deleted while selected', { install: install(DELETED) }, 'orphan'],
    ['deleted from a Manual add-on', { addon: manual, install: install(DELETED) }, 'remove'],
    ['deleted before the decisions have arrived', { view: 'pending', install: install(DELETED) }, 'ignore'],
    ['cleared and deleted', going, 'withdraw'],
    ['cleared, but to be kept', { ...going, install: leaving(KEEP) }, 'orphan'],
    ['cleared, but its add-on keeps it', { ...going, addon: addon({ annotations: KEEP }) }, 'orphan'],
    ['cleared, on a cluster that is forgotten', { ...going, cluster: cluster(FORGOTTEN) }, 'orphan'],
    ['cleared, its ManagedCluster being deleted', { ...going, cluster: cluster(DELETED) }, 'orphan'],
    ['cleared, its ManagedCluster made again', { ...going, cluster: cluster({ uid: 'new' }) }, 'orphan'],
    ['cleared before a backup', { ...going, install: leaving({ [Object.keys(CLEARED)[0]]: 'old' }) }, 'remove'],
    ['deleted while selected, with an agent', { cluster: withAgent(), install: install(DELETED) }, 'orphan'],
    ['cleared and deleted, with an agent', { ...going, cluster: withAgent() }, 'withdraw'],
    [
      'to be kept, which its agent must be told',
      { ...going, cluster: withAgent(), install: leaving(KEEP) },
      'withdraw',
    ],
    ['deleted as its agent is detached', { cluster: withAgent(DELETED), install: install(DELETED) }, 'withdraw'],
    [
      "deleted and held by OCM's manager before the decisions have arrived",
      {
        view: 'pending',
        cluster: withAgent(),
        install: install({ ...DELETED, finalizers: [`${ADDON}/addon-pre-delete`] }),
      },
      'ignore',
    ],
  ])('%s', ([, parts, action]) => {
    expect(actionFor(observed(parts))).toBe(action);
  });

  const some = (...choices) => fc.subarray(choices).map((picked) => Object.assign({}, ...picked));
  const metadata = (fields, annotations) =>
    fc.tuple(some(...fields), some(...annotations)).map(([rest, each]) => ({ ...rest, annotations: each }));
  const observations = fc
    .record({
      view: fc.constantFrom(...Object.keys(VIEWS)),
      addon: fc
        .tuple(metadata([DELETED, { uid: 'new' }, { finalizers: ['orphan'] }], [KEEP, SELF.annotations]), fc.boolean())
        .map(([fields, isManual]) => addon(fields, isManual ? { placements: [] } : {})),
      cluster: fc.option(metadata([DELETED, { uid: 'new' }], [FORGOTTEN.annotations]).map(cluster), { nil: undefined }),
      install: metadata([DELETED, { finalizers: [] }, { ownerReferences: [] }], [CLEARED, KEEP]).map(install),
    })
    .map(observed);
  const always = (rule, numRuns = 2000) => fc.assert(fc.property(observations, rule), { seed: 3, numRuns });

  test('is a withdrawal only if it was cleared and deleted, and nothing around it was lost or remade', () => {
    let withdrawals = 0;
    always((each) => {
      if (actionFor(each) !== 'withdraw') return;
      withdrawals++;
      expect(each.install).toEqual(leaving());
      expect(each.cluster).toEqual(cluster());
      expect(each.addon.metadata).toMatchObject({ uid: 'addon-uid' });
      expect(each.addon.metadata.annotations).toEqual({});
    }, 20_000);
    expect(withdrawals).toBeGreaterThan(0);
  });

  test('is never to go while decisions are unknown, unless its add-on or its cluster is going', () => {
    always((each) => {
      const isGoing =
        each.addon.metadata.deletionTimestamp || each.cluster?.metadata.annotations['troupe.dev/forgotten'];
      return each.selection.isSettled || Boolean(isGoing) || !['remove', 'discard'].includes(actionFor(each));
    });
  });

  test('never leaves a finalizer unattended once the decisions are known', () => {
    always((each) => {
      const { finalizers, deletionTimestamp } = each.install.metadata;
      const waits = finalizers.includes(FINALIZER) && (deletionTimestamp ?? each.addon.metadata.deletionTimestamp);
      return !waits || !each.selection.isSettled || !['ignore', 'sync'].includes(actionFor(each));
    });
  });
});

describe('doubt about an unselected install', () => {
  const withNote = (fields) => install({ annotations: noted(fields) });
  const unnoted = install({ annotations: { 'troupe.dev/selected-by': 'garbage' } });

  test.for([
    ['its Placement is missing', { view: 'missing' }, 'missing'],
    ['its Placement selects no cluster', { view: 'empty' }, 'empty'],
    ['it has no note, and a Placement selects no cluster', { view: 'empty', install: unnoted }, 'empty'],
    ['it has no note, and a Placement is missing', { view: 'missing', install: unnoted }, 'missing'],
    [
      'it was Manual, and a Placement is missing',
      { view: 'missing', install: withNote({ placements: [] }) },
      'missing',
    ],
    ['its ManagedCluster is new', { cluster: cluster({ uid: 'new' }) }, 'restored'],
    ['its add-on is new, and its cluster not back', { addon: addon({ uid: 'new' }), cluster: undefined }, 'restored'],
  ])('arises when %s', ([, parts, risk]) => {
    const each = observed({ view: 'unselected', ...parts });
    expect(deselectionRiskOf(each, each.install).is).toBe(risk);
  });

  test.for([
    ['it is plainly deselected', {}],
    ['its Placement is no longer named', { view: 'missing', install: withNote({ placements: ['default/old'] }) }],
    ['another Placement is empty', { view: 'empty', install: withNote({ placements: ['default/old'] }) }],
    ['its add-on is deleted', { view: 'missing', addon: addon(DELETED) }],
  ])('does not arise when %s', ([, parts]) => {
    const each = observed({ view: 'unselected', ...parts });
    expect(deselectionRiskOf(each, each.install)).toBeUndefined();
  });
});

describe("an install's metadata", () => {
  test.for(Object.keys(VIEWS))('needs no write when nothing has changed and the Placement is %s', (view) => {
    expect(metadataChanges(observed({ view }), Addons)).toBeUndefined();
  });

  test("starts with its owner, its finalizer, its note and its cluster's add-on annotations", () => {
    const annotations = { [`${ADDON}/zone`]: 'a' };
    const each = observed({ install: undefined, cluster: cluster({ annotations: { ...annotations, other: 'b' } }) });
    const changes = metadataChanges(each, Addons);
    expect(changes).toMatchObject({
      finalizers: [FINALIZER],
      ownerReferences: [{ uid: 'addon-uid', controller: true }],
    });
    expect(changes.annotations).toEqual({ ...annotations, ...noted() });
  });

  test("does not follow its cluster's annotations under a Manual add-on", () => {
    const own = install({ annotations: { ...noted({ placements: [] }), [`${ADDON}/own`]: 'x' } });
    const annotated = cluster({ annotations: { [`${ADDON}/zone`]: 'a' } });
    expect(metadataChanges(observed({ addon: manual, install: own, cluster: annotated }), Addons)).toBeUndefined();
  });

  test('is not renoted on the strength of decisions that may be older than its ManagedCluster', () => {
    const creationTimestamp = '2030-01-01T00:00:00Z';
    const [each, born] = [
      observed({ cluster: cluster({ uid: 'new', creationTimestamp }) }),
      Date.parse(creationTimestamp),
    ];
    expect(metadataChanges(each, Addons, born + 1000)).toBeUndefined();
    const settled = born + noteSettlesInMs(each, born);
    expect(metadataChanges(each, Addons, settled).annotations).toEqual(noted({ cluster: 'new' }));
  });
});
