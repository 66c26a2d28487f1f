import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';

const MANUAL = readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
const proseOf = (page) => readFileSync(page, 'utf8').replace(/^ *```[^]*?```|`[^`\n]*\]\([^`\n]*`/gm, '');
const linksIn = (page) => [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
const anchorsIn = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(['README.md', ...MANUAL])('every link in %s leads somewhere', (page) => {
  const broken = linksIn(page).filter((link) => {
    const [file, anchor] = link.split('#');
    const target = file ? path.join(path.dirname(page), file) : page;
    return !existsSync(target) || (anchor !== undefined && !anchorsIn(target).includes(anchor));
  });
  expect(broken).toEqual([]);
});

test('the README leads to every page', () => {
  expect(MANUAL.filter((page) => !linksIn('README.md').includes(page))).toEqual([]);
});
