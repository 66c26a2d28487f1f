import { expect, test } from 'vitest';
import { Selection, viewOf } from '../../src/domain/addon/selection.js';
import * as o from '../support/objects.js';
import { addon, decided, DELETED, install, noted, stored, VIEWS } from '../support/observed.js';

const selectionOf = (views, placements = Object.keys(views)) =>
  new Selection(addon({}, { placements }), (key) => views[key.replace('default/', '')]);

test('the wanted clusters are the union of the decisions, to which a missing Placement adds nothing', () => {
  const selection = selectionOf({ a: decided(['x', 'y']), b: decided(['y', 'z']), c: VIEWS.missing });
  expect([...selection.clusters]).toEqual(['x', 'y', 'z']);
  expect([selection.missing, selection.isSettled]).toEqual([['default/c'], true]);
});

test('incomplete decisions select, but leave the selection unsettled', () => {
  const selection = selectionOf({ a: decided(['x'], false), b: VIEWS.pending, c: decided([]) });
  expect([selection.selects('x'), selection.unsettled]).toEqual([true, ['default/a', 'default/b']]);
});

test('the decisions of an earlier Placement of the same name say nothing', () => {
  expect(viewOf(stored(o.placement('a'), 'new'), decided(['x']).decisions)).toEqual({ is: 'pending' });
});

test('a Placement that is being deleted is missing, whatever is left of its decisions', () => {
  expect(viewOf(stored(o.placement('a'), 'p', DELETED), decided([]).decisions)).toEqual({ is: 'missing' });
});

test('a Placement that is named twice counts where it is named last', () => {
  const selection = selectionOf({ a: decided(['x']), b: decided(['x']) }, ['a', 'b', 'a']);
  expect(selection.claimsOn('x', undefined)).toEqual(['default/b', 'default/a']);
});

test.for([
  ['missing', ['default/a']],
  ['pending', ['default/a']],
  ['incomplete', ['default/a']],
  ['unselected', []],
])('a Placement that selected a cluster keeps its claim until it says otherwise: %s', ([view, claims]) => {
  const selection = selectionOf({ a: VIEWS[view], b: VIEWS.missing });
  expect(selection.claimsOn('east', install({ annotations: noted({ placements: ['default/a'] }) }))).toEqual(claims);
});
