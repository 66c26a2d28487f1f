import fc from 'fast-check';
import { expect } from 'vitest';
import { defaultMountPathOf, durabilityOf } from '../../../src/seaweed/spec/durability.js';
import { validateSpec } from '../../../src/seaweed/spec/validate.js';
import { fuzz, textsOf } from '../../support/fuzz.js';
import { observedOf, planned } from '../../support/seaweed-plan.js';
import { specWith } from '../../support/seaweed.js';

const TOML = [
  '[leveldb2]\n',
  '[mysql]\n',
  '[sqlite.enabled]\n',
  'enabled = true\n',
  'dir = ',
  'dbFile = ',
  '"/a/.."',
  'toString = 1\n',
  '__proto__',
  'a',
  '.',
  '=',
  '[',
  ']',
  '{',
  '}',
  ',',
  '"',
  "'''",
  '\\',
  '\n',
  '#',
  '1',
  '1979-05-27',
];

fuzz(
  "Seaweed: any filer.toml gives a verdict on the filer's durability",
  textsOf(TOML, { longest: 70_000 }),
  (config) => {
    expect(['True', 'False', 'Unknown']).toContain(durabilityOf({ config }).status);
    expect(defaultMountPathOf({ config }) ?? '/').toMatch(/^\//);
  },
);

const text = fc.oneof(fc.constant('a'), textsOf(['a', '.', '-', ':', '/', '@', '*.', "'", '$', '0']));
const count = fc.constantFrom(0, 1, 3, 99, 999, 1001, -1, 2 ** 31);
const some = (fields) => fc.record(fields, { requiredKeys: [] });
const notes = text.map((note) => ({ note }));
const changes = some({
  image: text,
  version: text,
  hostSuffix: text,
  volumeServerDiskCount: count,
  master: some({ replicas: count }),
  volume: some({ replicas: count, rack: text, storageAnnotations: notes, service: some({ annotations: notes }) }),
  volumeTopology: fc
    .tuple(fc.constantFrom(1, 100), count)
    .map(([length, replicas]) =>
      Object.fromEntries(Array.from({ length }, (_, i) => [`g${i}`, { replicas, rack: 'r', dataCenter: 'd' }])),
    ),
  filer: fc.record({ replicas: count, config: textsOf(TOML) }),
});

fuzz(
  'Seaweed: any spec is refused by field, or planned',
  changes,
  (spec) => {
    const result = validateSpec({ name: 's', namespace: 'ns' }, specWith(spec));
    if (result.is === 'refused') expect(result.message).toMatch(/^spec[.:]/);
    else expect(planned(spec, observedOf([])).wanted.length).toBeLessThan(2500);
  },
  { numRuns: 100 },
);
