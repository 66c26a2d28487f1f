import { expect, test } from 'vitest';
import { withCommandFirst } from '../../src/cli/command.js';
import { age, paint, table, yamlOf } from '../../src/cli/output.js';

const columns = [
  { title: 'NAME', cell: (row: string[]) => row[0] },
  { title: 'NOTE', cell: (row: string[]) => row[1] },
  { title: 'MORE', cell: () => 7, wide: true },
];

test('a table aligns its columns, marks empty cells, and keeps wide columns for -o wide', () => {
  expect(table([['a-long-name', 'x'], ['b']], columns)).toEqual([
    'NAME          NOTE',
    'a-long-name   x',
    'b             -',
  ]);
  expect(table([['a', 'x']], columns, 'wide')).toEqual(['NAME   NOTE   MORE', 'a      x      7']);
});

test('text from a cluster cannot steer the terminal or start a line', () => {
  expect(table([['a', 'x\r\n\x1b[2Jy']], columns)[1]).toBe('a      x \ufffd[2Jy');
});

test('a pipe gets no colour', () => {
  expect(paint('bad', 'Halted')).toBe('Halted');
});

test('ages are written as kubectl writes them', () => {
  expect([-5, 119_000, 120_000, 7_200_000, 172_800_000].map(age)).toEqual(['0s', '119s', '2m', '2h', '2d']);
});

test('YAML quotes text that kubectl would read as a boolean', async () => {
  expect(await yamlOf({ country: 'no' })).toBe('country: "no"');
});

test('the flags that choose a hub may come before the command', () => {
  const moved = (line: string) => withCommandFirst(line.split(' ')).join(' ');
  expect(moved('--context prod -n x status')).toBe('status --context prod -n x');
  expect(moved('--context=prod status --context test')).toBe('status --context prod --context test');
  expect(moved('--context prod cluster add a --context a')).toBe('cluster add a --hub-context prod --context a');
});
