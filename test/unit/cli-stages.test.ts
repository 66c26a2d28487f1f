import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { previewLines, previewOf } from '../../src/cli/commands/confirmation.js';
import { describeStagesEdit } from '../../src/cli/commands/effects.js';
import { headline } from '../../src/cli/commands/progress.js';
import { historyLines } from '../../src/cli/commands/rollout.js';
import { nextSteps, orderLines, warningLines } from '../../src/cli/commands/views.js';
import { checkSpelling } from '../../src/domain/addon/annotations.js';
import { allowedUndoOf, revisionsOf, undoRollout } from '../../src/operations/addon-controls.js';
import { addonReportOf } from '../../src/operations/addon-report.js';
import { Contents } from '../../src/operations/contents.js';
import { explain } from '../../src/operations/explanation.js';
import { lastGoodOn } from '../../src/operations/planning.js';
import { preview } from '../../src/operations/preview.js';
import { awaitedApprovalOf, promote, promotionMovesOf } from '../../src/operations/promotion.js';
import { after, app, applied, cluster, hubWith } from '../support/hub-view.js';
import * as o from '../support/objects.js';
import { hubHolding } from '../support/one-addon.js';
import { BROKEN, HEALTHY } from '../support/planning.js';

// The Placement dev has the cluster c, prod has a and b, and last has d.

const [STAGES, APPROVE] = ['troupe.dev/stages', 'troupe.dev/approve-stage'];
const NO_REVISIONS = { get: async () => undefined };
const ENVIRONMENTS = { last: 'last', prod: 'prod', dev: 'test' };
const PLACEMENTS = Object.entries(ENVIRONMENTS).map(([name, env]) => o.placement(name, o.selecting({ env })));

const addon = (annotations) => o.addon('app', { placements: Object.keys(ENVIRONMENTS), annotations });
const addonIn = (view) => view.addons.get('app');
const settled = (view, ...objects) => [1, 2, 3, 4].reduce((last) => after(last, []), after(view, objects));
const unstaged = () => settled(hubWith(cluster('d', 'last'), ...PLACEMENTS, addon()));
const staged = (stages = 'dev, prod:approve, last') => settled(unstaged(), addon({ [STAGES]: stages }));
const awaiting = (stages) => settled(staged(stages), app('2'));
const reportOn = (view, name) => addonReportOf(view, addonIn(view), undefined, name && `default/${name}`);
const gist = (view, name) => `${reportOn(view, name).phase} ${reportOn(view, name).reason}`;

function annotated(view, annotations) {
  const { metadata, ...rest } = addonIn(view);
  const merged = Object.entries({ ...metadata.annotations, ...annotations }).filter(([, value]) => value !== null);
  const object = { ...rest, metadata: { ...metadata, annotations: Object.fromEntries(merged) } };
  return { ...view, addons: new Map([['app', object]]) };
}

const undone = (view, placement) =>
  annotated(view, { 'troupe.dev/undo': allowedUndoOf(addonIn(view), { placement }).annotation });

/** Only these clusters report anything new. */
function reporting(view, state, ...clusters) {
  const { installs } = after(view, [], state);
  const changed = clusters.map((name) => [`${name}/app`, installs.get(`${name}/app`)]);
  return { ...view, installs: new Map([...view.installs, ...changed]) };
}

