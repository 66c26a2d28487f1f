import { describe, expect, test } from 'vitest';
import { historyOf, lastGoodIn } from '../../src/domain/rollout/history.js';
import { isRolledBack } from '../../src/domain/rollout/record.js';
import { ApiError } from '../../src/kube/api.js';
import { controlStateOf, undoRollout } from '../../src/operations/addon-controls.js';
import { resumeAddon } from '../../src/operations/pausing.js';
import { ADDON } from '../support/objects.js';
import { BROKEN, HEALTHY, Planning } from '../support/planning.js';

const UNDO = 'troupe.dev/undo';
const HISTORY = 'troupe.dev/rollout-history';
const rolloutStrategy = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
const outcomes = ({ addon }) => historyOf(addon).map(({ revision, outcome }) => `${revision} ${outcome}`);

function halted() {
  const fleet = new Planning(['a', 'b', 'c'], { rolloutStrategy }).finish();
  fleet.publish('v2');
  fleet.report(HEALTHY, 'a');
  expect(fleet.report(BROKEN, 'b')).toBe('221');
  return fleet;
}

function undone() {
  const fleet = halted();
  fleet.annotate({ [UNDO]: '2 to 1' });
  expect(fleet.step()).toBe('111');
  return fleet;
}

describe('the history', () => {
  test('has an entry for each revision, with how it went and why it was made', () => {
    const fleet = halted();
    fleet.annotate({ 'kubernetes.io/change-cause': 'the fix' });
    fleet.publish('v3');
    expect(outcomes(fleet)).toEqual(['1 completed', '2 halted', '3 started']);
    expect(historyOf(fleet.addon).at(-1).cause).toBe('the fix');
  });

  test.each([2, 12])('costs two writes for a rollout to %i clusters, and none at rest', (size) => {
    const clusters = Array.from({ length: size }, (_, i) => `c${i}`);
    const fleet = new Planning(clusters, { rolloutStrategy }).finish();
    fleet.writes = 0;
    fleet.publish('v2');
    fleet.finish().step(3600);
    expect(fleet.writes).toBe(2);
  });

  test('is not rewritten as a cluster fails and recovers', () => {
    const fleet = halted();
    fleet.writes = 0;
    fleet.report(HEALTHY, 'b');
    fleet.report(BROKEN, 'c');
    expect(fleet.writes).toBe(0);
  });

  test('keeps ten entries, and the last good one however old', () => {
    const fleet = halted();
    for (let version = 3; version < 30; version++) fleet.publish(`v${version}`);
    const history = historyOf(fleet.addon);
    expect(history.map(({ revision }) => revision)).toEqual([1, 21, 22, 23, 24, 25, 26, 27, 28, 29]);
    expect(lastGoodIn(history).revision).toBe(1);
  });

  test('is not begun by an upgrade of Troupe, and still allows an undo', () => {
    const fleet = halted();
    fleet.addon.status = fleet.status();
    fleet.annotate({ [HISTORY]: undefined });
    fleet.writes = 0;
    fleet.step(60);
    expect(fleet.writes).toBe(0);
    fleet.annotate({ [UNDO]: '2 to 1' });
    expect([fleet.step(), fleet.step(), fleet.writes]).toEqual(['111', '111', 1]);
  });

  test('gets no entry for a config that does not exist', () => {
    const fleet = halted();
    fleet.publish('');
    expect(outcomes(fleet)).toEqual(['1 completed', '2 halted']);
  });
});

describe('an undo', () => {
  test('holds while the spec asks for the same configs, whatever else changes', () => {
    const fleet = undone();
    fleet.addon.spec.addOnMeta = { displayName: 'Renamed' };
    fleet.publish('');
    fleet.publish('v2');
    expect(fleet.finish().versions).toBe('111');
    expect(fleet.ready).toMatch(/^Undone: Returned to revision 1/);
    expect([...fleet.installs.values()].map((install) => isRolledBack(fleet.addon, install))).toEqual([
      true,
      true,
      true,
    ]);
  });

  test('is in the history, and so is its end, while a config cannot be had', () => {
    const fleet = halted();
    fleet.publish('');
    fleet.annotate({ [UNDO]: '2 to 1' });
    expect(fleet.step()).toBe('111');
    expect(historyOf(fleet.addon).at(-1)).toMatchObject({ revision: 2, outcome: 'halted', undoneTo: 1 });
    fleet.annotate({ [UNDO]: undefined });
    fleet.step();
    expect(historyOf(fleet.addon).at(-1).undoneTo).toBeUndefined();
  });

  test('ends for good when the configs change', () => {
    const fleet = undone();
    expect(fleet.publish('v3')).toBe('311');
    fleet.finish().publish('v2');
    expect(fleet.finish().versions).toBe('222');
  });

  test('is taken back with its annotation', () => {
    const fleet = undone().finish();
    fleet.annotate({ [UNDO]: undefined });
    expect(fleet.step()).toBe('211');
  });

  test('of a completed revision keeps that from being the next one to return to', () => {
    const fleet = new Planning(['a']).finish();
    fleet.publish('v2');
    fleet.finish().annotate({ [UNDO]: '2 to 1' });
    expect(fleet.finish().versions).toBe('1');
    fleet.publish('v3');
    expect(lastGoodIn(historyOf(fleet.addon)).revision).toBe(1);
  });

  test('waits for a pause, and not for a window', () => {
    const fleet = halted();
    fleet.annotate({ [UNDO]: '2 to 1', 'troupe.dev/paused': 'true', 'troupe.dev/window': '0 2 * * 6 1h' });
    expect(fleet.step()).toBe('221');
    fleet.annotate({ 'troupe.dev/paused': undefined });
    expect(fleet.step()).toBe('111');
  });

  test('covers a Placement that is added meanwhile, and holds for one while another gets fixes', () => {
    const fleet = undone();
    const staging = { name: 'staging', namespace: 'default' };
    fleet.addon.spec.installStrategy.placements.push(staging);
    fleet.decide('staging', { '': ['d'] });
    expect(fleet.step()).toBe('1111');
    staging.configs = [{ group: ADDON, resource: 'addontemplates', name: 'fix' }];
    for (let version = 3; version < 20; version++) {
      fleet.hashes.fix = `v${version}`;
      expect(fleet.finish().versions).toBe(`111${version}`);
    }
  });

  test.each(['yes', '1 to 2', '9 to 1', '2 to 0'])('written as "%s" is invalid, and nothing starts', (text) => {
    const fleet = new Planning(['a', 'b'], { rolloutStrategy }).finish();
    fleet.publish('v2');
    fleet.annotate({ [UNDO]: text });
    expect(fleet.report(HEALTHY, 'a')).toBe('21');
    expect(fleet.ready).toMatch(/^Invalid: annotation troupe.dev\/undo/);
  });
});

