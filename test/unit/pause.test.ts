import { describe, expect, test } from 'vitest';
import { isPlacementPaused, pausedPlacementsOf } from '../../src/domain/addon/pause.js';
import { Selection } from '../../src/domain/addon/selection.js';
import { isInstallPaused } from '../../src/domain/install/action.js';
import { noteFor } from '../../src/domain/install/metadata.js';
import { whyDeletionWaits } from '../../src/domain/removal/finalizer.js';
import { pauseAddon, resumeAddon } from '../../src/operations/pausing.js';
import { hubHolding } from '../support/one-addon.js';
import { addon, cluster, install, noted, VIEWS } from '../support/observed.js';

const [PAUSED, LISTED] = ['troupe.dev/paused', 'troupe.dev/paused-placements'];
const NAMES = ['dev', 'staging', 'prod'];

const withPause = (annotations) => addon({ annotations }, { placements: NAMES });
const pausedIn = (object) => NAMES.filter((name) => isPlacementPaused(object, `default/${name}`));

describe('the list of paused Placements', () => {
  test.for([
    ['dev, prod', ['dev', 'prod']],
    [' default/dev ,\r\n prod,\n', ['dev', 'prod']],
    ['', []],
  ])('%j pauses %j', ([text, paused]) => {
    expect(pausedIn(withPause({ [LISTED]: text }))).toEqual(paused);
  });

  test.for(['prd', 'dev prod', 'Prod', 'other/prod'])('%j pauses every Placement, and is named', (text) => {
    const mistyped = withPause({ [LISTED]: text });
    expect(pausedIn(mistyped)).toEqual(NAMES);
    expect(() => pausedPlacementsOf(mistyped)).toThrow(`${LISTED}: "${text}" is not a Placement`);
  });

  test('makes a deletion say what it waits for', () => {
    const why = whyDeletionWaits(withPause({ [LISTED]: 'prod' }), 1, { enabled: false });
    expect(why).toContain('troupe rollout resume app');
  });
});

describe('an install, while prod is paused', () => {
  function observed(views, placements) {
    const annotations = placements ? noted({ placements: placements.map((name) => `default/${name}`) }) : {};
    const object = withPause({ [LISTED]: 'prod' });
    const selection = new Selection(object, (key) => VIEWS[views[key.split('/')[1]] ?? 'unselected']);
    const found = install();
    const own = { ...found, metadata: { ...found.metadata, annotations } };
    return { name: 'east', addon: object, selection, cluster: cluster(), install: own };
  }

  test.for([
    ['that prod governs is paused', { dev: 'selected', prod: 'selected' }, ['dev'], true],
    ['that dev governs is not', { dev: 'selected' }, ['prod'], false],
    ['that has left prod is paused', {}, ['dev', 'prod'], true],
    ['that has left dev is not', {}, ['dev'], false],
    ["is paused before prod's decisions have arrived", { dev: 'selected', prod: 'pending' }, ['dev', 'prod'], true],
    ['that nothing is known to have selected is paused', {}, undefined, true],
  ])('%s', ([, views, placements, paused]) => {
    expect(isInstallPaused(observed(views, placements))).toBe(paused);
  });

  test('is still known by its Placement once it is cleared for removal', () => {
    expect(JSON.parse(noteFor(observed({}, ['dev']), cluster())).placements).toEqual(['default/dev']);
  });
});

describe('pausing and resuming', () => {
  test.for([
    ['pause adds to the list', { [LISTED]: 'dev' }, pauseAddon, 'default/prod', { [LISTED]: 'dev, prod' }],
    ['pause lists nothing twice', { [LISTED]: 'default/dev' }, pauseAddon, 'dev', { [LISTED]: 'default/dev' }],
    ['resume takes one off the list', { [LISTED]: 'default/dev, prod' }, resumeAddon, 'dev', { [LISTED]: 'prod' }],
    ['resume alone ends every pause', { [PAUSED]: 'true', [LISTED]: 'prd' }, resumeAddon, undefined, {}],
    ['resume of one leaves the others paused', { [PAUSED]: 'true' }, resumeAddon, 'dev', { [LISTED]: 'staging, prod' }],
    ['resume takes a mistyped name as it is', { [LISTED]: 'dev, prd' }, resumeAddon, 'prd', { [LISTED]: 'dev' }],
  ])('%s', async ([, before, act, placement, after]) => {
    const hub = hubHolding(withPause(before));
    await act(hub, 'app', { placement });
    expect(hub.addon.metadata.annotations).toEqual(after);
  });

  test.for([
    ['a Placement that the add-on lacks', {}, pauseAddon, { placement: 'prd' }, 'It has dev, staging, prod'],
    ['what a mistyped name keeps paused', { [LISTED]: 'dev, prd' }, resumeAddon, { placement: 'dev' }, '"prd"'],
    ['a pause that nobody saw', { [LISTED]: 'prod' }, resumeAddon, { expected: { pausedPlacements: '' } }, 'changed'],
  ])('is refused for %s', async ([, before, act, request, message]) => {
    const hub = hubHolding(withPause(before));
    await expect(act(hub, 'app', request)).rejects.toThrow(message);
    expect(hub.addon.metadata.annotations).toEqual(before);
  });
});