describe('the report on an add-on with stages', () => {
  test('lists them in order, and ends with the command that promotes', () => {
    const report = reportOn(awaiting());
    expect([report.phase, nextSteps(report)]).toEqual(['stuck', ['troupe rollout promote app --to prod']]);
    expect(report.stages.map(({ stage, revision, state, waits }) => [stage, revision, state, waits])).toEqual([
      ['dev', 2, 'Completed', undefined],
      ['prod', 1, 'AwaitingApproval', 'it needs an approval'],
      ['last', 1, 'Waiting', 'the stage prod is not complete yet'],
    ]);
  });

  test('is done for one stage only when that has the newest revision, and ends if an earlier one needs someone', () => {
    const view = awaiting();
    expect(['dev', 'prod', 'last'].map((name) => gist(view, name))).toEqual([
      'done Completed',
      'stuck AwaitingApproval',
      'stuck AwaitingApproval',
    ]);
    const edited = applied(view, [app('3')]).view;
    expect(['dev', 'prod'].map((name) => gist(edited, name))).toEqual(Array(2).fill('under-way Progressing'));
  });

  test('ends well after an undo of the first stage, but not for a stage that the revision now never reaches', () => {
    const asked = undone(awaiting(), 'dev');
    expect(gist(asked)).toBe('under-way Undone');
    const back = settled(asked);
    expect([undefined, 'dev', 'prod'].map((name) => gist(back, name))).toEqual([
      'done Undone',
      'done Undone',
      'stuck Undone',
    ]);
    expect(headline(reportOn(back))).toBe('app revision 1 (2 undone): 4 of 4 ready');
    expect(headline(reportOn(back, 'prod'))).toBe('app in prod revision 1: 2 of 2 ready');
  });

  test('suggests an undo of the stage that failed, and of no other', () => {
    const view = after(after(staged(), [app('2')], BROKEN), [], BROKEN);
    const failed = reporting(view, HEALTHY, 'a', 'b', 'd');
    expect([gist(failed), gist(failed, 'prod')]).toEqual(Array(2).fill('stuck TooManyFailures'));
    expect(nextSteps(reportOn(failed))).toEqual(['troupe explain app c', 'troupe rollout undo app --placement dev']);
  });

  test('names a paused Placement, and the command that resumes just that', () => {
    const report = reportOn(settled(annotated(staged(), { 'troupe.dev/paused-placements': 'dev' }), app('2')));
    expect([report.phase, headline(report), nextSteps(report)]).toEqual([
      'under-way',
      expect.stringContaining('paused in dev'),
      ['troupe rollout resume app --placement dev'],
    ]);
  });

  test('says that the Placement is paused, and not the add-on, unless the add-on is', () => {
    const whyOnDev = (annotations) =>
      reportOn(settled(annotated(staged(), annotations), app('2')), 'dev').clusters[0].why;
    expect(whyOnDev({ 'troupe.dev/paused-placements': 'dev' })).toMatch(/because its Placement is paused$/);
    expect(whyOnDev({ 'troupe.dev/paused': 'true' })).toMatch(/because the add-on is paused$/);
  });

  test('does not call every cluster up to date when only one stage is', () => {
    expect(reportOn(awaiting(), 'dev').message).toBe('Every cluster in dev is up to date');
  });

  test('names a typing error in the paused Placements', () => {
    expect(reportOn(annotated(staged(), { 'troupe.dev/paused-placements': 'prd' }))).toMatchObject({
      reason: 'Invalid',
      message: expect.stringContaining('"prd" is not a Placement'),
    });
  });

  test('takes for the last good revision of a stage one that never got further', () => {
    const view = after(awaiting(), [app('3')], BROKEN);
    const lastGood = (name, cluster) =>
      lastGoodOn(addonIn(view), view.installs.get(`${cluster}/app`), `default/${name}`);
    expect([lastGood('dev', 'c').revision, lastGood('prod', 'a').revision]).toEqual([2, 1]);
  });

  test("explains why a cluster's stage waits", () => {
    expect(explain(awaiting(), 'app', 'd').stage).toMatchObject({
      stage: 'last',
      revision: 1,
      waits: 'the stage prod is not complete yet',
    });
  });
});

