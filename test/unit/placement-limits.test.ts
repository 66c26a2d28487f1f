import { describe, expect, test } from 'vitest';
import { Budget } from '../../src/domain/cel/cost.js';
import { compilerWith } from '../../src/domain/placement/cel.js';
import { paginate, safeOrder } from '../../src/domain/placement/pages.js';
import { compilePolicy } from '../../src/domain/placement/policy.js';
import { schedule, scheduleInSlices } from '../../src/domain/placement/schedule.js';
import { COSTLY } from '../support/costly-cel.js';
import * as o from '../support/objects.js';

const GLOBAL = {
  metadata: { name: 'global' },
  spec: { clusterSelector: { selectorType: 'LabelSelector', labelSelector: {} } },
};
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const requiring = (...selectors) => ({ predicates: selectors.map((each) => ({ requiredClusterSelector: each })) });
const cel = (...celExpressions) => requiring({ celSelector: { celExpressions } });
const noScores = () => undefined;
const policyOf = (spec) => compilePolicy(o.placement('p', spec), noScores);
const fleetOf = (clusters, selected = []) => ({
  clusters,
  boundSets: [GLOBAL],
  selected: new Set(selected),
  otherSelections: () => new Map(),
  scoreOf: noScores,
  now: 0,
});
const run = (spec, clusters = [o.managedCluster('a')], selected = []) =>
  schedule(policyOf(spec), fleetOf(clusters, selected));
const namesIn = ({ groups }) => groups.flatMap(({ clusters }) => clusters.map(({ name }) => name));
const noted = (name, note) => o.managedCluster(name, { annotations: { note } });
const NOTE = 'managedCluster.metadata.annotations.note';
const FIRST = 'spec.predicates[0].requiredClusterSelector.celSelector.celExpressions[0]';

describe('the cost of CEL on one cluster', () => {
  const TOO_COSTLY = 'it is too costly: it exceeds the cost limit of 1000000';

  test.each(Object.entries(COSTLY))('is bounded for %s', (_, source) => {
    expect(() => run(cel(source))).toThrow(`${FIRST}: ${TOO_COSTLY} on a`);
  });

  test.each(['(%) || true', '!((%) && false)', '[1, 2].exists(i, i == 2 || (%))'])(
    'is not an error that %s can ignore',
    (form) => {
      expect(() => run(cel(form.replace('%', COSTLY['joining strings'])))).toThrow(TOO_COSTLY);
    },
  );

  test('is charged before the value is made', () => {
    // The result would be longer than a string can be, which is another error.
    const source = `${NOTE}.replace("", ${NOTE}) != ""`;
    expect(() => run(cel(source), [noted('a', 'x'.repeat(100_000))])).toThrow(TOO_COSTLY);
  });

  test('is shared by all of the expressions', () => {
    const [source, fleet] = [`${NOTE}.split("").size() > 0`, [noted('a', 'x'.repeat(100_000))]];
    expect(namesIn(run(cel(source), fleet))).toEqual(['a']);
    expect(() => run(cel(...Array(64).fill(source)), fleet)).toThrow(TOO_COSTLY);
  });

  test('does not depend on what ran before', () => {
    const expression = compilerWith(noScores)(`"abc".matches(${NOTE}) && "abc".matches("b")`, 'field');
    const [first, second] = times(2, () => {
      const budget = new Budget();
      return [expression.evaluate(noted('a', '^a'), budget), budget.spent];
    });
    expect(first).toEqual([{ is: 'true' }, expect.any(Number)]);
    expect(second).toEqual(first);
  });

  test('leaves room for 64 expressions that each search a hundred claims', () => {
    const clusterClaims = times(100, (i) => ({ name: `claim-${i}.example.com`, value: 'x'.repeat(1024) }));
    const source = 'managedCluster.status.clusterClaims.exists(c, c.name.matches("^claim-99[.]") && c.value != "")';
    const fleet = [o.managedCluster('a', { status: { clusterClaims } })];
    expect(namesIn(run(cel(...Array(64).fill(source)), fleet))).toEqual(['a']);
  });

  test.each(['.matches(', '. matches (', "// it's\n.matches("])(
    'stays low for a pattern that would backtrack, after %j',
    (call) => {
      expect(namesIn(run(cel(`!"${'a'.repeat(60)}!"${call}"^(a+)+$")`)))).toEqual(['a']);
    },
  );

  test.each([
    [
      '^([0-9a-f]){8}-([0-9a-f]){4}-([0-9a-f]){4}-([0-9a-f]){4}-([0-9a-f]){12}$',
      '123e4567-e89b-12d3-a456-426614174000',
    ],
    ['^(prod|staging|dev)-([a-z]|[0-9]){1,20}-([a-z]|-){1,63}$', 'prod-eu1-west'],
  ])('allows the repeated groups of %s', (pattern, text) => {
    expect(namesIn(run(cel(`"${text}".matches("${pattern}")`)))).toEqual(['a']);
  });

  test('does not include the parts of a cluster that are not read', () => {
    const expression = compilerWith(() => ({}))(
      'managedCluster.scores("load") == [] && "note" in managedCluster.metadata.annotations',
      'field',
    );
    const [small, large] = ['x', 'x'.repeat(200_000)].map((note) => {
      const budget = new Budget();
      expect(expression.evaluate(noted('a', note), budget)).toEqual({ is: 'true' });
      return budget.spent;
    });
    expect(large).toBe(small);
  });
});

