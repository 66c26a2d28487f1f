import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // Each integration file starts API servers of its own, and two sets at once would starve a small machine.
    fileParallelism: false,
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], isolate: false, testTimeout: 60_000 } },
      {
        test: {
          name: 'integration',
          include: ['test/integration/**/*.test.ts'],
          globalSetup: 'test/support/install-servers.ts',
          testTimeout: 180_000,
          hookTimeout: 240_000,
          maxConcurrency: 8,
        },
      },
    ],
  },
});
