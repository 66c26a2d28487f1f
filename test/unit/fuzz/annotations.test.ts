import fc from 'fast-check';
import { expect } from 'vitest';
import { windowAt } from '../../../src/domain/rollout/window.js';
import * as marks from '../../../src/resources/marks.js';
import { InvalidField } from '../../../src/resources/selectors.js';
import { fuzz, textsOf, unlessRefused } from '../../support/fuzz.js';
import { Planning } from '../../support/planning.js';

const FIELDS = '* * * * 0 1 2 5 29 31 59 */7 */0 1-5 5-1 1,2 L 5L 1#5 H H/2 H(0-9) ? MON feb 99999999999'.split(' ');
const window = fc
  .tuple(
    fc.array(fc.oneof(fc.constant('*'), fc.constantFrom(...FIELDS)), { minLength: 5, maxLength: 5 }),
    fc.constantFrom('1ns', '1m', '4h', '100000h', '2562047h'),
    fc.constantFrom('', 'UTC', 'Europe/Berlin', 'Australia/Lord_Howe', 'Nowhere'),
  )
  .map((parts) => parts.flat().join(' '));
const moment = fc.integer({ min: 1_800_000_000, max: 2_000_000_000 }).map((seconds) => seconds * 1000);

fuzz(
  'windows: one that is accepted changes in the future',
  fc.tuple(fc.oneof(window, textsOf([...FIELDS, ' ', ' ', ',', ';', '4h', 'UTC'], { longest: 300 })), moment),
  async ([text, now]) => {
    const state = await unlessRefused(InvalidField, () => windowAt(text, now));
    if (state) expect(state.changesAt).toBeGreaterThan(now);
  },
  { numRuns: 100 },
);

const number = fc.oneof(fc.nat(4), fc.constantFrom(-1, 0.5, 1e308));
const name = fc.constantFrom('', 'app', 'default/app', 'v1', 'v2', 'addontemplates', '__proto__');
const few = (item) => fc.array(item, { maxLength: 3 });
const configs = few(fc.record({ group: name, resource: name, namespace: name, name, hash: name }));
const entry = fc.record({
  revision: number,
  outcome: fc.constantFrom('started', 'completed', 'rolled-back'),
  courses: few(fc.record({ placements: few(name), configs })),
});
const memory = fc.record(
  { good: configs, rejected: fc.record({ attempt: name, why: name }) },
  { requiredKeys: ['good'] },
);
const stage = fc.record({ entered: fc.record({ revision: number, configs }) }, { requiredKeys: [] });
const stored = (fields) => fc.record({ version: fc.constant(1), ...fields }).map((value) => JSON.stringify(value));
const text = textsOf([
  '{',
  '}',
  '[',
  ']',
  '{},',
  '"version":1,',
  '"entries":',
  '"placements":',
  'app',
  ',',
  ' ',
  '2',
  ' to ',
  ' on ',
  'true',
]);

const annotations = fc.record(
  {
    [marks.ROLLOUT_HISTORY]: fc.oneof(text, stored({ entries: few(entry) })),
    [marks.ROLLOUT_STATE]: fc.oneof(text, stored({ placements: fc.dictionary(name, memory, { maxKeys: 3 }) })),
    [marks.UNDO]: fc.oneof(
      text,
      fc.tuple(number, number).map((pair) => pair.join(' to ')),
    ),
    [marks.STAGES]: fc.oneof(text, fc.constantFrom('app', 'app:approve')),
    [marks.STAGE_STATE]: fc.oneof(text, stored({ stages: fc.dictionary(name, stage, { maxKeys: 3 }) })),
    [marks.APPROVE_STAGE]: text,
    [marks.DEPENDS_ON]: text,
    [marks.ROLLBACK]: fc.oneof(text, fc.constant('auto')),
    [marks.PAUSED]: text,
  },
  { requiredKeys: [] },
);

fuzz(
  'annotations: an add-on with any of them is planned, and has a status',
  annotations,
  (given) => {
    const planning = new Planning(['a'], { annotations: { ...given } });
    planning.step();
    expect(planning.plan.recheckAt).toBeGreaterThan(planning.now);
    expect(planning.ready).toMatch(/^\w+: ./);
  },
  { numRuns: 100 },
);
