import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Measurer } from '../../src/actors/addon/rollout/measurer.js';
import { cachedInstallOf, cellOf } from '../../src/api/console/matrix.js';
import { comparisonFrom } from '../../src/domain/measurement/comparison.js';
import { soaksIn } from '../../src/domain/measurement/measured.js';
import { measurementStateOf, timeAt } from '../../src/domain/measurement/verdict.js';
import { historyOf } from '../../src/domain/rollout/history.js';
import { ApiError } from '../../src/kube/api.js';
import * as o from '../support/objects.js';
import { BROKEN } from '../support/planning.js';
import { STAGES, withStages } from '../support/stages.js';

const MEASUREMENTS = 'troupe.dev/measurements';
const SECRET = 'secret: {namespace: monitoring, name: prometheus}';
const measuring = (expr, stage = 'dev') => `${stage}:\n  ${SECRET}\n  expr: ${expr}\n`;
const BREACH = '`errors < 1` did not hold: it was 3';

/** Revision 1 is complete everywhere, and dev then gets a measurement and a soak of a minute. */
class Measuring extends withStages() {
  constructor({ type = 'All', annotations, ...settings } = {}) {
    super({ dev: ['a', 'b'], prod: ['p'] }, { annotations: { [STAGES]: 'dev, prod', ...annotations } });
    this.finish();
    this.entry('dev').rolloutStrategy = { type, [type.toLowerCase()]: { minSuccessTime: '1m', ...settings } };
    this.annotate({ [MEASUREMENTS]: measuring('errors < 1') });
  }

  get dev() {
    return this.think().rollouts[0];
  }

  get soaks() {
    return soaksIn(this.dev.step, this.dev.measured, (cluster) => this.installs.get(cluster));
  }

  /** Records what the controller would, about the soaks that are under way. */
  find(verdictOn) {
    const [from, last] = [Math.min(...this.soaks), Math.max(...this.soaks)].map(timeAt);
    const verdict = { id: this.dev.measured.question.id, from, ...verdictOn(last) };
    this.annotate({ 'troupe.dev/measurement-state': measurementStateOf(new Map([['default/dev', verdict]])) });
    return this.step();
  }

  pass = () => this.find((passed) => ({ passed }));
  fail = () => this.find(() => ({ breach: BREACH }));

  soak(...clusters) {
    this.publish('v2');
    this.heal(...clusters);
    this.step(600);
    return this;
  }

  /** What the console shows, which has no plan. */
  cellOn(cluster) {
    const install = this.installs.get(cluster);
    const cached = { ...cachedInstallOf(install), placement: 'default/dev' };
    return cellOf(cached, { addon: { ...this.addon, status: this.status() }, outage: undefined }, this.now).cell;
  }
}

describe('an expression', () => {
  test.each([
    ['up', 'it must be a comparison'],
    ['absent(up)', 'it must be a comparison'],
    ['sum(up == 1)', 'it must be a comparison'],
    ['a < 1 and b < 2', 'Give several comparisons as a list'],
    ['a < 1 or vector(0)', 'Give several comparisons as a list'],
    ['0 < a < 1', 'would hide the series that fail it'],
    ['a <', 'it is not valid PromQL: it ends too soon'],
    ['', 'it is not valid PromQL'],
    ['a = 1', 'it is not valid PromQL at "= 1"'],
    ['rate(a[$__rate_interval]) < 1', 'it is not valid PromQL at "$__rate_interval'],
    ['a{job=“web”} < 1', 'it is not valid PromQL at "“web”'],
    [`${'('.repeat(2000)}a`, 'it is not valid PromQL'],
    [`a < 1${'0'.repeat(5000)}`, 'the limit is 4096'],
  ])('is refused (%#)', (text, problem) => {
    expect(() => comparisonFrom(text, 'expr')).toThrow(problem);
  });

  test.each([
    ['<', [true, false, false]],
    ['<=', [true, true, false]],
    ['>', [false, false, true]],
    ['>=', [false, true, true]],
    ['==', [false, true, false]],
    ['!=', [true, false, true]],
  ])('with %s compares as PromQL does, wherever the number is', (operator, wanted) => {
    const holds = (text, values) => values.map(comparisonFrom(text, 'expr').holdsFor);
    expect(holds(`a ${operator} 5`, [4, 5, 6])).toEqual(wanted);
    expect(holds(`5 ${operator} a`, [6, 5, 4])).toEqual(wanted);
    expect(holds(`a ${operator} b`, [-1, 0, 1])).toEqual(wanted);
  });

  test('may have comments and lines, and operators in its strings', () => {
    const side = 'sum( # all pods\n  a{path="<x>"}\n)';
    expect(comparisonFrom(`# errors\n${side}\n< # at most\n0.5 # half`, 'expr').query).toBe(side);
  });
});

