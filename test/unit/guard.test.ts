import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decideRemovals, subjectOf } from '../../src/domain/removal/guard.js';
import { APPROVE_REMOVAL, HELD_REMOVAL, RECENT_REMOVALS } from '../../src/resources/marks.js';

const DEFAULTS = { enabled: true, graceMs: 5000, count: 10, share: 0.25 };
const MINUTE = 60_000;
const DESELECTED = { deselected: true };
const MISSING = { risk: { is: 'missing', placement: 'default/app' } };
const EMPTY = { ...DESELECTED, risk: { is: 'empty', placement: 'default/app' } };
const revision = (cluster, subject = cluster) => ({ cluster, subject, why: 'it would move' });

const candidates = (count, fields, prefix = 'c') =>
  Array.from({ length: count }, (_, i) => ({
    cluster: `${prefix}${i}`,
    subject: `${prefix}${i}`,
    due: true,
    ...fields,
  }));

/** An add-on to which each ruling is written. */
class Guarded {
  annotations = {};
  version = 1;

  annotate(changes) {
    const merged = Object.entries({ ...this.annotations, ...changes }).filter(([, value]) => value !== null);
    this.annotations = Object.fromEntries(merged);
    this.version++;
  }

  judge(unwanted, installs, { now = 0, revisions = [], ...settings } = {}) {
    const addon = { metadata: { name: 'app', resourceVersion: String(this.version), annotations: this.annotations } };
    const decision = decideRemovals({
      addon,
      candidates: unwanted,
      revisions,
      installs,
      now,
      settings: { ...DEFAULTS, ...settings },
    });
    this.annotate(decision.annotations);
    return decision;
  }
}

test.for([
  [10, 10, false],
  [11, 11, true],
  [11, 43, true],
  [11, 44, false],
  [500, 2000, false],
  [501, 2000, true],
])('deleting %i of %i installs is held: %s', ([going, installs, isHeld]) => {
  const { allowed, hold } = new Guarded().judge(candidates(going), installs);
  expect([allowed.length, hold?.clusters.length]).toEqual(isHeld ? [0, going] : [going, undefined]);
});

test.for([
  [1, 1, false],
  [1, 2, false],
  [2, 2, true],
  [2, 3, true],
  [2, 4, false],
  [4, 8, false],
  [5, 8, true],
  [11, 44, false],
])('deselecting %i of %i installs is held: %s', ([going, installs, isHeld]) => {
  const { allowed, hold } = new Guarded().judge(candidates(going, DESELECTED), installs);
  expect([allowed.length, hold?.clusters.length]).toEqual(isHeld ? [0, going] : [going, undefined]);
});

test('an emptied Placement is held even for one install, and a set stays held as its selector is mended in part', () => {
  expect(new Guarded().judge(candidates(1, EMPTY), 1).hold.message).toMatch(/default\/app selects no cluster/);
  const guarded = new Guarded();
  guarded.judge(candidates(3, EMPTY), 3);
  expect(guarded.judge(candidates(1, DESELECTED), 3).allowed).toEqual([]);
});

test('an approval does not cover the same installs once more of them would be deleted', () => {
  const keeping = (retention) =>
    candidates(1, { ...EMPTY, subject: subjectOf({ metadata: { uid: 'c0' } }, retention) });
  for (const [shown, now] of [
    ['everything', 'data'],
    ['data', 'nothing'],
  ]) {
    const guarded = new Guarded();
    guarded.annotate({ [APPROVE_REMOVAL]: guarded.judge(keeping(shown), 1).hold.id });
    expect(guarded.judge(keeping(now), 1).allowed).toEqual([]);
  }
});

test('a held revision stops no removal, and its approval is for no other revision', () => {
  const guarded = new Guarded();
  const first = guarded.judge(candidates(1, DESELECTED), 5, { revisions: [revision('east')] });
  expect([first.allowed.length, first.approved]).toEqual([1, []]);
  guarded.annotate({ [APPROVE_REMOVAL]: first.hold.id });
  const revisions = [revision('east', 'newer')];
  const second = guarded.judge([], 4, { revisions });
  expect(second.approved).toEqual([]);
  guarded.annotate({ [APPROVE_REMOVAL]: second.hold.id });
  expect(guarded.judge([], 4, { revisions })).toMatchObject({ approved: revisions, hold: undefined });
});