/** `meanwhile` happens between the first read and its write, which then meets a conflict. */
function hubOf(fleet, meanwhile) {
  fleet.addon.status = fleet.status();
  const interruptions = meanwhile ? [meanwhile] : [];
  const patch = async (_kind, _live, { metadata }) => {
    for (const interrupt of interruptions.splice(0)) {
      interrupt();
      throw new ApiError(409, 'the object has been modified');
    }
    for (const [key, value] of Object.entries(metadata.annotations)) fleet.annotate({ [key]: value ?? undefined });
  };
  return { discover: async () => ({}), get: async () => fleet.addon, patch };
}

describe('asking for an undo', () => {
  const ask = (fleet, toRevision) => undoRollout(hubOf(fleet), 'app', { toRevision });

  test("twice goes back only once, and the spec's own revision takes it back", async () => {
    const fleet = halted();
    expect(await ask(fleet)).toMatchObject({ from: 2, to: 1, changed: true });
    expect(await ask(fleet.finish())).toMatchObject({ from: 2, to: 1, changed: false });
    await ask(fleet, 2);
    expect(fleet.step()).toBe('211');
  });

  test('is refused when a broken spec has left the last good revision running', async () => {
    const fleet = halted().finish();
    expect(fleet.publish('')).toBe('222');
    await expect(ask(fleet)).rejects.toThrow('nothing has changed since revision 2');
  });

  test('is refused while a newer spec, which may be broken, has not been reported on', async () => {
    const fleet = halted().finish();
    fleet.addon.metadata.generation = 1;
    const hub = hubOf(fleet);
    fleet.addon.metadata.generation = 2;
    await expect(undoRollout(hub, 'app')).rejects.toThrow('no replica has reported on the newest spec');
    expect(await undoRollout(hub, 'app', { toRevision: 1 })).toMatchObject({ from: 2, to: 1 });
  });

  test('is refused for a revision that the history lacks, and for the first one', async () => {
    await expect(ask(halted(), 7)).rejects.toThrow('has no revision 7: choose one of 1, 2');
    await expect(ask(new Planning(['a']).finish())).rejects.toThrow('has no earlier revision');
  });
});

describe.each([
  ['an undo', (hub, expected) => undoRollout(hub, 'app', { toRevision: 1 }, expected)],
  ['a resume', (hub, expected) => resumeAddon(hub, 'app', { expected })],
])('%s applies only to what its author saw', (_action, act) => {
  function paused() {
    const fleet = halted();
    fleet.annotate({ 'troupe.dev/paused': 'true' });
    fleet.publish('v3');
    return fleet;
  }

  test.each([
    ['it is at revision 4, not 3', (fleet) => fleet.publish('v4')],
    ['its spec was edited', (fleet) => (fleet.addon.metadata.generation = 2)],
    ['it was deleted and created again', (fleet) => (fleet.addon.metadata.uid = 'new')],
    ['its undo is now "3 to 2"', (fleet) => fleet.annotate({ [UNDO]: '3 to 2' })],
  ])('and is refused when %s', async (difference, change) => {
    const fleet = paused();
    fleet.addon.metadata.uid = 'old';
    const seen = controlStateOf(fleet.addon);
    change(fleet);
    const hub = hubOf(fleet);
    const before = { ...fleet.addon.metadata.annotations };
    await expect(act(hub, seen)).rejects.toThrow(`the add-on app has changed: ${difference}`);
    expect(fleet.addon.metadata.annotations).toEqual(before);
  });

  test('and is safe to repeat', async () => {
    const fleet = paused();
    const seen = controlStateOf(fleet.addon);
    expect(await act(hubOf(fleet), seen)).toMatchObject({ changed: true });
    expect(await act(hubOf(fleet), seen)).toMatchObject({ changed: false });
  });

  test('and is retried after a conflict, but never for a newer revision', async () => {
    const [same, newer] = [paused(), paused()];
    expect(await act(hubOf(same, () => same.step()))).toMatchObject({ changed: true });
    await expect(act(hubOf(newer, () => newer.publish('v4')))).rejects.toThrow('it is at revision 4, not 3');
  });
});