describe('the annotation', () => {
  test.each([
    ['', 'it must be a map of stages to their measurements'],
    ['errors < 1', 'it must be a map of stages'],
    ['dev: errors < 1', 'at dev: it must be a map of secret and expr'],
    ['dev: {expr: a < 1}', 'at dev: it lacks secret'],
    [`dev: {${SECRET}, query: a < 1}`, '"query" is neither secret nor expr'],
    ['dev: {secret: monitoring/prometheus, expr: a < 1}', 'at dev.secret: it must be a map of namespace and name'],
    ['dev: {secret: {namespace: a, name: ../b}, expr: a < 1}', 'must be names of Kubernetes objects'],
    [measuring('[]'), 'it has 0 expressions'],
    [measuring('[a < 1, b]'), 'at dev.expr[1]: it must be a comparison'],
    [measuring('{job="web"} < 1'), 'it is not valid YAML (line 3)'],
    [measuring('a < 1') + measuring('b < 1'), 'it is not valid YAML'],
    [measuring('a < 1') + measuring('b < 1', 'default/dev'), 'default/dev is there twice'],
    [measuring('a < 1', 'qa'), '"qa" is not a Placement of the add-on. It has dev, prod'],
    [measuring('a < 1', 'prod'), 'the stage default/prod has no soak to measure'],
  ])('is Invalid, and lets no revision past it: %j', (text, problem) => {
    const fleet = new Measuring();
    fleet.annotate({ [MEASUREMENTS]: text });
    expect(fleet.ready).toMatch(/^Invalid: annotation troupe.dev\/measurements/);
    expect(fleet.ready).toContain(problem);
    expect(fleet.soak('a', 'b').versions).toMatch(/1$/);
  });

  test('is Invalid without stages', () => {
    const fleet = new Measuring({ annotations: {} });
    fleet.annotate({ [STAGES]: undefined });
    expect(fleet.ready).toContain('only a stage can have a measurement');
  });

  test('does not complete the stage by breaking in the middle of a soak', () => {
    const fleet = new Measuring().soak('a', 'b');
    fleet.annotate({ [MEASUREMENTS]: 'dev: [' });
    expect([...fleet.dev.step.statuses.values(), fleet.cellOn('a').state]).toEqual(['soaking', 'soaking', 'Soaking']);
    expect(fleet.status().installProgressions[0].configReferences[0].lastKnownGoodConfig).toBeUndefined();
  });
});