describe('a cluster on which an expression costs too much', () => {
  const spec = cel(`${NOTE}.replace("", ${NOTE}) != ""`);
  const odd = (name) => noted(name, 'x'.repeat(100_000));

  test('stays selected or unselected, is named, and leaves the others alone', () => {
    const result = run(spec, [odd('in'), odd('out'), noted('plain', 'x'), noted('empty', '')], ['in', 'empty']);
    expect(namesIn(result)).toEqual(['in', 'plain']);
    expect(result.warning).toContain(`${FIRST}: it is too costly: it exceeds the cost limit of 1000000 on in, out`);
    expect(result.explain('out')).toContain('exceeds the cost limit');
  });

  test('can still match another predicate', () => {
    const either = { predicates: [...spec.predicates, {}] };
    expect(namesIn(run(either, [odd('a'), noted('b', 'x')]))).toEqual(['a', 'b']);
  });

  test('is one of ten at most, or the Placement is misconfigured', () => {
    const fleet = (count) => [noted('plain', 'x'), ...times(count, (i) => odd(`odd-${i}`))];
    expect(namesIn(run(spec, fleet(10)))).toEqual(['plain']);
    expect(() => run(spec, fleet(11))).toThrow('on more than 10 clusters');
  });

  test('makes the Placement misconfigured if no other cluster gets as far as the expressions', () => {
    const narrow = requiring({
      ...spec.predicates[0].requiredClusterSelector,
      labelSelector: { matchLabels: { a: 'b' } },
    });
    const only = o.managedCluster('a', { labels: { a: 'b' }, annotations: odd('a').metadata.annotations });
    expect(() => run(narrow, [only, noted('b', 'x')])).toThrow('on a');
  });
});

describe('the cost of CEL on a fleet', () => {
  // Half of the limit for one cluster, and quick to run.
  const spec = cel(`${NOTE}.contains(${NOTE})`);
  const fleet = (count) => fleetOf(times(count, (i) => noted(`c${i}`, 'x'.repeat(7000))));

  test('is spent in slices, and only once for each cluster', () => {
    const [policy, facts] = [policyOf(spec), fleet(20)];
    expect([...scheduleInSlices(policy, facts)]).toHaveLength(19);
    expect([...scheduleInSlices(policy, facts)]).toHaveLength(0);
  });

  test('is bounded, whether or not results are remembered', () => {
    const [policy, facts] = [policyOf(spec), fleet(600)];
    expect(namesIn(schedule(policy, { ...facts, clusters: facts.clusters.slice(0, 400) }))).toHaveLength(400);
    expect(() => schedule(policy, facts)).toThrow('the cost limit for all clusters together is 250000000');
  });
});

