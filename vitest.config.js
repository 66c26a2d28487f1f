import { defineConfig } from 'vitest/config';

/**
 * The integration files that may run beside each other. A file that is not listed has the machine to itself, which it
 * needs if it has a Redis session or a deadline that a busy machine could miss.
 */
const PATIENT = [
  'agent-credentials',
  'charts',
  'delivery',
  'delivery-quiet',
  'removal',
  'shipping-files',
  'start',
  'takeover',
].map((name) => `test/integration/${name}.test.ts`);

const integration = {
  testTimeout: 180_000,
  hookTimeout: 240_000,
  maxConcurrency: 8,
  globalSetup: 'test/support/install-servers.ts',
  // The servers are Go programs that live for seconds, so memory buys them time.
  env: { GOGC: '400' },
};

const project = (name, groupOrder, settings) => ({ test: { name, sequence: { groupOrder }, ...settings } });

export default defineConfig({
  test: {
    projects: [
      project('unit', 1, { include: ['test/unit/**/*.test.ts'], maxWorkers: 2, isolate: false, testTimeout: 60_000 }),
      project('together', 2, { ...integration, include: PATIENT, maxWorkers: 2 }),
      project('alone', 3, {
        ...integration,
        include: ['test/integration/**/*.test.ts'],
        exclude: PATIENT,
        maxWorkers: 1,
      }),
    ],
  },
});