describe('a stage with a measurement', () => {
  test('asks nothing about a revision that is good already', () => {
    const fleet = new Measuring();
    expect([fleet.dev.measured, fleet.cellOn('a').state]).toEqual([undefined, 'Ready']);
    expect(fleet.ready).toMatch(/^Completed/);
  });

  test('is complete when the verdict says so, and never by time alone', () => {
    const fleet = new Measuring().soak('a', 'b');
    expect([fleet.step(1e6), fleet.cellOn('a').state]).toEqual(['221', 'Soaking']);
    expect([fleet.pass(), fleet.cellOn('a').state]).toEqual(['222', 'Ready']);
  });

  test('keeps a slot taken until that soak has passed, and says why it takes long', () => {
    const fleet = new Measuring({ type: 'Progressive', maxConcurrency: 1 }).soak('a');
    expect(fleet.find(() => ({ delay: '`errors < 1` gives no data' }))).toBe('211');
    expect(fleet.ready).toMatch(/^Progressing: .*stage dev waits for its measurement: `errors < 1` gives no data/);
    expect(fleet.pass()).toBe('221');
    fleet.heal('b');
    expect([fleet.step(600), fleet.cellOn('a').state, fleet.cellOn('b').state]).toEqual(['221', 'Ready', 'Soaking']);
  });

  test.each([
    ['a breach', () => ({ breach: BREACH }), 'Failed', `its measurement failed: ${BREACH}`],
    ['a timeout', (overdue) => ({ overdue, delay: 'no data' }), 'TimedOut', 'by the progressDeadline: no data'],
  ])('is halted by %s whatever maxFailures allows, or rolled back', (_what, verdictOn, state, why) => {
    const settings = { type: 'Progressive', maxConcurrency: 1, maxFailures: '100%' };
    const fleet = new Measuring(settings).soak('a');
    expect(fleet.find(verdictOn)).toBe('211');
    expect(fleet.ready).toMatch(/^TooManyFailures: In the stage dev: Halted, because/);
    expect(fleet.ready).toContain(why);
    expect(fleet.cellOn('a')).toMatchObject({ state, why: expect.stringContaining('measurement') });
    expect(historyOf(fleet.addon).at(-1)).toMatchObject({
      outcome: 'halted',
      failure: { message: expect.stringContaining(why) },
    });

    fleet.annotate({ 'troupe.dev/rollback': 'auto' });
    expect(fleet.step()).toBe('111');
    fleet.heal('a');
    expect([fleet.dev.measured, fleet.cellOn('a').state]).toEqual([undefined, 'Ready']);
    expect(fleet.ready).toContain(why);
  });

  test('stays failed when the clusters that soaked have left', () => {
    const fleet = new Measuring({ type: 'Progressive', maxConcurrency: 1 }).soak('a');
    fleet.fail();
    fleet.decide('dev', { '': ['b'] });
    expect(fleet.step()).toBe('211');
  });

  test('waits for nothing on an undo', () => {
    const fleet = new Measuring().soak('a', 'b');
    fleet.fail();
    expect([fleet.ask({}), fleet.dev.measured]).toEqual(['111', undefined]);
  });

  test('judges a new revision, and an edited expression, afresh', () => {
    for (const change of [
      (fleet) => fleet.publish('v3') && fleet.heal('a', 'b'),
      (fleet) => fleet.annotate({ [MEASUREMENTS]: measuring('errors < 5') }),
    ]) {
      const fleet = new Measuring().soak('a', 'b');
      fleet.fail();
      change(fleet);
      expect([fleet.step(600).at(-1), fleet.dev.step.halt, fleet.soaks.length]).toEqual(['1', undefined, 2]);
    }
  });

  test.each([
    ['corrected', measuring('errors < 5')],
    ['removed', undefined],
  ])('tries a revision again when the measurement that rolled it back is %s', (_how, text) => {
    const fleet = new Measuring({ annotations: { 'troupe.dev/rollback': 'auto' } }).soak('a', 'b');
    expect(fleet.fail()).toBe('111');
    fleet.heal('a', 'b');
    expect(fleet.ready).toContain('not tried again until the measurement or the spec changes');
    for (const same of ['dev: [', `# the same\n${measuring('errors < 1')}`]) {
      fleet.annotate({ [MEASUREMENTS]: same });
      expect(fleet.step()).toBe('111');
    }
    fleet.annotate({ [MEASUREMENTS]: text });
    expect(fleet.step()).toBe('221');
    fleet.heal('a', 'b');
    fleet.step(600);
    if (text) fleet.pass();
    expect([fleet.finish().versions, historyOf(fleet.addon).at(-1).outcome]).toEqual(['222', 'completed']);
  });

  test('does not try a revision that failed by itself again for an edit of the measurement', () => {
    const fleet = new Measuring({ annotations: { 'troupe.dev/rollback': 'auto' } });
    fleet.publish('v2');
    fleet.report(BROKEN, 'a');
    fleet.annotate({ [MEASUREMENTS]: measuring('errors < 5') });
    expect(fleet.step()).toBe('111');
  });

  test('names the clusters that were soaking when it failed', () => {
    const fleet = new Measuring({ annotations: { 'troupe.dev/rollback': 'auto' } }).soak('a', 'b');
    fleet.fail();
    expect(fleet.ready).toContain(`${BREACH}. The stage has failed on a, b`);
  });

  test('says so if Troupe may not read its Secret', async () => {
    const fleet = new Measuring().soak('a', 'b');
    vi.setSystemTime(fleet.now);
    onTestFinished(() => vi.useRealTimers());
    let poll;
    const ctx = {
      actor: { queue: ({ run }) => ({ add: (placement) => (poll = () => run(placement)) }) },
      api: { get: () => Promise.reject(new ApiError(403, 'secrets "prometheus" is forbidden')) },
      options: {},
      installOn: (cluster) => fleet.installs.get(cluster),
      patchAddon: (_addon, { annotations }) => fleet.annotate(annotations),
    };
    const measurer = new Measurer(ctx, () => fleet.think());
    measurer.follow();
    await poll();
    await measurer.record(fleet.addon);
    expect(fleet.ready).toContain('waits for its measurement: there is no answer: secrets "prometheus" is forbidden');
  });

  test("measures an install whose own configs name the revision's", () => {
    const fleet = new Measuring();
    for (const cluster of ['a', 'b']) fleet.installs.get(cluster).spec.configs = fleet.addon.spec.defaultConfigs;
    expect(fleet.finish().soak('a', 'b').step(600)).toBe('221');
    expect(fleet.pass()).toBe('222');
  });

  test('is not passed by installs that had the configs before the revision did', () => {
    const fleet = new Measuring();
    const configs = [{ group: o.ADDON, resource: 'addontemplates', name: 'own' }];
    fleet.hashes.own = 'v7';
    for (const cluster of ['a', 'b']) fleet.installs.get(cluster).spec.configs = configs;
    fleet.finish().addon.spec.defaultConfigs = configs;
    fleet.step();
    expect(fleet.step(600)).toBe('771');
  });

  test('does not measure the old soak of an install that the revision leaves as it is', () => {
    const fleet = new Measuring();
    fleet.hashes.own = 'v7';
    fleet.installs.get('b').spec.configs = [{ group: o.ADDON, resource: 'addontemplates', name: 'own' }];
    fleet.finish().soak('a');
    expect(fleet.soaks).toEqual([fleet.now - 600_000]);
    expect(fleet.pass()).toBe('272');
  });
});