describe('an expression is refused before it runs', () => {
  test.each([
    ['longer than 4096 characters', [`"${'a'.repeat(4096)}" == ""`]],
    ['maxAstNodes (1000)', [`${'!'.repeat(4000)}true`]],
    ['maxDepth (64)', ['('.repeat(2000)]],
    ['more than 10000 nodes', Array(11).fill(`1${'+1'.repeat(490)} > 0`)],
    ['a type of 512 characters', [`["a"]${'.map(x, {x: x})'.repeat(40)}.size() > 0`]],
    ['an integer of more than 64 bits', [`${'9'.repeat(4000)} > 0`]],
    ['too costly to compile', [`"a".matches("(?:${'a'.repeat(4000)}){1000}")`]],
    ['error parsing regexp', ['"a".matches("(?=a)")']],
  ])('with "%s"', (problem, sources) => expect(() => policyOf(cel(...sources))).toThrow(problem));
});

describe('the size of a spec', () => {
  const labels = (count) => ({
    labelSelector: { matchLabels: Object.fromEntries(times(count, (i) => [`k${i}`, 'v'])) },
  });
  const grouping = (groupStrategy) => ({ decisionStrategy: { groupStrategy } });
  const steady = { scoreCoordinate: { type: 'BuiltIn', builtIn: 'Steady' } };

  test.each([
    ['predicates', 100, (n) => requiring(...times(n, () => ({})))],
    ['CEL expressions', 64, (n) => cel(...Array(n).fill('true'))],
    ['groups', 100, (n) => grouping({ decisionGroups: times(n, (i) => ({ groupName: `g${i}` })) })],
    ['requirements', 100, (n) => requiring(labels(n))],
    ['label and claim requirements', 500, (n) => requiring(...times(5, () => labels(100)), labels(n - 500))],
    ['tolerations', 100, (n) => ({ tolerations: times(n, () => ({ operator: 'Exists' })) })],
    ['prioritizers', 32, (n) => ({ prioritizerPolicy: { configurations: Array(n).fill(steady) } })],
  ])('the limit on %s is %i', (what, most, specOf) => {
    expect(run(specOf(most)).groups).toHaveLength(1);
    expect(() => run(specOf(most + 1))).toThrow(`there are ${most + 1} ${what}, and the limit is ${most}`);
  });

  test('there may be 4000 decision groups, and every cluster in them may move at once', () => {
    const spec = grouping({ clustersPerDecisionGroup: 1 });
    const fleet = times(4001, (i) => o.managedCluster(`c${String(i).padStart(4, '0')}`));
    const [before, after] = [fleet.slice(0, -1), fleet.slice(1)].map(
      (each) => paginate('p', run(spec, each).groups).pages,
    );
    const live = new Map(before.map(({ name, clusters }) => [name, clusters.map((each) => each.name)]));
    expect(safeOrder(live, after)).toHaveLength(4000);
    expect(() => run(spec, fleet)).toThrow(
      'clustersPerDecisionGroup: it makes 4001 decision groups, and the limit is 4000',
    );
  });

  test('a taint whose time cannot be read is tolerated like one without a time', () => {
    const taints = [{ key: 'k', effect: 'NoSelect', timeAdded: '2030-01-01T12:00:00,5Z' }];
    const result = run({ tolerations: [{ operator: 'Exists', tolerationSeconds: 1 }] }, [
      o.managedCluster('a', { spec: { taints } }),
    ]);
    expect([namesIn(result), result.validUntil]).toEqual([['a'], Infinity]);
  });
});
