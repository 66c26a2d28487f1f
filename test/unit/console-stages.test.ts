import { describe, expect, test } from 'vitest';
import { columnOf } from '../../src/api/console/matrix.js';
import { onceCompared, promotionOffer } from '../../web/model/actions.js';
import { appearancesOf } from '../../web/model/appearance.js';
import {
  appearanceOfPlacement,
  failedPlacementOf,
  progressByPlacement,
  versionOf,
} from '../../web/model/placements.js';
import { period } from '../../web/model/words.js';

const AT = '2020-01-01T00:00:00Z';
const stored = (stages) => JSON.stringify({ version: 1, stages });

/** The add-on web, on the Placements dev and prod. `stalled` has the reasons of their conditions. */
function column({ annotations, stalled = {}, reason = 'Completed' } = {}) {
  const placements = ['dev', 'prod'].map((name) => ({ namespace: 'default', name }));
  const installProgressions = placements.map((each) => ({
    ...each,
    conditions: stalled[each.name] ? [{ type: 'Stalled', status: 'True', reason: stalled[each.name] }] : [],
  }));
  return columnOf({
    metadata: { name: 'web', annotations },
    spec: { installStrategy: { type: 'Placements', placements } },
    status: { installProgressions, conditions: [{ type: 'Ready', reason }] },
  });
}

const AWAITING = {
  'troupe.dev/stages': 'dev, prod:approve',
  'troupe.dev/stage-state': stored({ 'default/prod': { wait: { is: 'approval', id: '2-1a2b3c4d' } } }),
};

const installs = (states) =>
  new Map(Object.entries(states).map(([name, state]) => [name, { state, placement: `default/${name}` }]));

test.each([
  ['the one that halted', { dev: 'Failed', prod: 'Failed' }, { prod: 'TooManyFailures' }, 'default/prod'],
  ['a failure, not a hotfix under way', { dev: 'Failed', prod: 'Progressing' }, {}, 'default/dev'],
  ['a revision that never gets ready', { dev: 'Progressing', prod: 'Unavailable' }, {}, 'default/dev'],
  ['the one that was undone, not the healthy one', { dev: 'Ready', prod: 'Ready' }, { dev: 'Undone' }, 'default/dev'],
  ['all, if all have failed', { dev: 'Failed', prod: 'TimedOut' }, {}, undefined],
  ['all, if none has', { dev: 'Ready', prod: 'Ready' }, {}, undefined],
])('an undo is first offered for %s', (_, states, stalled, placement) => {
  expect(failedPlacementOf(column({ stalled }), installs(states))).toBe(placement);
});

describe('a stage', () => {
  test.each([
    ['Waiting', 'Awaiting approval'],
    ['Unavailable', 'Unavailable'],
  ])('that awaits approval while its cluster is %s is shown as %s', (state, label) => {
    const [, prod] = column({ annotations: AWAITING, stalled: { prod: 'AwaitingApproval' } }).placements;
    expect(appearanceOfPlacement(prod, progressByPlacement(installs({ prod: state })).get(prod.key)).label).toBe(label);
  });

  test('awaits nobody once the approval is given, even before the controller has seen it', () => {
    const given = column({ annotations: { ...AWAITING, 'troupe.dev/approve-stage': 'prod=2-1a2b3c4d by ops' } });
    const older = column({ annotations: { ...AWAITING, 'troupe.dev/approve-stage': 'prod=1-1a2b3c4d by ops' } });
    expect([given.awaitsApproval, older.awaitsApproval]).toEqual([false, true]);
    expect(promotionOffer(given, 'default/prod').why).toBe('revision 2 was approved for prod already, by ops');
  });

  test.each([
    [{}, { is: 'measuring' }],
    [{ delay: 'no data' }, { is: 'delayed', says: expect.stringContaining('no data') }],
    [{ breach: 'up was 0' }, { is: 'failed', says: expect.stringContaining('up was 0') }],
    [undefined, undefined],
  ])('shows its measurement, with the verdict %j', (found, verdict) => {
    const annotations = {
      ...AWAITING,
      'troupe.dev/measurements': 'dev: {secret: {namespace: a, name: b}, expr: up == 1}',
      'troupe.dev/measurement-state': stored(found ? { 'default/dev': { id: 'x', from: AT, ...found } } : {}),
    };
    expect(column({ annotations }).placements.map(({ stage }) => stage.measurement)).toMatchObject([
      { expressions: ['up == 1'], verdict },
      undefined,
    ]);
  });

  test('soaks until its last cluster has', () => {
    const cells = [2000, 3000, undefined].map((soakEnds, i) => [
      `c${i}`,
      { state: 'Soaking', placement: 'p', soakEnds },
    ]);
    expect([progressByPlacement(new Map(cells)).get('p').soakEnds, period(5_400_000)]).toEqual([3000, '1 h 30 min']);
  });
});

test('a failure hides neither a waiting approval nor a paused Placement', () => {
  const annotations = { ...AWAITING, 'troupe.dev/paused-placements': 'dev' };
  expect(appearancesOf(column({ annotations, reason: 'Unavailable' })).map(({ label }) => label)).toEqual([
    'Unavailable',
    'Awaiting approval',
    'Paused on dev',
  ]);
});

describe('an offer', () => {
  const offer = promotionOffer(column({ annotations: AWAITING }), 'default/prod');
  const report = (clusters, objects = []) => ({ value: { groups: [{ clusters, objects }], omitted: [] } });

  test.each([
    ['are on their way', {}, [undefined, undefined]],
    ['are for another state', { failure: { status: 409 } }, [undefined, undefined]],
    ['wait for a busy replica', { failure: { status: 429 } }, [undefined, 'offered']],
    ['cannot be had', { failure: { status: 403 } }, ['offered', 'offered']],
  ])('to promote and one to undo, if their changes %s', (_, loaded, offered) => {
    expect(['promote', 'undo'].map((action) => onceCompared(offer, loaded, action)?.is)).toEqual(offered);
  });

  test('to promote changes with its clusters, and one to undo only with what is deleted', () => {
    const [one, two] = [report(['a']), report(['a', 'b'])];
    expect(onceCompared(offer, two, 'promote')).not.toEqual(onceCompared(offer, one, 'promote'));
    expect(onceCompared(offer, two, 'undo')).toEqual(onceCompared(offer, one, 'undo'));
    expect(onceCompared(offer, { failure: { status: 429 } }, 'undo')).toEqual(onceCompared(offer, one, 'undo'));
    const deleting = report(['a'], [{ is: 'deleted', object: 'Service web' }]);
    expect(onceCompared(offer, deleting, 'undo')).not.toEqual(onceCompared(offer, one, 'undo'));
  });
});

test("an undo of one Placement is not shown with another's version", () => {
  const revisions = [['web@1'], ['web@1', 'hotfix@2']].map((versions, at) => ({ revision: at + 1, versions }));
  expect(versionOf({ revisions }, 1, 'default/dev')).toBe('web@1');
  expect(versionOf({ revisions }, 2, 'default/dev')).toBeUndefined();
  expect(versionOf({ revisions }, 2)).toBe('web@1, hotfix@2');
});
