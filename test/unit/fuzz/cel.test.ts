import fc from 'fast-check';
import { RE2JS, RE2JSException } from 're2js';
import { expect } from 'vitest';
import { Budget } from '../../../src/domain/cel/cost.js';
import { instructionsIn } from '../../../src/domain/cel/patterns.js';
import { compilerWith } from '../../../src/domain/placement/cel.js';
import { InvalidField } from '../../../src/resources/selectors.js';
import { fuzz, textsOf, unlessRefused } from '../../support/fuzz.js';
import * as o from '../../support/objects.js';

const score = { status: { scores: [{ name: 'free', value: 1 }] } };
const compile = (source) => compilerWith(() => score)(source, 'field');
const clusterWith = (a, b = '') => o.managedCluster('c', { annotations: { a, b } });
const [A, B] = ['a', 'b'].map((key) => `managedCluster.metadata.annotations.${key}`);

/** An evaluation never throws, and gives the same result for the same cost every time. */
function expectRepeatable(expression, cluster) {
  const [first, second] = [new Budget(), new Budget()].map((budget) => [
    expression.evaluate(cluster, budget),
    budget.spent,
  ]);
  expect(second).toEqual(first);
  expect(first[1]).toBeGreaterThan(0);
}

async function expectSound(source) {
  const expression = await unlessRefused(InvalidField, () => compile(source));
  if (expression) expectRepeatable(expression, clusterWith('v1.2.3', '[1, {"a": "b"}]'));
}

const TOKENS = `managedCluster .metadata .? [? ( ) [ ] { } , : ? ! - + == in && || " ''' b" r" \\ // 1 0x 1e 9u true x
  .map(x, .all(x, cel.bind(x, has( .matches( .split("") dyn( "a"`.split(/\s+/);
fuzz('CEL: any text is refused or evaluated', textsOf(TOKENS, { longest: 5000 }), expectSound);

// Every operand is `dyn`, so that an expression gets past the type checker and its operations meet every kind of value.
const LEAVES = [
  A,
  B,
  'managedCluster',
  'x',
  'x',
  'x',
  '""',
  '"a,b"',
  '"(a*)*b"',
  '0',
  '-1',
  '1000',
  '9223372036854775807',
];
const MORE_LEAVES = [
  '1.5',
  '1u',
  'b"a"',
  'true',
  'null',
  '[1, 2, 3]',
  '["a", "b"]',
  '{"a": 1}',
  'duration("1.5s")',
  'timestamp(0)',
];
const UNARY =
  `size(%) string(%) bytes(%) int(%) type(%) -% !% [%] %.?a %.a %.parseJSON() %.json() %.hex() %.join() %.min()
  %.sum() %.isSorted() %.upperAscii() %.trim() semver(%,true) quantity(%) url(%).getHost() cidr(%) duration(%)
  optional.of(%) %.split("") managedCluster.scores(%)`.split(/\s+/);
const BINARY =
  `%+% %*% %/% %==% %<% %||% %&&% %[%] %[?%] [%,%] {%:%} %.split(%) %.join(%) %.contains(%) %.lastIndexOf(%)
  %.matches(%) %.findAll(%) %.replace("",%) %.substring(%) %.charAt(%) %.orValue(%) %.getHours(%) %.map(x,%)
  %.filter(x,%) %.all(x,%) %.exists_one(x,%) cel.bind(x,%,%)`
    .split(/\s+/)
    .concat('% in %');
const fill = (form, operands) => `dyn(${operands.reduce((text, operand) => text.replace('%', () => operand), form)})`;
const { term } = fc.letrec((tie) => ({
  term: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    fc.constantFrom(...LEAVES, ...MORE_LEAVES).map((leaf) => `dyn(${leaf})`),
    fc.tuple(fc.constantFrom(...UNARY), tie('term')).map(([form, ...operands]) => fill(form, operands)),
    fc.tuple(fc.constantFrom(...BINARY), tie('term'), tie('term')).map(([form, ...operands]) => fill(form, operands)),
  ),
}));
fuzz(
  'CEL: any expression is refused or evaluated',
  term.map((body) => `cel.bind(x, dyn(${A}), ${body})`),
  expectSound,
);

// A step that is repeated on its own result is how a short expression makes a huge value.
const growing = fc
  .tuple(
    fc.constantFrom(...LEAVES.filter((leaf) => leaf !== 'x'), ...MORE_LEAVES),
    fc.array(fc.constantFrom(...BINARY, ...UNARY), { minLength: 1, maxLength: 2 }),
    fc.constantFrom(...BINARY),
  )
  .map(([seed, forms, last]) => {
    const steps = forms.map((form) => `.map(x, ${fill(form, ['x', 'x'])})`).join('');
    return `[dyn(${seed})]${steps.repeat(50 / forms.length)}.map(x, ${fill(last, ['x', 'x'])}).size() == 1`;
  });
fuzz('CEL: a value that grows is bounded', growing, expectSound, { numRuns: 60 });

const HELPERS = [
  ...['semver(%)', 'semver(%, true)', 'quantity(%)', 'url(%).getHostname()', 'ip(%)', 'cidr(%)', '%.parseJSON()'],
  ...['duration(%)', 'timestamp(%)', 'timestamp(0).getHours(%)', 'double(%)'],
].map((form) => compile(`type(dyn(${form.replace('%', A)})) == int`));
const ARGUMENTS = 'v 1 0 . - + e Ki m s / :: : [ ] { } " , https:// @ %41 é 漢 xn-- T Z Europe/Berlin'.split(' ');
fuzz(
  'CEL: the helpers take any text',
  textsOf(ARGUMENTS),
  (text) => {
    for (const helper of HELPERS) expectRepeatable(helper, clusterWith(text));
  },
  { numRuns: 60 },
);

const findAll = compile(`${A}.findAll(${B}).size() > 0`);
const SYNTAX = String.raw`a b . * + ? | ( ) (?: (?i) (?P<n> [ ] ^ $ - {2} {0,30} {1000} \pL \b \w \Q \E \x{1e942} [B-𞥂] [[:alpha:]] é`;
fuzz(
  'CEL: any pattern is refused or run',
  fc.tuple(textsOf(['a', 'b', ' ', 'é']), textsOf(SYNTAX.split(' '))),
  ([text, pattern]) => expectRepeatable(findAll, clusterWith(text, pattern)),
);

const PATTERN = [
  'a',
  'abc',
  '(',
  ')',
  '(?:',
  '(?i)',
  '(ab)',
  '[',
  ']',
  '[)]',
  '[[:alpha:](]',
  '\\',
  '\\Q',
  '\\E',
  '\\Q\\E',
  '|',
  '*',
  '?',
  '{9}',
  '{2,9}',
  '{0}',
];
fuzz(
  "a pattern's program is at most twice the size that was charged for",
  textsOf(PATTERN, { longest: 100 }),
  async (pattern) => {
    const program = await unlessRefused(RE2JSException, () => RE2JS.compile(pattern));
    expect(program?.programSize() ?? 0).toBeLessThanOrEqual(2 * instructionsIn(pattern) + 4);
  },
);
