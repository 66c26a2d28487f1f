import { readdirSync, readFileSync } from 'node:fs';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { withFlags } from '../../src/cli/flags.js';
import { RUN_FLAGS } from '../../src/cli/settings.js';

const reference = readFileSync('docs/reference.md', 'utf8');
const source = readdirSync('src', { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => readFileSync(`src/${file}`, 'utf8'))
  .join('\n');

test('the reference has each flag with its default, and no other', () => {
  const rows = new Map(
    [...reference.matchAll(/^\| `(--[\w-]+)` +\| (?:`(.*?)`)?/gm)].map(([, flag, fallback]) => [flag, fallback]),
  );
  expect(rows).toEqual(
    new Map(withFlags(new Command(), RUN_FLAGS).options.map(({ long, defaultValue }) => [long, defaultValue])),
  );
});

test.each([
  ['mark', /troupe\.dev\/[a-z\d-]+/g],
  ['metric', /troupe_[a-z_]+/g],
])('the reference has each %s, and no other', (_, pattern) => {
  expect(new Set(reference.match(pattern))).toEqual(new Set(source.match(pattern)));
});
