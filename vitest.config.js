import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

/**
 * Integration files run two at a time. These run by themselves, because they have deadlines of a second or two, or
 * keep both cores of a small machine busy.
 */
const ALONE = ['backplane-contract', 'chaos', 'kubernetes-adapter', 'package', 'redis'].map(
  (name) => `test/integration/${name}.test.ts`,
);

const TRIMMED_CLIENT = fileURLToPath(new URL('dist/adapters/kubernetes/client-node.js', import.meta.url));

const integration = {
  testTimeout: 180_000,
  hookTimeout: 240_000,
  maxConcurrency: 8,
  globalSetup: 'test/support/install-servers.ts',
  // The servers are Go programs that live for seconds, so memory buys them time.
  env: { GOGC: '400' },
  // What they import from src gets the Kubernetes client that is shipped, which also loads far sooner.
  alias: { './client-node.js': TRIMMED_CLIENT },
  server: { deps: { external: [TRIMMED_CLIENT] } },
};

/** A busy machine takes longer than the second that `expect.poll` waits by default. */
const expect = { poll: { timeout: 50_000 } };

const project = (name, groupOrder, settings) => ({ test: { name, sequence: { groupOrder }, expect, ...settings } });

export default defineConfig({
  test: {
    projects: [
      project('unit', 1, { include: ['test/unit/**/*.test.ts'], maxWorkers: 2, isolate: false, testTimeout: 60_000 }),
      project('alone', 2, { ...integration, include: ALONE, maxWorkers: 1 }),
      project('together', 3, {
        ...integration,
        include: ['test/integration/**/*.test.ts'],
        exclude: ALONE,
        // With more servers than cores, a second thread each only adds switching.
        env: { ...integration.env, GOMAXPROCS: '1' },
        maxWorkers: 2,
      }),
    ],
  },
});
