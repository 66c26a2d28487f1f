import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const drivers = ['ioredis', 'bullmq', '@kubernetes/client-node', 'node:http', 'node:https', 'node:http2'];

const stack = ['adapters', 'operations', 'api', 'server', 'seaweed', 'cli'];
const above = (folder) => stack.slice(stack.indexOf(folder) + 1);

/** Imports point inwards: a layer may not reach the folders, or the packages, named here. */
const layer = (folder, forbiddenFolders, forbiddenPackages = []) => ({
  files: [`src/${folder}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      { paths: forbiddenPackages, patterns: forbiddenFolders.map((name) => `**/${name}/**`) },
    ],
  },
});

export default defineConfig(
  { ignores: ['**/dist'] },
  js.configs.recommended,
  { rules: { curly: ['error', 'multi-line'] } },
  { files: ['test/**/*.ts'], extends: [tseslint.configs.recommended] },
  { files: ['**/*.js'], languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } } },
  {
    files: ['src/**/*.ts', 'chaos/*.ts', 'bench/*.ts', 'web/**/*.{ts,tsx}'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: ['tsconfig.check.json', 'web/tsconfig.json'] } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      'max-depth': ['error', 4],
      'max-params': ['error', 4],
    },
  },
  layer('system', ['resources', 'actors', 'adapters', ...above('adapters')], drivers),
  layer('resources', ['system', 'actors', 'adapters', ...above('adapters')], drivers),
  layer('actors', ['adapters', ...above('adapters')], drivers),
  layer('adapters', ['actors', ...above('adapters')]),
  ...['operations', 'api', 'server'].map((folder) => layer(folder, above(folder))),
  // The Seaweed operator is the proof that the public API is enough.
  layer('seaweed', ['system', 'resources', 'actors', 'adapters', 'operations', 'api', 'server', 'cli'], drivers),
);
