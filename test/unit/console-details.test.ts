import { describe, expect, test } from 'vitest';
import { detailOf } from '../../src/api/console/details.js';
import { Contents } from '../../src/operations/contents.js';
import { changesOn, explain } from '../../src/operations/explanation.js';
import { changesSinceGood } from '../../src/operations/revision-changes.js';
import { after, app, hubWith } from '../support/hub-view.js';
import * as o from '../support/objects.js';
import { BROKEN } from '../support/planning.js';

test("a cell is compared with its own Placement's last good revision, as troupe explain does", async () => {
  const annotations = { 'troupe.dev/stages': 'dev, app:approve' };
  const staged = o.addon('app', { placements: ['dev', 'app'], annotations });
  const views = [after(after(hubWith(), [o.placement('dev', o.selecting({ env: 'test' })), staged]), [])];
  views.push(after(after(views[0], [app('2')]), []));
  views.push(after(views[1], [app('3')], BROKEN));
  const contents = new Contents({ get: async () => undefined }, { namespace: 'troupe-system' });
  for (const view of views) contents.learn(view);

  const now = views[2];
  const { since, groups } = await changesSinceGood(now, { addon: now.addons.get('app'), cluster: 'c' }, contents);
  expect(groups).toMatchObject([{ objects: [{ fields: [{ from: '"2"', to: '"3"' }] }] }]);
  expect(await changesOn(now, explain(now, 'app', 'c'), contents)).toMatchObject({ since, objects: groups[0].objects });
});

describe('the replicas of a cell', () => {
  const call = (may) => ({ may: async () => may, hub: { get: async () => undefined } });
  const away = { actors: () => Promise.reject(new Error('it did not answer')) };

  test('are said to be unknown, and why, while Redis is away', async () => {
    expect((await detailOf(call(true), away, 'a')).owners).toEqual({
      is: 'unknown',
      why: 'Redis cannot be read: it did not answer',
    });
  });

  test('are left out for a viewer who may not list actors', async () => {
    expect((await detailOf(call(false), away, 'a')).owners).toEqual({ is: 'known', byActor: {} });
  });
});