test('no hold begins before a grace is over, and those still in their grace count towards it', () => {
  const guarded = new Guarded();
  expect(guarded.judge(candidates(20, { due: false }), 20)).toEqual({
    allowed: [],
    approved: [],
    hold: undefined,
    annotations: {},
  });
  const { hold } = guarded.judge([...candidates(1), ...candidates(19, { due: false }, 'd')], 20);
  expect(hold.clusters).toHaveLength(20);
});

test.for([
  [9, true],
  [11, false],
])('removals of %i minutes ago still count: %s', ([minutes, isHeld]) => {
  const guarded = new Guarded();
  guarded.judge(candidates(10), 20);
  expect(Boolean(guarded.judge(candidates(1), 10, { now: minutes * MINUTE }).hold)).toBe(isHeld);
});

test('a doubt holds only the installs that it is about', () => {
  const { allowed, hold } = new Guarded().judge([...candidates(1), ...candidates(1, MISSING, 'd')], 5);
  expect([allowed.map(({ cluster }) => cluster), hold.clusters]).toEqual([['c0'], ['d0']]);
  expect(hold.message).toMatch(
    /^Removal from 1 cluster \(d0\) is held, because the Placement default\/app is missing\./,
  );
});

test('a hold keeps its id in any order and after a restart, when no grace is over yet', () => {
  const guarded = new Guarded();
  const { id } = guarded.judge(candidates(20), 20).hold;
  expect(guarded.judge(candidates(20, { due: false }).reverse(), 20).hold.id).toBe(id);
});

test('an approval ends its own hold, and leaves no annotation', () => {
  const guarded = new Guarded();
  guarded.annotate({ [APPROVE_REMOVAL]: guarded.judge(candidates(20), 20).hold.id });
  expect(guarded.judge(candidates(20), 20).allowed).toHaveLength(20);
  expect(guarded.annotations).toEqual({});
});

test('an approval does not cover a set that has grown', () => {
  const guarded = new Guarded();
  guarded.annotate({ [APPROVE_REMOVAL]: guarded.judge(candidates(20), 30).hold.id });
  expect(guarded.judge(candidates(21), 30).allowed).toEqual([]);
});

test('an approval that came too late does not end the next hold of the same set', () => {
  const guarded = new Guarded();
  const { id } = guarded.judge(candidates(20), 20).hold;
  guarded.judge([], 20);
  guarded.annotate({ [APPROVE_REMOVAL]: id });
  expect(guarded.judge(candidates(20), 20).allowed).toEqual([]);
  expect(guarded.judge(candidates(20), 20).allowed).toEqual([]);
});

test('turning the guard off lifts a hold, but not the grace', () => {
  const guarded = new Guarded();
  const unwanted = [...candidates(20, MISSING), ...candidates(1, { due: false }, 'd')];
  guarded.judge(unwanted, 21);
  expect(guarded.judge(unwanted, 21, { enabled: false }).allowed).toHaveLength(20);
  expect(guarded.annotations).not.toHaveProperty([HELD_REMOVAL]);
});

test('without an approval, no sequence deselects more than the limits within 10 minutes', () => {
  const steps = fc.array(fc.record({ unwanted: fc.nat(15), afterMs: fc.nat(20_000) }), { maxLength: 30 });
  const rule = (fleet, sequence) => {
    const guarded = new Guarded();
    let [left, now] = [fleet, 0];
    for (const { unwanted, afterMs } of sequence) {
      left -= guarded.judge(candidates(Math.min(unwanted, left), DESELECTED), left, { now: (now += afterMs) }).allowed
        .length;
    }
    return fleet - left <= Math.min(Math.max(10, fleet / 4), Math.max(1, fleet / 2));
  };
  fc.assert(fc.property(fc.integer({ min: 1, max: 200 }), steps, rule), { seed: 4, numRuns: 500 });
});

test('the record of recent removals stays small', () => {
  const guarded = new Guarded();
  for (let now = 0; now < 60 * MINUTE; now += 5000) guarded.judge(candidates(1), 100_000, { now });
  expect(JSON.parse(guarded.annotations[RECENT_REMOVALS]).counts.length).toBeLessThanOrEqual(21);
});