describe('an annotation that Troupe does not know', () => {
  test('is named, and does not stop the add-on', () => {
    const annotations = { 'troupe.dev/owner': 'dev', 'Troupe.dev/adopt': 'true', 'example.com/troupe.dev': 'x' };
    const report = reportOn(settled(annotated(unstaged(), annotations), app('2')));
    expect([report.reason, report.revision]).toEqual(['Completed', reportOn(unstaged()).revision + 1]);
    expect(warningLines(report)).toEqual([
      expect.stringContaining('app: the annotations Troupe.dev/adopt, troupe.dev/owner have no effect'),
    ]);
  });

  test.each([
    ['troupe.dev/stage', STAGES],
    ['troupe.dev/stagse', STAGES],
    ['troup.dev/stages', STAGES],
    ['Troupe.dev/Paused', 'troupe.dev/paused'],
    ['troupe.dev/dependsOn', 'troupe.dev/depends-on'],
    ['troupe.dev/measurement', 'troupe.dev/measurements'],
  ])('lets no revision start if it is %s, which is nearly %s', (key, meant) => {
    const view = settled(annotated(unstaged(), { [key]: 'x' }), app('2'));
    const { reason, message } = reportOn(view);
    expect([reason, message]).toEqual(['Invalid', expect.stringContaining(`${key}: it looks like ${meant}.`)]);
    const configsIn = ({ installs }) => [...installs.values()].map(({ status }) => status.configReferences);
    expect(configsIn(view)).toEqual(configsIn(unstaged()));
    expect(configsIn(view)).not.toEqual(configsIn(settled(unstaged(), app('2'))));
  });

  test('no longer stops the add-on once the right key is there too', () => {
    const annotations = { 'troupe.dev/pause': 'false', 'troupe.dev/paused': 'false' };
    expect(reportOn(settled(annotated(unstaged(), annotations), app('2'))).reason).toBe('Completed');
  });

  test('is none of those that the reference lists for an add-on', () => {
    const rows = readFileSync(new URL('../../docs/reference.md', import.meta.url), 'utf8').matchAll(
      /^\| `(troupe\.dev\/[\w-]+)[^|]*\| (?:[^|]*, )?add-on[ ,]/gm,
    );
    const keys = [...rows].map(([, key]) => key);
    expect(keys).toEqual(expect.arrayContaining([STAGES, 'troupe.dev/stage-state']));
    expect(warningLines(reportOn(annotated(staged(), Object.fromEntries(keys.map((key) => [key, ''])))))).toEqual([]);
    for (const key of keys) expect(() => checkSpelling(addon({ [key]: '' }))).not.toThrow();
  });
});

test('without stages, a failure in one Placement leaves the report on another, and its clusters, alone', () => {
  const failed = reporting(after(unstaged(), [app('2')], BROKEN), HEALTHY, 'a', 'b', 'd');
  expect([gist(failed, 'dev'), gist(failed, 'prod')]).toEqual(['stuck TooManyFailures', 'done Completed']);
  expect(nextSteps(reportOn(failed)).filter((step) => step.includes('undo'))).toEqual([
    'troupe rollout undo app --placement dev',
  ]);
  expect(headline(reportOn(settled(undone(failed, 'dev'))))).toBe('app revision 2 (undone in dev): 4 of 4 ready');
});

test('the status and the history say which Placement was undone, if it is only one', () => {
  const released = settled(unstaged(), app('2'));
  const [one, all] = ['dev', undefined].map((placement) => settled(undone(released, placement)));
  const historyIn = (view) => historyLines(revisionsOf(addonIn(view)), 'table').join('\n');
  expect(reportOn(one).message).toMatch(/^In the Placement dev: Returned to revision 1/);
  expect(historyIn(one)).toContain('undone in dev');
  expect(reportOn(all).message).toMatch(/^Returned to revision 1/);
  expect(historyIn(all)).toContain('undone to 1');
});

test('an undo of a stage that has had only one revision offers none that has not entered it', () => {
  const first = settled(hubWith(cluster('d', 'last'), ...PLACEMENTS, addon({ [STAGES]: 'dev, prod:approve, last' })));
  expect(() => undone(settled(first, app('2')), 'prod')).toThrow(/was rolled out to the end on prod$/);
});

describe('a promotion', () => {
  const request = (view, by) => ({ stage: 'prod', id: awaitedApprovalOf(addonIn(view), 'prod').id, by });

  test('is safe to repeat, before and after the stage is entered, and keeps the first name', async () => {
    const view = awaiting();
    const hub = hubHolding(addonIn(view));
    expect(await promote(hub, 'app', request(view, 'first'))).toMatchObject({ changed: true, revision: 2 });
    expect(await promote(hub, 'app', request(view, 'second'))).toMatchObject({ changed: false });
    hub.addon = addonIn(settled({ ...view, addons: new Map([['app', hub.addon]]) }));
    expect(await promote(hub, 'app', request(view, 'third'))).toMatchObject({ changed: false });
    expect(hub.addon.metadata.annotations[APPROVE]).toMatch(/^prod=2-\w{8} by first$/);
  });

  test.for([
    ['a newer revision', () => settled(awaiting(), app('3')), 'prod', /waits for the approval 3-\w+ of revision 3/],
    ['a stage that waits for another', awaiting, 'last', /waits because the stage prod is not complete/],
    ['a stage that is up to date', awaiting, 'dev', /it has revision 2/],
    ['a name that is no stage', awaiting, 'prd', /"prd" is not a Placement/],
    ['an add-on without stages', unstaged, 'prod', /has no stages/],
  ])('is refused for %s', async ([, make, stage, message]) => {
    const hub = hubHolding(addonIn(make()));
    await expect(promote(hub, 'app', { ...request(awaiting()), stage })).rejects.toThrow(message);
    expect(hub.addon.metadata.annotations).not.toHaveProperty([APPROVE]);
  });

  test.for([
    ['dev, prod:approve, last', ['default/prod', 'default/last']],
    ['dev, prod:approve, last:approve', ['default/prod']],
  ])('with "%s" shows %j', ([stages, shown]) => {
    const object = addonIn(awaiting(stages));
    expect(promotionMovesOf(object, awaitedApprovalOf(object, 'prod')).map(({ placement }) => placement)).toEqual(
      shown,
    );
  });
});

test('an undo is refused if it has come to cover a stage that was not shown', async () => {
  const view = awaiting('dev, prod:approve, last:approve');
  const shown = allowedUndoOf(addonIn(view), {}).undos;
  const { id } = awaitedApprovalOf(addonIn(view), 'prod');
  const hub = hubHolding(addonIn(settled(annotated(view, { [APPROVE]: `prod=${id}` }))));
  await expect(undoRollout(hub, 'app', { shown })).rejects.toThrow('look at it again');
});

test.for([
  ['refuses', () => Promise.reject(new Error('you may not list installs')), 'you may not list installs'],
  ['never answers', () => new Promise(() => {}), 'it is not ready after 0.02 s'],
])('a preview ends, and says why it shows nothing, if the hub %s', async ([, answer, why]) => {
  const hub = { discover: answer, get: answer, list: answer };
  const request = { addon: addonIn(hubWith()), moves: [], withinMs: 10 };
  expect(previewLines(await previewOf(hub, { namespace: 'troupe-system' }, request), 'table')).toEqual([
    `What would change cannot be shown: ${why}`,
  ]);
});

describe('a diff', () => {
  const diffOf = (view, { view: next, ...overlay }) =>
    preview(view, { ...overlay, view: next }, NO_REVISIONS, new Contents(NO_REVISIONS, { namespace: 'troupe-system' }));
  const diff = (view, ...objects) => diffOf(view, applied(view, objects));
  const titles = ({ order }) => orderLines(order, 'table').filter((line) => line.startsWith('Order'));
  const changed = ({ effects }) => effects.map(({ cluster, is }) => `${is} ${cluster}`);
  const IN_ORDER = [
    'Order for app in the stage dev:',
    'Order for app in the stage prod, once the stage dev is complete and someone has approved:',
    'Order for app in the stage last, once the stage prod is complete:',
  ];

  test('has the stages in order, with their approvals and what each gets in the end', async () => {
    const result = await diff(staged(), app('2'));
    expect(titles(result)).toEqual(IN_ORDER);
    expect(result.effects.map(({ objects }) => objects[0].fields[0].to)).toEqual(Array(4).fill('"2"'));
  });

  test('has the new revision for a waiting stage that has not finished the one before', async () => {
    const failing = after(staged('dev, prod, last'), [], BROKEN);
    const halfway = reporting(after(after(failing, [app('2')]), [], BROKEN), HEALTHY, 'c');
    expect(changed(await diff(halfway, app('3')))).toEqual(['change a', 'change b', 'change c', 'change d']);
  });

  test('of what is applied already shows nothing, although a stage waits', async () => {
    expect(await diff(awaiting(), app('2'))).toMatchObject({ effects: [], stageEdits: [] });
  });

  test("gives a cluster that joins a waiting stage that stage's revision, with no gate", async () => {
    const result = await diff(awaiting(), cluster('e', 'prod'));
    expect([changed(result), titles(result)]).toEqual([['gain e'], ['Order for app in the stage prod:']]);
  });

  test.for([
    ['the stages are removed', () => ({ [STAGES]: null })],
    ['the approval is no longer asked for', () => ({ [STAGES]: 'dev, prod, last' })],
    ['an approval is committed', (view) => ({ [APPROVE]: `prod=${awaitedApprovalOf(addonIn(view), 'prod').id}` })],
  ])('shows what is released when %s', async ([, edit]) => {
    const view = awaiting();
    const result = await diffOf(view, { ...applied(view, []), view: annotated(view, edit(view)) });
    expect(changed(result)).toEqual(['change a', 'change b', 'change d']);
  });

  test('fails the change that brings a misspelt annotation, and only warns the later ones', async () => {
    const [misspelt, named] = [addon({ 'troupe.dev/adpot': 'true' }), /^app: .*troupe\.dev\/adpot has no/];
    expect(await diff(unstaged(), misspelt)).toMatchObject({ problems: [expect.stringMatching(named)], warnings: [] });
    const running = settled(unstaged(), misspelt);
    expect(await diff(running, app('2'))).toMatchObject({ problems: [], warnings: [expect.stringMatching(named)] });
    expect(await diff(running, cluster('e', 'other'))).toMatchObject({ problems: [], warnings: [] });
  });

  test('tells of an edit of the stages that changes no cluster yet', async () => {
    const { effects, stageEdits } = await diff(staged(), addon({ [STAGES]: 'dev,\nlast,\nprod' }));
    expect([effects, stageEdits.map((edit) => describeStagesEdit(edit, (names) => `<${names}>`))]).toEqual([
      [],
      ['The stages of <app> would change from <dev, prod:approve, last> to <dev, last, prod>.'],
    ]);
  });
});
